"""Migrate generated legacy programs, and judge each migration on real TensorFlow."""

from __future__ import annotations

import argparse
import shutil
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from fixture_support import TARGETS
from generated.command import chosen_seeds, parser, positive
from generated.generator import Program, generate
from generated.judging import VERDICTS, GeneratorError, Trial, trials
from scratch import project

LEAST_SAME = 0.97


def _options() -> argparse.Namespace:
    options = parser("generated", __doc__, count=500)
    options.add_argument("--jobs", type=positive, default=2, help="programs at a time (default: 2)")
    return options.parse_args()


def _show(program: Program) -> None:
    print(f"# seed {program.seed}: {program.parts}\n# python main.py", *program.arguments)
    for name, text in program.files.items():
        if name != "probe.py":
            print(f"\n# --- {name}\n{text}")


def _keep(folder: Path, program: Program, copies: dict[str, dict[str, str]]) -> None:
    for side, files in {"original": program.files, **copies}.items():
        root = folder / str(program.seed) / side
        shutil.rmtree(root, ignore_errors=True)
        project(root, {**files, "arguments.txt": " ".join(program.arguments) + "\n"})


def _attempt(seed: int) -> list[Trial] | GeneratorError:
    try:
        return trials(seed)
    except GeneratorError as error:
        return error


def main() -> int:
    options = _options()
    seeds = chosen_seeds(options)
    if options.show:
        for seed in seeds:
            _show(generate(seed))
        return 0

    tallies = {target: Counter[str]() for target in TARGETS}
    invalid = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for seed, result in zip(seeds, pool.map(_attempt, seeds), strict=True):
            if isinstance(result, GeneratorError):
                invalid += 1
                print(f"the original fails: {result}", flush=True)
                if options.keep:
                    _keep(options.keep, generate(seed), {})
                continue
            for trial in result:
                tallies[trial.target][trial.verdict] += 1
                if trial.verdict != "same":
                    print(trial, flush=True)
                    if options.keep:
                        _keep(options.keep, trial.program, {trial.target: trial.migrated})

    passed = not invalid
    for target, tally in tallies.items():
        share = tally["same"] / len(seeds)
        counts = ", ".join(f"{tally[verdict]} {verdict}" for verdict in VERDICTS)
        print(f"{target}: {counts} ({share:.1%} same, of {LEAST_SAME:.0%} required)")
        passed = passed and not tally["wrong"] and share >= LEAST_SAME
    if invalid:
        print(f"{invalid} of the originals failed on TensorFlow 2.8")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
