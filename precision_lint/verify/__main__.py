"""`python -m precision_lint.verify`."""

from precision_lint.verify.command import app

app(prog_name="precision-lint verify")
