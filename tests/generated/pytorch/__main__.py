"""Apply the safe fixes to generated programs, and judge each result on real PyTorch."""

from __future__ import annotations

import argparse
import shutil
import sys
from collections import Counter
from pathlib import Path

from generated.command import chosen_seeds, parser
from generated.pytorch.generator import Program, generate
from generated.pytorch.judging import TOOL, VERDICTS, GeneratorError, trial
from scratch import project

LEAST_SAME = 0.85


def _options() -> argparse.Namespace:
    options = parser("generated.pytorch", __doc__, count=300)
    options.add_argument(
        "--tool",
        default=str(TOOL),
        metavar="PATH",
        help="the precision-lint to run (default: the one beside this Python)",
    )
    chosen = options.parse_args()
    found = shutil.which(chosen.tool)
    if not found and not chosen.show:
        options.error(f"{chosen.tool} is not a program")
    chosen.tool = Path(found or chosen.tool).absolute()
    return chosen


def _show(program: Program) -> None:
    print(f"# seed {program.seed}: {program.parts}\n# {program.command}")
    for name, text in program.files.items():
        print(f"\n# --- {name}\n{text}")


def _keep(folder: Path, **sides: Program) -> None:
    for side, program in sides.items():
        root = folder / str(program.seed) / side
        shutil.rmtree(root, ignore_errors=True)
        project(root, {**program.files, "command.txt": program.command + "\n"})


def main() -> int:
    options = _options()
    seeds = chosen_seeds(options)
    if options.show:
        for seed in seeds:
            _show(generate(seed))
        return 0

    tally = Counter[str]()
    invalid = 0
    for seed in seeds:
        try:
            result = trial(seed, options.tool)
        except GeneratorError as error:
            invalid += 1
            print(f"the original fails: {error}", flush=True)
            if options.keep:
                _keep(options.keep, original=generate(seed))
            continue
        tally[result.verdict] += 1
        if result.verdict != "same":
            print(result, flush=True)
            if options.keep:
                _keep(options.keep, original=result.program, fixed=result.fixed)

    share = tally["same"] / len(seeds)
    counts = ", ".join(f"{tally[verdict]} {verdict}" for verdict in VERDICTS)
    print(f"torch: {counts} ({share:.1%} same, of {LEAST_SAME:.0%} required)")
    if invalid:
        print(f"{invalid} of the originals failed")
    return 0 if not invalid and not tally["wrong"] and share >= LEAST_SAME else 1


if __name__ == "__main__":
    sys.exit(main())
