"""The protocol of a `GradScaler`, through helpers, classes, flags and several optimizers."""

from textwrap import dedent, indent

import pytest
from pytorch.torch_support import IMPORTS, assert_marked, fixed, lint

SET_UP = """
model, other = nn.Linear(2, 2), nn.Linear(2, 2)
opt, opt2 = torch.optim.SGD(model.parameters()), torch.optim.SGD(other.parameters())
scaler = torch.amp.GradScaler("cuda", enabled=args.amp)
for i, x in enumerate(batches):
    with torch.autocast("cuda", enabled=args.amp):
        loss = other(model(x)).sum()
"""

STEPS = {
    "each optimizer is unscaled apart": """
        scaler.scale(loss).backward()
        scaler.unscale_(opt)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        nn.utils.clip_grad_norm_(other.parameters(), 1)  # PRC307
        for each in (opt, opt2):
            scaler.step(each)
        scaler.update()
    """,
    "flags that are spelt differently": """
        if args.amp:
            scaler.scale(loss).backward()
        else:
            loss.backward()
        if config.amp:
            scaler.unscale_(opt)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        if settings.amp:
            scaler.step(opt)
            scaler.update()
        else:
            opt.step()
    """,
    "only the backward pass heeds the flag": """
        if args.amp:
            scaler.scale(loss).backward()
        else:
            loss.backward()
        opt.step()  # PRC303
    """,
    "a plain step after unscaling": """
        scaler.scale(loss).backward()
        scaler.unscale_(opt)
        opt.step()  # PRC303
        scaler.update()
    """,
    "a step that checks for an overflow by hand": """
        scaler.scale(loss).backward()
        scaler.unscale_(opt)
        if nn.utils.clip_grad_norm_(model.parameters(), 1).isfinite():
            opt.step()
        scaler.update()
    """,
    "the second loss is not scaled": """
        scaler.scale(loss).backward()
        scaler.step(opt)
        other(x).sum().backward()  # PRC302
        scaler.step(opt2)
        scaler.update()
    """,
    "accumulation, tested twice": """
        scaler.scale(loss / 4).backward()
        if i % 4 == 0:
            scaler.unscale_(opt)
        if i % 4 == 0:
            scaler.step(opt)
            scaler.update()
    """,
    "accumulation with continue": """
        scaler.scale(loss).backward()
        scaler.unscale_(opt)  # PRC304
        last = (i + 1) % 4 == 0
        if not last:
            continue
        scaler.step(opt)
        scaler.update()
    """,
    "micro-batches in an inner loop": """
        for part in parts(loss):
            scaler.scale(part).backward()
            scaler.unscale_(opt)  # PRC304
        scaler.step(opt)
        scaler.update()
    """,
    "a batch is skipped without an update": """
        scaler.scale(loss).backward()
        scaler.unscale_(opt)  # PRC304
        if not torch.isfinite(nn.utils.clip_grad_norm_(model.parameters(), 1)):
            continue
        scaler.step(opt)
        scaler.update()
    """,
    "norms are logged": """
        scaler.scale(loss).backward()
        log([p.grad.norm() for p in model.parameters()])  # PRC307
        assert all(p.grad.norm().isfinite() for p in model.parameters())
        scaler.step(opt)
        log([p.grad.norm() for p in model.parameters()])
        scaler.update()
    """,
    "gradients give a direction, and are thrown away": """
        scaler.scale(loss).backward()
        ascend([p.grad / p.grad.norm() for p in model.parameters()])
        opt.zero_grad()
        scaler.scale(model(x)).backward()
        scaler.step(opt)
        scaler.update()
    """,
    "the threshold allows for the scale": """
        scaler.scale(loss).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2 * scaler.get_scale())
        scaler.step(opt)
        scaler.update()
    """,
    "a library gets the scaler": """
        scaler.scale(loss).backward()
        library.prepare_step(scaler, opt)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(opt)
    """,
    "the loss is scaled by hand": """
        (loss * 1024).backward()
        opt.step()
    """,
    "a library owns the backward pass": """
        accelerator.backward(loss)
        opt.step()
    """,
}

