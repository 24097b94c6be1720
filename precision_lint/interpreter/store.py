"""Keeps the results of entry points and summaries between runs, and knows which still hold.

A record holds while the code that it ran is unchanged, and while each summary that it asked for
still has the same result. So an edit that leaves a function's summary as it was stops there:

    models.py    ran its own code, and asked for `Attention` on a float16 tensor: float16
    layers.py    is edited, so that summary is worked out again: still float16
    models.py    is not run again

A record also outlasts an edit to a function that it neither ran nor points to.
"""

import io
import pickle
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from precision_lint.config.discovery import path_at
from precision_lint.interpreter.events import Observation, Requested
from precision_lint.workspace.edits import Edit, Rows
from precision_lint.workspace.modules import Module, Position, Site, site_at
from precision_lint.workspace.workspace import Workspace

Pins = dict[str, tuple[str, tuple[tuple[Position, int], ...]]]
"""For a file, its digest at the time, and places in it with a checksum of the text at each."""

Replay = Callable[[str, Any], None]
"""Works a summary out again from its name and its key, and keeps it."""


class Record(NamedTuple):
    """Everything but the two pickles is read without loading a module."""

    ran: dict[str, tuple[str, str, tuple[Rows, ...] | None]]
    """The files in which it ran a function: the digest and the role of each, and the lines on
    which it depends. None stands for all.
    """
    declared: dict[str, str]
    """Those of which it used only the top level, each with the digest of that and its role."""
    pins: Pins
    """The places in other files that it points to."""
    requests: tuple[tuple[str, str], ...]
    """The name of each summary that it asked for, and the digest of that one's result."""
    result: str
    contents: bytes
    key: bytes
    key_pins: Pins


