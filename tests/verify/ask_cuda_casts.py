"""Prints the dtype of some operations under each autocast. Runs where PyTorch is installed."""

import json
import re
import runpy
import sys
from pathlib import Path

import torch
from torch._subclasses.fake_tensor import FakeTensorMode


def row(matrix):
    return matrix.select(0, 0)  # Indexing asks for a real device.


# Each takes a half-precision matrix and a float32 one, both 3 by 3.
CALLS = {
    "softmax": lambda half, full: half.softmax(-1),
    "softmax in a chosen dtype": lambda half, full: half.softmax(-1, dtype=torch.float16),
    "sum": lambda half, full: half.sum(),
    "sum of integers": lambda half, full: half.long().sum(),
    "pow": lambda half, full: half**2,
    "exp of float64": lambda half, full: full.double().exp(),
    "mv": lambda half, full: torch.mv(half, row(full)),
    "addr": lambda half, full: torch.addr(full, row(full), row(full)),
    "einsum": lambda half, full: torch.einsum("ij,jk->ik", half, full),
    "einsum without a sum": lambda half, full: torch.einsum("ij,ij->ij", full, full),
    "multi_dot": lambda half, full: torch.linalg.multi_dot([full, half, full]),
    "rnn cell": lambda half, full: torch.rnn_tanh_cell(
        half, full, full, full, row(full), row(full)
    ),
    "dot": lambda half, full: torch.dot(row(half), row(full)),
    "dot of halves": lambda half, full: torch.dot(row(half), row(half)),
    "tensordot": lambda half, full: torch.tensordot(half, full, dims=1),
    "scatter_add": lambda half, full: full.scatter_add(0, full.long(), half),
    "index_put": lambda half, full: full.index_put((row(full).long(),), half),
}


def dtypes(device):
    half, full = (torch.ones(3, 3, dtype=d, device=device) for d in (torch.float16, torch.float32))
    torch.set_autocast_dtype(device, torch.float16)
    torch.set_autocast_enabled(device, True)
    found = {}
    for name, call in CALLS.items():
        try:
            found[name] = str(call(half, full).dtype)
        except RuntimeError:
            found[name] = "raises"
    torch.set_autocast_enabled(device, False)
    return found


def listed(policy):
    header = Path(torch.__file__).with_name("include") / "ATen/autocast_mode.h"
    text = header.read_text().replace("\\\n", " ")
    return re.findall(r"\b_\((\w+)", re.search(rf"#define AT_FORALL_{policy}\(_\)(.*)", text)[1])


casts = runpy.run_path(sys.argv[1])
with FakeTensorMode():
    answers = {"cuda": dtypes("cuda")}
answers["cpu"] = dtypes("cpu")
on_cpu = torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCPU")
shared = {name.removeprefix("aten::") for name in on_cpu}
shared |= {"conv_transpose2d", "conv_transpose3d"}  # Their only overload has a name.
for ours, policy in (("LOWERED", "LOWER_PRECISION_FP"), ("PROMOTED", "PROMOTE")):
    answers[f"not {ours}"] = sorted(set(listed(policy)) - shared - casts[ours])
as_cuda = True
library = casts["install"](torch, lambda: as_cuda)
answers["redirected"] = dtypes("cpu")
as_cuda = False
answers["cpu beside the redirect"] = dtypes("cpu")
print(json.dumps(answers))
