"""Runs a script under the best protection of the user's files that this system allows."""

import collections
import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

from precision_lint.runtime.programs import Program, is_environment
from precision_lint.runtime.progress import Progress
from precision_lint.runtime.recorder.protection.image import (
    COPIED_BYTES,
    SMALL_FILE,
    open_folder,
    unshare,
)
from precision_lint.runtime.recorder.schema import Job, Protection, Task
from precision_lint.runtime.results import VerifyError
from precision_lint.runtime.worker import Finished, Worker

_BEST_FIRST: tuple[Protection, ...] = ("namespaces", "landlock")
# How a subprocess or a native library words the error that each protection gives it.
_REFUSALS = {
    "namespaces": re.compile("Read-only file system|Value too large for defined data type"),
    "landlock": re.compile("Permission denied"),
}
_RENAME_REFUSED = "Invalid cross-device link"
_MOST_NAMED = 5
_TERMINAL_CONTROLS = re.compile(r"\x1b\[[\d;]*[A-Za-z]|\x08")


class Protector:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._denied: dict[tuple[Protection, Path], str] = {}
        """For a protection and a project, why the system did not allow it."""

    def run(
        self, worker: Worker, task: Task, program: Program, unprotected: bool
    ) -> tuple[int | None, str]:
        """The exit status, or None if time ran out, and the end of what the script printed."""
        for path in task["writable"]:
            if program.script.is_relative_to(path):
                raise VerifyError(f"--writable {path} holds the script; name only a cache's folder")
        unguarded: tuple[Protection, ...] = ("none",)
        for protection in unguarded if unprotected else _BEST_FIRST:
            if (protection, program.root) not in self._denied:
                finished, output = self._attempt(worker, task, program, protection)
                if not finished.denied:
                    self._name_refusals(protection, finished, output)
                    return finished.status, "\n".join(line[:300] for line in output[-15:])
                self._denied[protection, program.root] = finished.denied
        namespaces, landlock = (self._denied[each, program.root] for each in _BEST_FIRST)
        raise VerifyError(
            "the script was not run, because this system cannot keep it from changing your files: "
            f"it allows neither namespaces ({namespaces}) nor Landlock ({landlock}). "
            "To run it anyway, add --unprotected"
        )

    def _attempt(
        self, worker: Worker, task: Task, program: Program, protection: Protection
    ) -> tuple[Finished, list[str]]:
        """Run the task, and throw away what it wrote. Also return the last lines of its output."""
        with tempfile.TemporaryDirectory(dir=task["folder"]) as name:
            image = "" if protection == "namespaces" else f"{name}/image"
            job: Job = {
                **task,
                "protection": protection,
                "image": image,
                "layers": tempfile.mkdtemp(dir=name),
                "changes": {} if image else _stored_changes(program, Path(name)),
                "temporary": tempfile.mkdtemp(dir=name),
            }
            if image:
                build(program, Path(image))
            finished = worker.run(job, self._progress.within)
        return finished, _end_of(Path(task["log"])).replace(image, "").strip().splitlines()

    def _name_refusals(self, protection: Protection, finished: Finished, output: list[str]) -> None:
        paths = dict.fromkeys(finished.refused)
        refusals = [f"the script was kept from writing to {path}" for path in paths]
        refusals = refusals or [
            f"the script was kept from writing, and printed `{line.strip()[:300]}`"
            for line in dict.fromkeys(output)
            if protection in _REFUSALS and _REFUSALS[protection].search(line)
        ]
        for refusal in refusals[:_MOST_NAMED]:
            self._progress.warn(f"{refusal}. To let it really write there, add --writable PATH")
        if protection == "namespaces" and any(_RENAME_REFUSED in line for line in output):
            self._progress.warn(
                "while your files are protected, `os.rename` cannot move a folder that existed "
                "before the run, or cross from one layered folder to another; `shutil.move` can"
            )


def _stored_changes(program: Program, folder: Path) -> dict[str, str | None]:
    stored: dict[str, str | None] = {}
    for number, (path, content) in enumerate(program.changes):
        stored[str(path)] = None
        if content is not None:
            stored[str(path)] = str(file := folder / f"change-{number}")
            file.write_bytes(content)
    return stored


def _end_of(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 1_000_000))
        return _TERMINAL_CONTROLS.sub("", file.read().decode(errors="replace"))


OPENED_ENTRIES = 20_000  # folders beyond this many entries stay links until they are written to


def build(program: Program, image: Path) -> None:
    """Make `image` stand for "/", so that `../data` resolves as well as `data`."""
    image.symlink_to("/")
    open_folder(str(image))

    def private(path: Path) -> Path:
        unshare(str(image), f"{image}{path}")
        return Path(f"{image}{path}")

    private(program.cwd)
    private(program.script)
    _copy_small_files(private(program.root), image)
    for path, content in program.changes:
        unshare(str(image), f"{image}{path}", parents_only=True)
        changed = Path(f"{image}{path}")
        changed.unlink(missing_ok=True)
        if content is not None:
            changed.parent.mkdir(parents=True, exist_ok=True)
            changed.write_bytes(content)


def _copy_small_files(root: Path, image: Path) -> None:
    folders, entries, copied = collections.deque([root]), 0, 0
    seen = {image.parents[1]}
    while folders and entries < OPENED_ENTRIES:
        folder = folders.popleft()
        real = folder.resolve()
        if real in seen:  # a cycle of links, or the scratch folder itself
            continue
        seen.add(real)
        open_folder(str(folder))
        for path in folder.iterdir():
            entries += 1
            with contextlib.suppress(OSError):  # what cannot be read stays a link
                if path.is_dir():
                    if not (path.name.startswith(".") or is_environment(path)):
                        folders.append(path)
                elif path.is_symlink() and path.is_file():
                    size = path.stat().st_size
                    if path.suffix == ".py" or (size <= SMALL_FILE and copied < COPIED_BYTES):
                        copied += size
                        os.replace(shutil.copy(path, image.with_name("copying")), path)
