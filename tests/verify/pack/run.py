"""Checks the verifier's fixtures on this machine's accelerator, against their runs on a CPU.

The right migrations must be equivalent, and a wrong one different.
Exit status: 0 if so, 1 if not, 2 if the check could not be made.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ALWAYS_OURS = ("keras", "precision_lint")
# The right cases and the folder of their traces; a wrong script, its trace and its argument.
KERAS = ("fit", "traces", "wrong/wrong_scale.py", "fixed+dense", "dense")
PYTORCH = ("pytorch/right", "own", "pytorch/wrong/scale_as_device.py", "clipping+plain", "plain")


def fail(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def has(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def lacking(backends: list[str], wanted_version: str) -> list[str]:
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    needed = ("torch",) if backends == ["pytorch"] else ("scipy", *backends)
    modules = dict.fromkeys(name.removeprefix("py") for name in ("numpy", *needed))
    missing = [name for name in modules if not has(name)]
    missing += ["jax or torch"] * (not backends)
    return [f"Python {wanted_version} (this is {version})"] * (version != wanted_version) + missing


def prefer_installed(packages: Path) -> None:
    """What the machine has suits its NumPy and its framework, so it goes before the pack's."""
    for entry in list(packages.iterdir()):
        name = entry.name.removesuffix(".py")
        if name.isidentifier() and name not in ALWAYS_OURS and has(name):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def check(pack: Path, backend: str, device: str, out: Path) -> int:
    """`pytorch` stands for PyTorch's own fixtures, whose originals run on this machine's CPU."""

    def verify(*arguments: object, device: str = device) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "precision_lint", "verify", "--output-format", "json"]
        command += ["--python", sys.executable, "--device", device]
        command += ["--unprotected"]  # The fixtures write no file, and the kernel may be any.
        command += ["--backend", backend] * (backend != "pytorch")
        path = os.pathsep.join(filter(None, [str(pack / "packages"), os.getenv("PYTHONPATH")]))
        return subprocess.run(
            [*command, *map(str, arguments)],
            cwd=pack,
            env={**os.environ, "PYTHONPATH": path},
            stdout=subprocess.PIPE,
            text=True,
        )

    name = out / f"{backend}-{device}"
    fixtures, traces, script, trace, argument = PYTORCH if backend == "pytorch" else KERAS
    if backend == "pytorch" and verify(fixtures, "--record", traces, device="cpu").returncode:
        return 2
    right = verify(fixtures, "--against", traces, "--html", name.with_suffix(".html"))
    if not right.stdout:
        return 2
    name.with_suffix(".json").write_text(right.stdout)
    worst: dict[str, tuple[float, float]] = {}
    for result in json.loads(right.stdout):
        why = result["reason"] or "".join(d["message"] for d in result["differences"][:1])
        print(f"{backend} on {device}, {result['case']}: {result['verdict']} {why}".strip())
        for error in result["errors"]:
            found = float(error["value"]), error["tolerance"]
            worst[error["quantity"]] = max(found, worst.get(error["quantity"], found))
    for quantity, (value, tolerance) in worst.items():
        print(
            f"  largest error in the {quantity}: {value:.1e}, with a tolerance of {tolerance:.1e}"
        )
    if right.returncode:
        return right.returncode
    # A script that differs from the recorded one is taken as migrated.
    wrong = verify(script, "--against", f"{traces}/{trace}.trace", "--", argument)
    print(f"{backend} on {device}, a wrong scale: {'not ' * (wrong.returncode != 1)}different")
    return {1: 0, 0: 1}.get(wrong.returncode, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", choices=("gpu", "tpu", "cpu"), default="gpu")
    about = "Keras on jax or torch, or plain pytorch; default: those installed"
    add("--backend", choices=("jax", "torch", "pytorch"), action="append", help=about)
    add("--out", type=Path, default=Path(), metavar="DIR", help="for the reports; default: here")
    options = parser.parse_args()
    usable = ("jax",) if options.device == "tpu" else ("jax", "torch", "pytorch")
    backends = options.backend or [name for name in usable if has(name.removeprefix("py"))]
    with zipfile.ZipFile(sys.argv[0]) as archive, tempfile.TemporaryDirectory() as scratch:
        if missing := lacking(backends, archive.read("python-version").decode()):
            fail(f"{sys.executable} lacks {', '.join(missing)}")
        archive.extractall(scratch)  # A compiled module cannot be imported from an archive.
        prefer_installed(Path(scratch, "packages"))
        options.out.mkdir(parents=True, exist_ok=True)
        out = options.out.resolve()
        statuses = [check(Path(scratch), name, options.device, out) for name in backends]
    sys.exit(1 if 1 in statuses else max(statuses))


if __name__ == "__main__":
    main()
