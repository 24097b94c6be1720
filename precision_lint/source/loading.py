"""Makes the right kind of document of a file's bytes."""

from pathlib import Path

from precision_lint.source import saved_model
from precision_lint.source.document import Document, SourceError
from precision_lint.source.notebook import Notebook

MAX_BYTES = 256 * 2**20


def load(path: Path, data: bytes) -> Document:
    """Decode a file, or raise `SourceError`."""
    if saved_model.is_binary(path, data):
        raise SourceError(saved_model.UNREAD)
    if len(data) > MAX_BYTES:
        raise SourceError(f"the file is too large to read (over {MAX_BYTES >> 20} MiB); exclude it")
    return (Notebook if path.suffix.lower() == ".ipynb" else Document)(path, data)
