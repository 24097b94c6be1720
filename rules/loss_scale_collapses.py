from collections.abc import Iterator

from precision_lint.engine.registry import ANY, rule
from precision_lint.findings import Finding
from precision_lint.interpreter.facts import Facts


@rule("PRC502", "loss-scale-collapses", targets=ANY)
def check(facts: Facts) -> Iterator[Finding[None]]:
    """Steps are skipped until the dynamic loss scale is below 1.

    A few skipped steps are how the scale finds its level. If a gradient is not finite at any
    scale, the model never trains, although its loss stays finite. The finding names the operation
    whose gradient goes wrong first.

    Bad in Keras:
        keras.mixed_precision.set_global_policy("mixed_float16")
        root = keras.layers.Lambda(lambda x: tf.sqrt(x))
        model = keras.Sequential([keras.layers.Dense(4), root])
        model.compile("sgd", "mse")
        model.fit(tf.zeros((64, 4)), tf.ones((64, 4)), batch_size=2)

    Good:
        keras.mixed_precision.set_global_policy("mixed_float16")
        root = keras.layers.Lambda(lambda x: tf.sqrt(tf.abs(x) + 1e-3))
        model = keras.Sequential([keras.layers.Dense(4), root])
        model.compile("sgd", "mse")
        model.fit(tf.zeros((64, 4)), tf.ones((64, 4)), batch_size=2)

    Bad in PyTorch:
        model, scaler = torch.nn.Linear(4, 4, bias=False), torch.amp.GradScaler("cpu")
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(40):
            optimizer.zero_grad()
            with torch.autocast("cpu", dtype=torch.float16):
                loss = model(torch.zeros(2, 4)).sqrt().sum()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()

    Good:
        model, scaler = torch.nn.Linear(4, 4, bias=False), torch.amp.GradScaler("cpu")
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(40):
            optimizer.zero_grad()
            with torch.autocast("cpu", dtype=torch.float16):
                loss = (model(torch.zeros(2, 4)).abs() + 1e-3).sqrt().sum()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()

    Fix: `diagnose --fix` moves the operation or its layer to float32, and what follows it if the
    fault moves on. It keeps the change only if another run shows the fault gone.
    """
    return iter(())  # `diagnose` reports it.