PROGRAMS = {
    "a trainer class that nothing calls": """
        class Trainer:
            def step(self, batch):
                self.scaler.scale(self.loss(batch)).backward()
                self.clip()
                self.scaler.step(self.optimizer)
                self.scaler.update()

            def clip(self):
                nn.utils.clip_grad_norm_(self.model.parameters(), 1)  # PRC307

            def loss(self, batch):
                with torch.autocast("cuda"):
                    return self.model(batch)
    """,
    "a scaler that is switched off": """
        scaler = torch.amp.GradScaler("cuda", enabled=False)
        for x in batches:
            with torch.autocast("cuda"):
                loss = model(x)
            scaler.scale(loss).backward()  # PRC301
            scaler.step(optimizer)
    """,
    "a region from a helper": """
        @contextlib.contextmanager
        def precision(half):
            with torch.autocast("cuda") if half else contextlib.nullcontext():
                yield

        def train(model, optimizer, batches, half):
            for x in batches:
                with precision(half):
                    loss = model(x)
                loss.backward()  # PRC301
                optimizer.step()
    """,
    "only a teacher and a validation are in float16": """
        def train(model, teacher, optimizer, batches):
            for x in batches:
                with torch.no_grad(), torch.autocast("cuda"):
                    target = teacher(x)
                F.mse_loss(model(x), target.float()).backward()
                optimizer.step()
            for x in batches:
                with torch.autocast("cuda"):
                    model(x)
    """,
    "a scaler for each fold and for each epoch": """
        def fold(model):
            optimizer = torch.optim.SGD(model.parameters())
            scaler = torch.amp.GradScaler("cuda")
            for _ in range(9):
                epoch(model, optimizer, scaler)
                epoch(model, optimizer, torch.amp.GradScaler("cuda"))  # PRC309

        def epoch(model, optimizer, scaler):
            for x in batches:
                scaler.scale(model(x)).backward()
                scaler.step(optimizer)
                scaler.update()

        for each in models():
            fold(each)
    """,
    "a frozen half and a trained float32 part": """
        body, head = nn.Linear(2, 2).half(), nn.Linear(2, 2)
        torch.optim.SGD(head.parameters()).step()
        model = load()
        model.half()  # PRC404
        torch.optim.SGD(model.parameters()).step()
    """,
    "a copy in float16, and a model that is loaded so": """
        import copy, transformers
        student = nn.Sequential(nn.Linear(2, 2))
        teacher = copy.deepcopy(student).half()
        torch.optim.SGD(student.parameters()).step()
        model = transformers.AutoModel.from_pretrained(name, torch_dtype=torch.half)  # PRC404
        torch.optim.SGD(model.parameters()).step()
    """,
    "only frozen modules are in the region": """
        body, other, head = nn.Linear(2, 2).requires_grad_(False), load(), nn.Linear(2, 2)
        for p in other.parameters():
            p.requires_grad = False
        for x in batches:
            with torch.autocast("cuda"):
                features = body(x) + other(x)
            head(features.float()).backward()
            optimizer.step()
    """,
    "a region for each step, and one that keeps no casts": """
        @torch.autocast("cuda", dtype=torch.bfloat16)
        def step(x):
            model(x).backward()
            optimizer.step()

        @torch.autocast("cuda", dtype=torch.bfloat16)  # PRC408
        def epoch():
            for x in batches:
                step(x)

        with torch.autocast("cuda", dtype=torch.bfloat16, cache_enabled=False):
            for x in batches:
                step(x)
    """,
}


@pytest.mark.parametrize("name", STEPS)
def test_step(name):
    assert_marked(SET_UP + indent(dedent(STEPS[name]), "    "))


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    assert_marked(PROGRAMS[name])


