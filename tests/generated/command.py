"""What the commands of both generators have in common."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parser(name: str, description: str | None, count: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(prog=name, description=description)
    add = options.add_argument
    add("--count", type=positive, default=count, help=f"how many programs (default: {count})")
    add("--first", type=int, default=0, help="the first seed (default: 0)")
    add("--seeds", type=int, nargs="+", metavar="SEED", help="these seeds, in place of a range")
    add("--keep", type=Path, metavar="DIR", help="copy each program that is not `same` to here")
    add("--show", action="store_true", help="print the parts and the code, and run nothing")
    return options


def chosen_seeds(options: argparse.Namespace) -> Sequence[int]:
    return options.seeds or range(options.first, options.first + options.count)
