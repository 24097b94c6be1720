"""Checks `verify`, `diagnose` and `enable` on this machine's accelerator.

Against their runs on a CPU, the right migrations must be equivalent, and a wrong one different.
`diagnose` must find an overflow, and `enable` must prove a patch and time it.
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
SIZES = {"cpu": ("32", "16"), "gpu": ("1024", "4096")}  # the width and the batch, for `enable`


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


def run(pack: Path, *arguments: object, **variables: str) -> subprocess.CompletedProcess[str]:
    command, *rest = map(str, arguments)
    options = ["--python", sys.executable]
    options += ["--unprotected"]  # The fixtures write no file, and the kernel may be any.
    path = os.pathsep.join(filter(None, [str(pack / "packages"), os.getenv("PYTHONPATH")]))
    return subprocess.run(
        [sys.executable, "-m", "precision_lint", command, *options, *rest],
        cwd=pack,
        env={**os.environ, "PYTHONPATH": path, **variables},
        stdout=subprocess.PIPE,
        text=True,
    )


def check(pack: Path, backend: str, device: str, out: Path) -> int:
    """`diagnose` and `enable` take a GPU if there is one, and have no way to take a TPU."""
    statuses = [check_verify(pack, backend, device, out)]
    if device != "tpu":
        statuses.append(check_diagnose_and_enable(pack, backend, device, out))
    return 1 if 1 in statuses else max(statuses)


def check_diagnose_and_enable(pack: Path, backend: str, device: str, out: Path) -> int:
    folder = "devices/pytorch" if backend == "pytorch" else "devices/keras"
    options = ["--backend", backend] * (backend != "pytorch")
    hidden = {"CUDA_VISIBLE_DEVICES": "-1"} if device == "cpu" else {}
    found = run(
        pack, "diagnose", f"{folder}/overflow.py", *options, "--output-format", "json", **hidden
    )
    codes = [finding["code"] for finding in json.loads(found.stdout or "[]")]
    print(f"{backend} on {device}, an overflow: {' '.join(codes) or 'not found'}", flush=True)
    page = out / f"{backend}-{device}-enable.html"
    options += ["--time", "--no-cache", "--html", str(page), "--", *SIZES[device]]
    enabled = run(pack, "enable", f"{folder}/train.py", *options, **hidden)
    measured = "peak memory: " if device == "gpu" else "step time: "
    is_proved = not enabled.returncode and measured in page.read_text()
    print(f"{backend} on {device}, enable: {'' if is_proved else 'not '}proved and timed")
    if 2 in (found.returncode, enabled.returncode):
        return 2
    return 0 if codes == ["PRC501"] and is_proved else 1


def check_verify(pack: Path, backend: str, device: str, out: Path) -> int:
    """`pytorch` stands for PyTorch's own fixtures, whose originals run on this machine's CPU."""

    def verify(*arguments: object, device: str = device) -> subprocess.CompletedProcess[str]:
        options = ["--output-format", "json", "--device", device]
        options += ["--backend", backend] * (backend != "pytorch")
        return run(pack, "verify", *options, *arguments)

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
