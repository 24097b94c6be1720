"""Recognises a saved model, which is no text, and takes the config out of a `.keras` archive."""

from pathlib import Path
from typing import IO

from precision_lint.source.encoding import data_encoding
from precision_lint.source.errors import SourceError

SUFFIXES = (
    *(".keras", ".h5", ".hdf5", ".hdf", ".pb", ".tflite", ".onnx", ".ckpt", ".safetensors"),
    *(".pt", ".pth", ".pkl", ".pickle", ".joblib", ".npy", ".npz"),
)
UNREAD = "saved models and other binary files are not read; name the JSON of `model.to_json()`"
ADVICE = "write the model's config to a `.json` file, and check that"
_CONFIG = "config.json"


def is_binary(path: Path, data: bytes) -> bool:
    """Whether a file is a saved model or the like, by its suffix or else by its first bytes."""
    suffix = path.suffix.lower()
    if suffix in (".py", ".ipynb"):
        return False
    return suffix in SUFFIXES or (b"\0" in data[:8192] and not data_encoding(data).bom)


def config(path: Path, stream: IO[bytes], limit: int) -> bytes:
    """The JSON in a Keras archive, whose weights are not read. Raises `SourceError`."""
    import zipfile

    if path.suffix.lower() != ".keras" or stream.read(2) != b"PK":  # It was once HDF5 too.
        raise SourceError(UNREAD)
    try:
        with zipfile.ZipFile(stream) as archive, archive.open(_CONFIG) as member:
            return member.read(limit + 1)
    except KeyError:
        raise SourceError(f"the archive holds no {_CONFIG}") from None
    except Exception as error:  # Each method of compression has errors of its own.
        raise SourceError(f"the archive is damaged: {error}") from None
