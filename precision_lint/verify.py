"""`python -m precision_lint.verify`, a released spelling of `precision-lint verify`."""

from precision_lint.cli.verify import app
from precision_lint.runtime import environments as environments

if __name__ == "__main__":
    app(prog_name="precision-lint verify")
