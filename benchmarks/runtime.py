"""Measures the commands that run a script.

planted  how often `diagnose` names the layer in which an overflow was planted
cost     the CPU time of `verify`, `diagnose` and `enable` on MobileNetV2, beside the bare scripts'
"""

from __future__ import annotations

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import measuring
from measuring import Job

from precision_lint.runtime import environments

TOOL = (sys.executable, "-m", "precision_lint")
MODELS = ("resnet50", "unet", "transformer")
STEPS = 5
MOBILENET = f"""\
import numpy as np
from tensorflow import keras

keras.mixed_precision.set_global_policy("mixed_float16")
base = keras.applications.MobileNetV2((64, 64, 3), include_top=False, weights=None, pooling="avg")
model = keras.Sequential([base, keras.layers.Dense(10, dtype="float32")])
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.Adam(1e-4), loss)
size = 8 * {STEPS}
model.fit(np.random.rand(size, 64, 64, 3), np.random.randint(10, size=size), batch_size=8)
"""


def planted(folder: Path, options: argparse.Namespace) -> None:
    python = environments.interpreter(environments.CURRENT)
    shutil.copy(Path(__file__).parent / "programs/planted.py", folder)

    def output(*command: str | Path) -> str:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout

    factors = {model: json.loads(output(python, "planted.py", model)) for model in MODELS}
    named = 0
    for seed in range(options.trials):
        model = MODELS[seed % len(MODELS)]
        layer, factor = random.Random(seed).choice(sorted(factors[model].items()))
        flags = "--python", python, "--target", "keras3", "--output-format", "json"
        found = output(*TOOL, "diagnose", "planted.py", *flags, "--", model, layer, str(factor))
        messages = [finding["message"] for finding in json.loads(found or "[]")]
        right = len(messages) == 1 and f"`{layer}`" in messages[0]
        named += right
        print(f"{seed} {model} {layer}: {'named' if right else messages}", flush=True)
    print(f"The layer is named, and nothing else reported, in {named} of {options.trials} trials.")


def cost(folder: Path, options: argparse.Namespace) -> None:
    old, new = map(environments.interpreter, (environments.TF28, environments.CURRENT))
    (folder / "new.py").write_text(MOBILENET)
    (folder / "old.py").write_text(MOBILENET.replace("set_global", "experimental.set"))
    plain = "".join(line for line in MOBILENET.splitlines(True) if "policy" not in line)
    enable = *TOOL, "enable", "plain.py", "--target", "keras3", "--python", new
    flags = "new.py", "--target", "keras3", "--steps", str(STEPS)
    jobs = (
        Job("old", (old, "old.py"), folder, (0,)),
        Job("new", (new, "new.py"), folder, (0,)),
        # An untrained MobileNetV2 amplifies rounding, so the verdict may be "could not tell".
        Job("verify", (*TOOL, "verify", *flags, "--before", "old.py"), folder, (0, 2)),
        Job("diagnose", (*TOOL, "diagnose", *flags, "--python", new), folder),
        Job("plain", (new, "plain.py"), folder, (0,)),
        Job("enable", enable, folder),
        Job("enable --fix", (*enable, "--fix"), folder),
    )
    rounds = []
    for _ in range(options.runs):
        (folder / "plain.py").write_text(plain)
        rounds.append([measuring.once(job) for job in jobs])
    costs = dict(zip(jobs, map(measuring.median, zip(*rounds, strict=True)), strict=True))
    if any(each.failed for each in costs.values()):
        sys.exit(1)
    cpu = {job.label: each.cpu for job, each in costs.items()}
    bare_scripts = {"verify": cpu["old"] + cpu["new"], "diagnose": cpu["new"]}
    bare_scripts |= dict.fromkeys(("enable", "enable --fix"), cpu["plain"])
    for label, bare in bare_scripts.items():
        print(f"{label}: {cpu[label]:.0f} s of CPU, {cpu[label] / bare:.1f} times {bare:.0f} s")


def main() -> None:
    benchmarks = {"planted": planted, "cost": cost}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--trials", type=int, default=30, metavar="N", help="of `planted`")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="of each in `cost`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "pyproject.toml").touch()
        benchmarks[options.benchmark](Path(scratch), options)


if __name__ == "__main__":
    main()
