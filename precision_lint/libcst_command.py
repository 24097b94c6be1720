"""The migration as a LibCST command: `python -m libcst.tool codemod -x` and this class's name."""

import argparse
from pathlib import Path

import libcst as cst
from libcst.codemod import CodemodCommand, CodemodContext, SkipFile

from precision_lint.config import projects
from precision_lint.config.settings import Target
from precision_lint.config.table import Flags
from precision_lint.engine import linting, planner
from precision_lint.engine.registry import CATALOGUE


class Migrate(CodemodCommand):
    """LibCST writes one file at a time, so a fix that also edits another is only warned of.

    The rest of the project is still read, and a safe fix is as safe as with `--fix`.
    """

    DESCRIPTION = "Migrate Keras mixed-precision code from the experimental API."

    @staticmethod
    def add_args(arg_parser: argparse.ArgumentParser) -> None:
        add = arg_parser.add_argument
        add("--target", choices=("keras2", "keras3"), help="The Keras to migrate to.")
        add("--unsafe-fixes", action="store_true", help="Apply unsafe fixes too.")

    def __init__(
        self, context: CodemodContext, target: Target | None = None, unsafe_fixes: bool = False
    ) -> None:
        super().__init__(context)
        self._flags = Flags(target, select=(planner.MIGRATION,), unsafe_fixes=unsafe_fixes, jobs=1)

    def transform_module_impl(self, tree: cst.Module) -> cst.Module:
        path = Path(self.context.filename or "stdin.py").resolve()
        errors: list[str] = []
        named = [path.parent if path.exists() else path]
        found = projects.grouped([path], named, self._flags, CATALOGUE, errors)
        if not found and not errors:
            raise SkipFile("the configuration of precision-lint excludes it")
        for project in found:
            outcome = linting.run([path], project.settings, fix=True, contents={path: tree.bytes})
            errors += outcome.errors
            for left in outcome.diagnostics:
                unsafe = f"The fix is unsafe: {left.fix.message}" if left.fix else left.help
                self.warn(f"line {left.start.row}: {left.code} {left.message}. {unsafe}")
            for change in (change for batch in outcome.batches for change in batch.changes):
                tree = cst.parse_module(change.after.data)
        if errors:
            raise RuntimeError("\n".join(errors))
        return tree
