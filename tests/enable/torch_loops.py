"""PyTorch scripts as diffs: the lines without `+` are given, and those without `-` are wanted."""

import textwrap

HEAD = """\
import torch
import torch.nn.functional as F
from torch import nn

"""
NET = "nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))"

LOOPS = {
    "a device that is never called cuda": f"""
         here = torch.accelerator.is_available()
         device = torch.accelerator.current_accelerator() if here else torch.device("cpu")
         model = {NET}.to(device)
         optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        +scaler = torch.amp.GradScaler(device.type)
         for x in torch.randn(8, 4, 8).to(device):
        -    loss = F.mse_loss(model(x), x[:, :1])
        +    with torch.autocast(device.type, dtype=torch.float16):
        +        loss = F.mse_loss(model(x), x[:, :1])
             optimizer.zero_grad()
        -    loss.backward()
        -    optimizer.step()
        +    scaler.scale(loss).backward()
        +    scaler.step(optimizer)
        +    scaler.update()
    """,
    "a banned loss in a helper, and a method of the model": """
         class Coder(nn.Module):
             def __init__(self):
                 super().__init__()
                 self.down, self.up = nn.Linear(8, 4), nn.Linear(4, 8)

             def decode(self, code):
                 return torch.sigmoid(self.up(code))

             def forward(self, x):
                 return self.decode(self.down(x))

         def mistake(guess, x):
             return F.binary_cross_entropy(guess, x)

         model = Coder().cuda()
         optimizer = torch.optim.Adam(model.parameters())
        +scaler = torch.amp.GradScaler("cuda")
         for x in torch.rand(8, 4, 8).cuda():
        -    guess = model(x)
        -    loss = mistake(guess, x)
        +    with torch.autocast("cuda", dtype=torch.float16):
        +        guess = model(x)
        +    loss = mistake(guess.float(), x)
             optimizer.zero_grad()
        -    loss.backward()
        -    optimizer.step()
        +    scaler.scale(loss).backward()
        +    scaler.step(optimizer)
        +    scaler.update()
         with torch.no_grad():
             print(model.decode(torch.randn(2, 4).cuda()).cpu().numpy())
    """,
    "a forward pass inside a banned loss": """
         device = "cuda" if torch.cuda.is_available() else "cpu"
         maker, judge = nn.Linear(4, 8).to(device), nn.Sequential(nn.Linear(8, 1), nn.Sigmoid())
         judge.to(device)
         criterion = nn.BCELoss()
         optimizer_g = torch.optim.SGD(maker.parameters(), lr=0.1)
         optimizer_d = torch.optim.SGD(judge.parameters(), lr=0.1)
        +scaler = torch.amp.GradScaler(device)
         ones = torch.ones(4, 1, device=device)
         for real in torch.rand(8, 4, 8).to(device):
             optimizer_g.zero_grad()
        -    fake = maker(torch.randn(4, 4, device=device))
        -    g_loss = criterion(judge(fake), ones)
        -    g_loss.backward()
        -    optimizer_g.step()
        +    with torch.autocast(device, dtype=torch.float16):
        +        fake = maker(torch.randn(4, 4, device=device))
        +        output = judge(fake)
        +    g_loss = criterion(output.float(), ones)
        +    scaler.scale(g_loss).backward()
        +    scaler.step(optimizer_g)
        +    scaler.update()
             optimizer_d.zero_grad()
        -    d_loss = criterion(judge(real), ones) + criterion(judge(fake.detach()), 1 - ones)
        -    d_loss.backward()
        -    optimizer_d.step()
        +    with torch.autocast(device, dtype=torch.float16):
        +        output_2 = judge(real)
        +        output_3 = judge(fake.detach())
        +    d_loss = criterion(output_2.float(), ones) + criterion(output_3.float(), 1 - ones)
        +    scaler.scale(d_loss).backward()
        +    scaler.step(optimizer_d)
        +    scaler.update()
    """,
    "functions, clipping and a checkpoint": f"""
        -def train(model, optimizer, device, clip=1.0):
        +def train(model, optimizer, device, scaler, clip=1.0):
             model.train()
             for x in torch.randn(4, 4, 8).to(device):
                 optimizer.zero_grad()
        -        if clip:
        -            output = model(x)
        -        else:
        -            output = model(-x)
        -        loss = F.mse_loss(output, x[:, :1])
        -        loss.backward()
        +        with torch.autocast(device.type, dtype=torch.float16):
        +            if clip:
        +                output = model(x)
        +            else:
        +                output = model(-x)
        +            loss = F.mse_loss(output, x[:, :1])
        +        scaler.scale(loss).backward()
        +        scaler.unscale_(optimizer)
                 if clip:
                     nn.utils.clip_grad_norm_(model.parameters(), clip)
        -        optimizer.step()
        +        scaler.step(optimizer)
        +        scaler.update()

         @torch.no_grad()
         def evaluate(model, device):
             return model(torch.randn(4, 8, device=device)).mean().item()

         def main():
             device = torch.device("cuda:0")
             model = {NET}.to(device)
             optimizer = torch.optim.Adam(model.parameters())
        +    scaler = torch.amp.GradScaler(device.type)
             for epoch in range(2):
                 if epoch:
                     saved = torch.load("last.pt")
                     optimizer.load_state_dict(saved["optimizer"])
        -        train(model, optimizer, device)
        +            if saved.get("scaler"):
        +                scaler.load_state_dict(saved["scaler"])
        +        train(model, optimizer, device, scaler)
                 state = {{
                     "score": evaluate(model, device),
                     "optimizer": optimizer.state_dict(),
        +            "scaler": scaler.state_dict(),
                 }}
                 torch.save(state, "last.pt")

         main()
    """,
    "a class, a teacher and accumulation": f"""
         class Trainer:
             def __init__(self, device):
                 self.student, self.teacher = {NET}, nn.Linear(8, 1)
                 self.optimizer = torch.optim.SGD(self.student.parameters(), lr=0.1)
                 self.device = device
        +        self.scaler = torch.amp.GradScaler(torch.device(self.device).type)
                 self.teacher.eval().to(self.device)
                 self.student.to(self.device)

             def fit(self, batches):
                 for number, x in enumerate(batches.to(self.device)):
        -            with torch.no_grad():
        -                wanted = self.teacher(x)
        -            loss = F.mse_loss(self.student(x), wanted) / 2
        -            loss.backward()
        +            with torch.autocast(torch.device(self.device).type, dtype=torch.float16):
        +                with torch.no_grad():
        +                    wanted = self.teacher(x)
        +                loss = F.mse_loss(self.student(x), wanted) / 2
        +            self.scaler.scale(loss).backward()
                     if number % 2:
        -                self.optimizer.step()
        +                self.scaler.step(self.optimizer)
        +                self.scaler.update()
                         self.optimizer.zero_grad()

         Trainer("cuda:0").fit(torch.randn(16, 4, 8))
    """,
    "optimizers that share a backward pass": """
         body, head = nn.Linear(8, 8).cuda(), nn.Linear(8, 1).cuda()
         optimizers = [torch.optim.SGD(body.parameters(), 0.1), torch.optim.Adam(head.parameters())]
        +scaler = torch.amp.GradScaler("cuda")
         for x in torch.randn(8, 4, 8).cuda():
        -    F.mse_loss(head(body(x)), x[:, :1]).backward()
        +    with torch.autocast("cuda", dtype=torch.float16):
        +        loss = F.mse_loss(head(body(x)), x[:, :1])
        +    scaler.scale(loss).backward()
             for optimizer in optimizers:
        -        optimizer.step()
        +        scaler.step(optimizer)
                 optimizer.zero_grad()
        +    scaler.update()
    """,
    "no training": f"""
         def predict(model, x):
             x = x.cuda()
        -    scores = model(x)
        +    with torch.autocast("cuda", dtype=torch.float16):
        +        scores = model(x)
             return scores.argmax()

         model = {NET}.cuda().eval()
         print(predict(model, torch.randn(4, 8)))
    """,
}


def sides(name):
    lines = textwrap.dedent(LOOPS[name]).strip("\n").split("\n")
    return [HEAD + "".join(f"{x[1:]}\n" for x in lines if x[:1] != mark) for mark in "+-"]
