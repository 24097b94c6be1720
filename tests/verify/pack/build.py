"""Packs all that the check of an accelerator needs on a machine without a network."""

from __future__ import annotations

import argparse
import importlib.metadata
import shutil
import subprocess
import sys
import tempfile
import zipapp
from pathlib import Path

from packaging.requirements import Requirement

from precision_lint.runtime import environments

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[2]
FIXTURES = HERE.parent / "fixtures"
LIMIT = 60_000_000
LEFT_OUT = ("numpy",)  # The machine has it with its framework.


def requirements() -> list[str]:
    ours = [r for r in importlib.metadata.requires("precision-lint") or () if "extra ==" not in r]
    return [r for r in (*ours, *environments.KERAS) if Requirement(r).name not in LEFT_OUT]


def build(output: Path, traces: Path, version: str, platform: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        pack, excluded = Path(scratch, "pack"), Path(scratch, "excluded.txt")
        excluded.write_text("\n".join(LEFT_OUT))
        install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-build"]
        install += ["--python", sys.executable, "--python-version", version]
        install += ["--python-platform", platform, "--excludes", str(excluded)]
        subprocess.run([*install, "--target", pack / "packages", *requirements()], check=True)
        shutil.rmtree(pack / "packages/bin", ignore_errors=True)
        skipped = shutil.ignore_patterns("__pycache__", "*.html")
        for source, place in (
            (REPOSITORY / "precision_lint", "packages/precision_lint"),
            (REPOSITORY / "rules", "packages/precision_lint/rules"),
            (REPOSITORY / "codemods", "packages/precision_lint/codemods"),
            (FIXTURES / "devices", "devices"),
            (FIXTURES / "right/fit", "fit"),
            (FIXTURES / "pytorch", "pytorch"),
            (traces, "traces"),
        ):
            shutil.copytree(source, pack / place, ignore=skipped)
        (pack / "wrong").mkdir()  # A script's folder is its project, which the verifier lints.
        for name in ("wrong_scale.py", "toy.py"):
            shutil.copy(FIXTURES / name, pack / "wrong")
        shutil.copy(HERE / "run.py", pack / "__main__.py")
        (pack / "python-version").write_text(version)
        zipapp.create_archive(pack, Path(scratch, "archive"), compressed=True)
        output.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(Path(scratch, "archive"), output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--traces", type=Path, required=True, help="of the `fit` fixtures")
    parser.add_argument("--python-version", required=True, help="of that machine, such as 3.12")
    parser.add_argument("--platform", default="x86_64-manylinux_2_28", help="as uv names it")
    options = parser.parse_args()
    try:
        build(options.output, options.traces, options.python_version, options.platform)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {options.output} was not built: {error}")
    size = options.output.stat().st_size
    print(f"Packed {size / 1e6:.1f} MB in {options.output}, for Python {options.python_version}")
    if size > LIMIT:
        sys.exit(f"error: that is over {LIMIT / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
