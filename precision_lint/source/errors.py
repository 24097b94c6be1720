"""The one error that reading or editing a source file raises."""

from precision_lint.source.diagnostics import Location


class SourceError(Exception):
    """A file cannot be decoded, parsed or edited. The message gives the cause."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.location = location or Location(1, 1)
