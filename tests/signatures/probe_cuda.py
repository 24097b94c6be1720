"""Prints what PyTorch's operations and modules do with each dtype on a real GPU.

    probe_cuda.py [NAME ...]

The calls are those of `probe_torch.py`, whose row for this version of PyTorch is printed too.
With `PROBE_DEVICE=cpu` in the environment, it can be tried without a GPU.
"""

import json
import multiprocessing
import os
import sys
import warnings
from contextlib import suppress
from multiprocessing.connection import wait

import probe_torch
import torch

DEVICE = os.environ.get("PROBE_DEVICE", "cuda")
WORKERS = 8


def attempt(call, dtypes, region):
    """What comes out on the GPU, under autocast to the dtype `region` if there is one."""
    with torch.no_grad():
        run = call(*dtypes, DEVICE)
        with torch.autocast(DEVICE, region or torch.float16, enabled=bool(region)):
            try:
                return probe_torch.described(run())
            except Exception as error:
                return {"error": str(error).partition("\n")[0][:160]}


def table(call, patterns):
    row = probe_torch.table(call, patterns)
    if row is None:
        return None
    row["gpu"] = {}
    for half in (torch.float16, torch.bfloat16):
        keys = {
            key: [half if dtype == probe_torch.HALF else dtype for dtype in dtypes]
            for key, dtypes in patterns.items()
        }
        others = probe_torch.WHOLE | probe_torch.MIXED if half == torch.float16 else {}
        row["gpu"][str(half).removeprefix("torch.")] = {
            "autocast": {key: attempt(call, dtypes, half) for key, dtypes in keys.items()},
            "plain": {key: attempt(call, dtypes, None) for key, dtypes in (keys | others).items()},
        }
    return row


def work(names):
    """Stops once a kernel's assertion has failed, after which CUDA refuses the whole process."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    probes = probe_torch.probes()
    while name := names.get():
        torch.manual_seed(0)
        row = None
        with suppress(Exception):
            row = probes[name](table)
        try:
            torch.zeros(1, device=DEVICE).item()
        except RuntimeError:
            print(f"{name} broke the CUDA context", file=sys.stderr)
            sys.exit(1)
        if row:
            os.write(1, f"{json.dumps([name, row])}\n".encode())


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    names = context.Queue()
    for name in [*(sys.argv[1:] or sorted(probe_torch.probes())), *[None] * WORKERS]:
        names.put(name)

    def started():
        process = context.Process(target=work, args=(names,))
        process.start()
        return process

    running = [started() for _ in range(WORKERS)]
    while running:
        wait([process.sentinel for process in running])
        running = [p if p.is_alive() else started() for p in running if p.exitcode != 0]