class Store:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._revision = workspace, workspace.revision
        self.roles: Mapping[Path, str] = {}
        self._checked: dict[str, Record] = {}
        self._contents: dict[str, tuple[bytes, set[Module], Any]] = {}
        self._edits: dict[tuple[Path, str], Edit | None] = {}
        self.new: dict[str, tuple[Any, ...]] = {}
        """What a worker has to send back."""

    def catch_up(self, roles: Mapping[Path, str]) -> None:
        """`roles` has a digest for each file, of what the rest of the project makes of it."""
        if self._revision == self._workspace.revision and self.roles is roles:
            return
        self._revision, self.roles = self._workspace.revision, roles
        self._checked.clear()
        self._edits.clear()
        is_current = self._workspace.is_current
        self._contents = {
            name: entry for name, entry in self._contents.items() if all(map(is_current, entry[1]))
        }

    def keep(
        self,
        name: str,
        modules: Collection[Module],
        ran: Collection[Site],
        observations: Iterable[Observation],
        contents: object,
        result: str = "",
        key: object = None,
    ) -> None:
        data, sites = _pickled(contents)
        key_data, key_sites = _pickled(key)
        requests = ((each.name, each.result) for each in observations if type(each) is Requested)
        rows: dict[Module, set[Rows]] = {site.module: set() for site in ran}
        for site in (site for site in (*ran, *sites) if site.module in rows):
            rows[site.module].add((site.position[0], site.position[2]))
        digests = self._workspace.digests
        record = Record(
            {
                str(m.path): (
                    digests.get(m.path, ""),
                    self.roles.get(m.path, ""),
                    None if m.top in ran else tuple(used),
                )
                for m, used in rows.items()
            },
            {str(m.path): self._top_level(m.path) for m in modules if m not in rows},
            self._pins(site for site in sites if site.module not in rows),
            tuple(dict.fromkeys(requests)),
            result,
            data,
            key_data,
            self._pins(key_sites),
        )
        self.adopt({name: tuple(record)})
        if key is not None:  # An entry point's contents still hold the program's memory.
            self._contents[name] = data, {*rows, *(site.module for site in sites)}, contents
        self.new[name] = tuple(record)

    def adopt(self, records: Mapping[str, tuple[Any, ...]]) -> None:
        for name, record in records.items():
            self._workspace.cache.put(name, record)
            self._checked[name] = Record(*record)

    def current(self, name: str, replay: Replay | None = None) -> Record | None:
        """The record of this name, if it holds. With `replay`, a summary that it asked for is
        worked out again if need be.
        """
        if record := self._checked.get(name):
            return record
        if (stored := self._workspace.cache.get(name)) is None:
            return None
        record = Record(*stored)
        if self._is_unchanged(record) and all(
            self._result(asked, replay) == result for asked, result in record.requests
        ):
            self._checked[name] = record
        return self._checked.get(name)

    def _result(self, name: str, replay: Replay | None) -> str | None:
        record = self.current(name, replay)
        stored = None if record else self._workspace.cache.get(name)
        if replay and stored and self._hold(Record(*stored).key_pins):
            replay(name, self._workspace.loads(Record(*stored).key))
            record = self._checked.get(name)
        return record.result if record else None

    def contents(self, name: str) -> Any:
        record = self.current(name)
        assert record is not None
        known = self._contents.get(name)
        if known is None or known[0] is not record.contents:
            modules: set[Module] = set()
            edits = {path: edit for path, edit in self._edits_since(record) if edit}
            loaded = self._workspace.loads(record.contents, modules, edits)
            known = self._contents[name] = record.contents, modules, loaded
        return known[2]

    def files(self, name: str) -> Iterator[str]:
        """Those that a record depends on, itself or through the summaries that it asked for."""
        names, seen = [name], {name}
        for each in names:
            record = self.current(each)
            assert record is not None
            yield from (*record.ran, *record.declared)
            names += (new := {asked for asked, _ in record.requests} - seen)
            seen |= new

    def _is_unchanged(self, record: Record) -> bool:
        for path, edit in self._edits_since(record):
            rows = record.ran[str(path)][2]
            if edit is None or rows is None or any(map(edit.touches, rows)):
                return False
        return (
            all(self.roles.get(path_at(p), "") == role for p, (_, role, _) in record.ran.items())
            and all(self._top_level(path_at(p)) == s for p, s in record.declared.items())
            and self._hold(record.pins)
        )

    def _edits_since(self, record: Record) -> Iterator[tuple[Path, Edit | None]]:
        """The files in which it ran a function, and that have changed since."""
        for name, (version, _, _) in record.ran.items():
            if self._workspace.digests.get(path := path_at(name), "") != version:
                if (path, version) not in self._edits:
                    self._edits[path, version] = self._workspace.edit_since(path, version)
                yield path, self._edits[path, version]

    def _top_level(self, path: Path) -> str:
        if path not in self._workspace.digests:
            return ""
        return self._workspace.top_level_digest(path) + self.roles.get(path, "")

    def _pins(self, sites: Iterable[Site]) -> Pins:
        found: dict[Module, list[tuple[Position, int]]] = {}
        for site in sites:
            if site.position[0]:  # A whole module is always there.
                found.setdefault(site.module, []).append((site.position, _checksum(site)))
        digests = self._workspace.digests
        return {str(m.path): (digests[m.path], tuple(places)) for m, places in found.items()}

    def _hold(self, pins: Pins) -> bool:
        for name, (digest, places) in pins.items():
            now = self._workspace.digests.get(path_at(name))
            if now is None:
                return False
            module = self._workspace.module(path_at(name)) if now != digest else None
            for position, checksum in places if module else ():
                assert module is not None
                is_inside = position[2] <= module.text.count("\n") + 1
                if not is_inside or _checksum(site_at(module, position)) != checksum:
                    return False
        return True


def _checksum(site: Site) -> int:
    return crc32(site.text.encode(errors="replace"))


def _pickled(contents: object) -> tuple[bytes, set[Site]]:
    """The bytes, and the places that they point to."""
    sites: set[Site] = set()

    def reduce(site: Site) -> Any:
        sites.add(site)
        return site.__reduce__()

    stream = io.BytesIO()
    pickler = pickle.Pickler(stream)
    pickler.dispatch_table = {Site: reduce}
    pickler.dump(contents)
    return stream.getvalue(), sites
