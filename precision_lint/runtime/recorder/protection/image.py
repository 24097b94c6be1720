"""A scratch image of the file system: links to the real files until something is written."""

from __future__ import annotations

import os
import shutil

SMALL_FILE = 1 << 20
"""Files up to this size are copied, until they come to `COPIED_BYTES`."""
COPIED_BYTES = 64 << 20


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies beneath it. Both are absolute and normalised."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def open_folder(path: str) -> None:
    """Turn a link to a folder into a folder of links."""
    if not (os.path.islink(path) and os.path.isdir(path)):
        return
    source = os.path.realpath(path)
    os.unlink(path)
    os.mkdir(path)
    try:
        names = os.listdir(source)
    except PermissionError:
        names = []
    for name in names:
        os.symlink(os.path.join(source, name), os.path.join(path, name))


def unshare(image: str, path: str, keep_content: bool = True, parents_only: bool = False) -> None:
    """Make it safe to change `path`: if it lies in the image, no link leads out of it there."""
    path = os.path.abspath(path)
    if not path.startswith(image + os.sep):
        return
    current = image
    for part in os.path.relpath(path, image).split(os.sep):
        open_folder(current)
        current = os.path.join(current, part)
    if parents_only or not os.path.islink(path):
        return
    source = os.path.realpath(path)
    if source.startswith(image + os.sep):  # the script's own link
        return
    if os.path.isdir(source):
        open_folder(path)
    elif os.path.isfile(source):
        os.unlink(path)
        if keep_content:
            shutil.copy(source, path)
        else:
            open(path, "wb").close()
    elif not os.path.exists(source):
        os.unlink(path)
