"""Keeps the last account of a script, so that `--fix` need not prove its patch again."""

import contextlib
import os
import pickle
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from precision_lint import runtime
from precision_lint.runtime.diagnosis.preparing import Subject
from precision_lint.runtime.enabling.account import Account
from precision_lint.workspace.cache import Cache, digest

_SHELL_STATE = ("_", "OLDPWD", "SHLVL", "COLUMNS", "LINES")
_SYSTEM = ("/proc", "/sys", "/dev")
_Stamps = dict[str, tuple[int, int] | None]


class Store:
    """An account holds while these are as they were: the request, the environment variables, all
    files of the project, and every file and folder that the script read through Python.
    """

    def __init__(self, subject: Subject, request: object, html: Path | None) -> None:
        program, settings, _ = subject
        variables = sorted(each for each in os.environ.items() if each[0] not in _SHELL_STATE)
        own_source = _stamps(map(str, Path(runtime.__file__).parent.rglob("*.py")))
        self._cache, self._key = Cache(settings), f"enable {program.script}"
        self._request = digest([program, settings, request, variables, own_source])
        self._project = _stamps(map(str, program.every_file()))
        self._reports = {*_redirections(self._project), str(html and html.resolve())}

    def earlier(self) -> Account | None:
        request, project, reports, inputs, stored = self._cache.get(self._key) or [""] * 5
        if request != self._request or inputs != _stamps(inputs):
            return None
        changed = {path for path, _ in project.items() ^ self._project.items()}
        return pickle.loads(stored) if changed <= {*reports, *self._reports} else None

    def keep(self, account: Account) -> None:
        inputs = _stamps(path for path in account.inputs if not path.startswith(_SYSTEM))
        stored = self._request, self._project, tuple(self._reports), inputs, pickle.dumps(account)
        self._cache.put(self._key, stored)
        self._cache.save()


def _stamps(paths: Iterable[str]) -> _Stamps:
    stamps: _Stamps = dict.fromkeys(sorted(paths))
    for path in stamps:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            stamps[path] = status.st_size, status.st_mtime_ns
    return stamps


def _redirections(paths: Iterable[str]) -> Iterator[str]:
    """The files to which this command's own output goes, as with `> amp.patch`."""
    outputs = [os.fstat(descriptor) for descriptor in (1, 2)]
    for path in paths if any(stat.S_ISREG(each.st_mode) for each in outputs) else ():
        with contextlib.suppress(OSError):
            if any(os.path.samestat(os.stat(path), each) for each in outputs):
                yield path