def test_unscaling_is_guarded_as_the_step_is():
    before = """\
def train(args):
    scaler = torch.amp.GradScaler("cuda") if args.amp else None
    for x in batches:
        if args.amp:
            scaler.scale(model(x)).backward()
        else:
            model(x).backward()
{}        nn.utils.clip_grad_norm_(model.parameters(), 1)
        if args.amp:
            scaler.step(optimizer)
            scaler.update()
        else:
            optimizer.step()
"""
    added = "        if args.amp:\n            scaler.unscale_(optimizer)\n"
    assert fixed(IMPORTS + before.format("")) == IMPORTS + before.format(added)


def test_two_optimizers_share_a_new_scaler():
    step = """
        with torch.autocast("cuda"):
            loss = model(x)
        {}.backward()
        {}"""
    head = "import torch\n\n\ndef train(model, opt_d, opt_g):\n{}    for x in batches:"
    before = head.format("") + "".join(step.format("loss", f"opt_{n}.step()") for n in "dg")
    after = head.format('    scaler = torch.amp.GradScaler("cuda")\n') + "".join(
        step.format("scaler.scale(loss)", f"scaler.step(opt_{n})\n        scaler.update()")
        for n in "dg"
    )
    assert fixed(before + "\n") == after + "\n"


def test_both_frameworks_are_checked_in_one_project():
    found = lint(
        "import old\nimport torch\n\nscaler = torch.cuda.amp.GradScaler()\n",
        old="import tensorflow as tf\n\ntf.keras.mixed_precision.experimental.set_policy(name)\n",
    )
    assert [(found.name(d.path), d.code) for d in found.diagnostics] == [
        ("main.py", "PRC140"),
        ("old.py", "PRC102"),
    ]


UNSCALED = """
dtype = torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float16
model = nn.Linear(8, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
args = parser.parse_args()
for x in batches:
    with {region}:
        {loss} = {value}
    {loss}.backward()
    optimizer.step()
"""


def unscaled(region="torch.autocast('cuda')", loss="loss", value="model(x).square().mean()"):
    return IMPORTS + UNSCALED.format(region=region, loss=loss, value=value)


@pytest.mark.parametrize(
    ("value", "codes"),
    [
        ("model(x).square().mean()", {"PRC301"}),
        ("model(x).square().mean() * args.factor", set()),
        ("args.criterion(model(x))", set()),
    ],
)
def test_a_name_says_that_a_loss_is_scaled_only_if_its_value_leaves_that_open(value, codes):
    assert lint(unscaled(loss="multiscale_loss", value=value)).codes == codes
    assert lint(unscaled(loss="total", value=value)).codes == {"PRC301"}


@pytest.mark.parametrize(
    ("region", "enabled"),
    [
        ("torch.autocast('cuda', dtype=torch.float16)", ""),
        ("torch.autocast('cuda', dtype=dtype)", ", enabled=dtype == torch.float16"),
        ("torch.autocast('cuda', enabled=args.amp)", ", enabled=args.amp"),
        (
            "torch.autocast('cuda', dtype, args.amp)",
            ", enabled=args.amp and dtype == torch.float16",
        ),
    ],
)
def test_a_new_scaler_is_on_only_for_float16(region, enabled):
    assert f"scaler = torch.amp.GradScaler('cuda'{enabled})\n" in fixed(unscaled(region))


@pytest.mark.parametrize(
    ("given", "other"),
    [("torch.bfloat16 if x.is_big else torch.float16", "torch.float16"), ("dtype", "None")],
)
def test_no_scaler_is_added_if_no_variable_tells_when_the_region_is_float16(given, other):
    source = unscaled(f"torch.autocast('cuda', dtype={given})")
    (found,) = lint(source.replace("else torch.float16\n", f"else {other}\n")).diagnostics
    assert found.fix is None
    assert "the region is not always float16" in found.message
