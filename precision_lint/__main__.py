"""`python -m precision_lint`."""

from precision_lint.cli import main

if __name__ == "__main__":
    main()
