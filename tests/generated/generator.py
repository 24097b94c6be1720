"""Composes the program of a seed."""

from __future__ import annotations

import random
from pathlib import Path
from typing import NamedTuple

from generated import building, scaling, training
from generated.parts import Parts, draw
from generated.project import Project, lines, suite

_PROBE = Path(__file__).with_name("probe.py").read_text()
_CLEAR = "tf.keras.backend.clear_session()"


class Program(NamedTuple):
    """Files that run on TensorFlow 2.8 as `python main.py ARGUMENTS`."""

    seed: int
    parts: Parts
    files: dict[str, str]
    arguments: list[str]


def _data(parts: Parts) -> str:
    ids = parts.first_layer == "embedding"
    return lines(
        'X = np.zeros((6, 1), "int32")' if ids else 'X = np.ones((6, 1), "float32")',
        'Y = np.ones((6, 1), "float32")',
        "Y[2] = np.inf" if parts.overflow == "yes" else "",
    )


def _second_model(parts: Parts) -> str:
    if parts.second in ("none", "folds"):
        return ""
    before = {"after_clearing": _CLEAR, "in_float32": '$set_policy("float32")'}
    trains = lines(
        "baseline.compile(tf.keras.optimizers.SGD(0.125), probe.loss)",
        suite("for row in range(4):", "baseline.train_on_batch(X[[row]], Y[[row]])"),
    )
    return lines(
        before.get(parts.second, ""),
        f"baseline = {building.sequential(parts)}",
        "baseline(X[:1])" if parts.second == "predicts" else trains,
        "probe.record(baseline)",
    )


def _experiment(project: Project, scale: str | None) -> str:
    parts = project.parts
    policy = scaling.policy(project, scale)
    model = building.model(project)
    optimizer = scaling.wrap(project, building.optimizer(project), scale)
    rest = lines(optimizer, training.train(project), _second_model(parts))
    early, late = (model, "") if parts.order == "model_first" else ("", model)
    if parts.order == "cleared_between":
        late = lines(_CLEAR, late)
    if parts.home == "context_manager":
        body = lines(suite(policy, late), rest)
    elif parts.home == "decorator":
        body = lines(early, suite(policy, late, rest), "experiment()")
    else:
        body = lines(early, policy, late, rest)
    return suite("for fold in range(2):", _CLEAR, body) if parts.second == "folds" else body


def generate(seed: int) -> Program:
    parts = draw(seed)
    project = Project(parts)
    if parts.flagged:
        project.option('"--amp", action="store_true"', *["--amp"] * (parts.home == "flag_on"))
    elif parts.guard == "flag":
        project.add("config", "USE_LOSS_SCALING = True")
    scale = scaling.scale(project, random.Random(seed))
    project.add_parser()
    project.add("main", _data(parts))
    body = lines(_experiment(project, scale), "probe.report()")
    if parts.entry == "main":
        project.add("main", suite("def main():", body))
        body = suite('if __name__ == "__main__":', "main()")
    project.add("main", body)
    return Program(seed, parts, {**project.files(), "probe.py": _PROBE}, project.arguments)
