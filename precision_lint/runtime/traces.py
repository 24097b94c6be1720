"""Opens a trace file."""

import hashlib
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, cast

from precision_lint.runtime.programs import Program
from precision_lint.runtime.recorder.schema import CONTROL, FORMAT, MANIFEST, VERSION, Trace
from precision_lint.runtime.results import VerifyError


def load(path: Path, member: str = MANIFEST) -> Trace:
    """The manifest. The arrays are read only by the recorder that replays them."""
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(member))
    except OSError as error:
        raise VerifyError(f"{path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError):
        manifest = None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise VerifyError(f"{path}: not a precision-lint trace")
    if manifest.get("version") not in range(1, VERSION + 1):
        raise VerifyError(
            f"{path}: the trace has format version {manifest.get('version')}, and this "
            f"precision-lint reads up to version {VERSION}; record it again"
        )
    if manifest["version"] == 1:
        _complete_version_1(manifest)
    if missing := sorted(Trace.__required_keys__ - manifest.keys()):
        raise VerifyError(f"{path}: the trace is damaged: it lacks `{missing[0]}`")
    return cast(Trace, manifest)


def _complete_version_1(manifest: dict[str, Any]) -> None:
    """It names no lines. It keeps its version, by which a replay knows that no epoch was cut."""
    manifest.update(ran={}, cuts=[], non_finite=None, probe=None)
    for record in (*manifest.get("layers", ()), *manifest.get("calls", {}).values()):
        record["where"] = ""
    for record in manifest.get("optimizers", ()):
        record.update(where="", wrapped_at="", applied_at="")


def records(trace: Trace, program: Program) -> bool:
    """Whether the program is still the code that the trace was recorded from."""
    files = {program.root / name: digest for name, digest in trace["sources"].items()}
    return all(
        path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == digest
        for path, digest in {**files, program.script: trace["script"]}.items()
    )


def load_control(path: Path) -> Trace | None:
    with zipfile.ZipFile(path) as archive:
        return load(path, CONTROL) if CONTROL in archive.namelist() else None


def add_control(path: Path, control: Trace) -> None:
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(CONTROL, json.dumps(control))
