"""Composes the PyTorch program of a seed."""

from __future__ import annotations

from typing import NamedTuple

from generated.project import lines, suite
from generated.pytorch import helpers, regions, training
from generated.pytorch.parts import Parts, draw
from generated.pytorch.project import Project


class Program(NamedTuple):
    """Files that run as `ENVIRONMENT python main.py ARGUMENTS`."""

    seed: int
    parts: Parts
    files: dict[str, str]
    arguments: list[str]
    environment: dict[str, str]

    @property
    def command(self) -> str:
        variables = (f"{name}={value}" for name, value in self.environment.items())
        return " ".join([*variables, "python main.py", *self.arguments])


def generate(seed: int) -> Program:
    parts = draw(seed)
    project = Project(parts)
    regions.flag(project)  # Defines it ahead of all that reads it.
    regions.model(project)
    body = lines(
        "args = $parse_args()" * (parts.flag == "argparse_passed"),
        f"torch.manual_seed({seed})",
        "batches = [(torch.randn(4, 4), torch.randn(4, 4)) for _ in range(6)]",
        "model = $Net()",
        training.train(project),
        regions.evaluation(project),
        helpers.analysis(project),
    )
    if parts.owner != "script":
        project.add("main", project.function("def main():", body))
        body = suite('if __name__ == "__main__":', "main()")
    project.add("main", body)
    return Program(seed, parts, project.files(), project.arguments, project.environment)
