"""Dtypes through regions, modules and casts, as the faults that depend on them show."""

import pytest
from fixture_support import lint_files
from pytorch.torch_support import IMPORTS, assert_marked, fixed, lint

from precision_lint.frameworks.torch import results
from precision_lint.tensors.dtypes import InForce
from precision_lint.tensors.tensor import Tensor

PROGRAMS = {
    "each device has its own operations in float32": """
        layer = nn.Linear(2, 2)
        with torch.autocast("cuda"):
            a = layer(x).softmax(-1) + 1e-9
            b = layer(x).pow(2).mean(-1).rsqrt()
        with torch.autocast("cpu", dtype=torch.float16):
            c = layer(x).softmax(-1) + 1e-9  # PRC203
    """,
    "a sum of masks may be clamped under any name": """
        low = torch.finfo(torch.float16).min
        a = torch.clamp(rows.half() * low + columns.half() * low, min=low)
        b = (rows.half() * low + columns.half() * low).clamp_min(low)
        c = torch.clip(rows.half() * low + columns.half() * low, min=low)
        d = torch.relu(rows.half() * low + columns.half() * low)  # PRC214
    """,
    "nested regions": """
        layer = nn.Linear(2, 2)
        with torch.autocast("cpu", dtype=torch.float16):
            with torch.autocast("cpu", enabled=False):
                a = layer(torch.ones(2)) + 1e-9
            with torch.autocast("cuda", enabled=False):
                b = layer(torch.ones(2)) + 1e-9  # PRC203
            with torch.autocast("cpu"):
                c = layer(x) + 1e-9  # PRC203
            with torch.autocast("cpu", dtype=torch.bfloat16):
                d = layer(x) + 1e-9
    """,
    "a cast does not protect a product, and promotion protects a sum": """
        with torch.autocast("cuda"):
            a = (q.float() @ k.float()).masked_fill(mask, -1e9)  # PRC202
            b = (q @ k + unknown).masked_fill(mask, -1e9)
            c = (q @ k + torch.zeros(2)).masked_fill(mask, -1e9)
            d = (q @ k * torch.tensor(2.0)).masked_fill(mask, -1e9)  # PRC202
            e = (q @ k) * 1e-9
            f = (q @ k).masked_fill(mask, float("-inf"))
    """,
    "a constant that follows the dtype": """
        with torch.autocast("cuda", enabled=flag):
            scores = torch.ones(2, 2) @ torch.ones(2, 2)
            scores.masked_fill(mask, -1e4 if scores.dtype == torch.float16 else -1e9)
            scores.masked_fill(mask, torch.finfo(scores.dtype).min)
            scores.masked_fill(mask, torch.finfo(torch.float32).min)  # PRC202
    """,
    "blocks of unknown number, behind wrappers": """
        class Block(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.layer, self.scale = nn.Linear(width, width), width**-0.5

            def forward(self, x):
                return self.layer(x) * self.scale + 1e-12  # PRC203

        model = torch.compile(nn.Sequential(*[Block(n) for n in widths()]))

        @torch.autocast("cuda")
        def predict(x):
            return nn.DataParallel(model)(x)
    """,
    "writes": """
        with torch.autocast("cuda"):
            half, out, index = x @ y, torch.zeros(4), torch.arange(4)
            out[:2] = half
            out[index[0]] = half
            out += half
            out[index] = half.mean()
            out[index] = half  # PRC210
            out.index_add_(0, index, half)  # PRC210
            half.scatter_(0, index, out)  # PRC210
    """,
    "integers, booleans and floats in each other's place": """
        class Lookup(nn.Module):
            def forward(self, x):
                ids, table = torch.arange(4), torch.ones(4, 4)
                table[ids] + (ids > 1) * ids + F.cross_entropy(table, ids)
                table[ids / 2]  # PRC210
                1 - (ids > 1)  # PRC210
                table @ ids  # PRC210

        with torch.autocast("cuda"):
            Lookup()(x)
    """,
    "a layer after its region": """
        body, head = nn.Linear(2, 2), nn.Linear(2, 2)
        with torch.autocast("cuda"):
            features = body(x)
        head(features.float())
        head(features)  # PRC210
        with library.autocast():
            head(features)
    """,
    "a region that several flags choose": """
        kind = {"a": torch.float32, "b": torch.bfloat16, "c": torch.float16}[name]
        region = torch.autocast(device, dtype=kind) if wanted else contextlib.nullcontext()
        layer = nn.Linear(2, 2)
        with region:
            q, k, v = layer(torch.ones(2)).chunk(3)
            layer(F.softmax(q @ k.T * 0.5, -1) @ v)
    """,
    "a block at a time is in a region": """
        layers = nn.ModuleList([nn.Linear(2, 2) for _ in range(depth)])
        for i, layer in enumerate(layers):
            with torch.autocast("cuda", enabled=i != 0):
                x = layer(x)
    """,
    "positions in a product": """
        def angles(x, rates):
            positions = torch.arange(x.shape[1]).float()
            torch.outer(positions, rates)
            torch.arange(128) * (x @ rates)
            return positions[:, None] @ rates[None]  # PRC207

        with torch.autocast("cuda", dtype=torch.bfloat16):
            angles(inputs, torch.ones(4))
    """,
    "operations that refuse half": """
        with torch.autocast("cuda"):
            torch.linalg.inv(x @ y)  # PRC211
            torch.cdist(x @ y, x @ y)
            (x @ y).cpu().numpy()
        with torch.autocast("cpu"):
            torch.linalg.inv(x @ y)
            F.binary_cross_entropy((x @ y).sigmoid(), y)
    """,
    "a tensor without axes stays one when it is negated": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(2, 2)

            def forward(self, x):
                self.layer(x * -torch.log(torch.full((), 10000.0)))
                self.layer(x * -torch.log(torch.full((2,), 10000.0)))  # PRC210

        Net().half()(torch.ones(2).half())
    """,
    "a buffer is cast with its model, and a weight needs no epsilon": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer, self.table = nn.Linear(2, 2), nn.Buffer(torch.ones(2))
                self.alpha = nn.Parameter(torch.ones(2))

            def forward(self, x):
                self.layer(x + self.table) / (self.alpha + 1e-9)
                return x / (x * self.table + 1e-9)  # PRC203

        Net().half()(torch.ones(2).half())
    """,
    "elements whose dtype depends on their place": """
        with torch.autocast("cuda"):
            state = [x @ y if i < 2 else torch.zeros(2) for i in range(5)]
            state[4] - 1e30
            alike = [x @ y if flag else torch.zeros(2) for i in range(5)]
            alike[4] - 1e30  # PRC202
    """,
    "only a CPU refuses a histogram of integers": """
        class Counts(nn.Module):
            def forward(self, x):
                return torch.histc(torch.arange(4))

        with torch.autocast("cuda"):
            Counts()(x)
    """,
    "a Function whose backward works in any dtype": """
        class Twice(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return 2 * x

            @staticmethod
            def backward(ctx, gradient):
                return 2 * gradient

        with torch.autocast("cuda"):
            Twice.apply(x @ y) + 1e-9  # PRC203
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    assert_marked(PROGRAMS[name])


def test_tensors_of_two_modes_do_not_promote_each_other():
    half, brain = (Tensor(dtype, InForce(f"{dtype} cast")) for dtype in ("float16", "bfloat16"))
    assert results.decide("add", None, (), None, [half, brain]).dtype is None
    assert results.decide("add", None, (), None, [half, Tensor("float32")]).dtype == "float32"


def test_a_model_that_is_loaded_by_name_is_checked_under_its_loader_s_region():
    script = """
        import importlib, sys, torch
        model = importlib.import_module(f"nets.{sys.argv[1]}").build()
        with torch.autocast("cuda"):
            model(x)
    """
    net = "class Net(nn.Module):\n    def forward(self, x):\n        return x @ x + 1e-9\n"
    files = {"nets/__init__": "", "nets/a": f"{IMPORTS}{net}def build():\n    return Net()\n"}
    assert lint(script, **files).codes == {"PRC203"}


@pytest.mark.parametrize(("given", "codes"), [("x.float()", set()), ("x", {"PRC211"})])
def test_a_private_function_is_not_assumed_to_get_what_no_call_gives_it(given, codes):
    source = f"""
def _spectrum(x):
    return torch.fft.fft2(x)

class Hook:
    def run(self, x):
        return _spectrum({given})
"""
    files = {"hooks.py": IMPORTS + source}
    assert lint_files(files, "keras2", assume_policy="bfloat16").codes == codes


def test_a_model_that_no_region_reaches_is_checked_under_an_assumed_policy():
    model = "class Net(nn.Module):\n    def forward(self, x):\n        return x @ x + 1e-9\n"
    files = {"net.py": IMPORTS + model}
    assert lint_files(files, "keras2").codes == set()
    assert lint_files(files, "keras2", assume_policy="mixed_float16").codes == {"PRC203"}
    assert lint_files(files, "keras2", assume_policy="mixed_bfloat16").codes == set()


QUIET_WITHOUT_A_CALLER = {
    "a dtype that the constructor takes": (
        "self.compute_dtype = compute_dtype",
        "return F.linear(x, self.weight.float().to(self.compute_dtype))",
        "return F.linear(x, self.weight.to(torch.float32))",
    ),
    "an epsilon beside what is computed from weights": (
        "pass",
        "beta = self.weight.unsqueeze(0); beta = torch.exp(beta); return x / (beta + 1e-9)",
        "beta = self.weight * x; return x / (beta + 1e-9)",
    ),
}


@pytest.mark.parametrize("name", QUIET_WITHOUT_A_CALLER)
def test_a_layer_without_a_caller_is_not_blamed_for(name):
    stored, sound, faulty = QUIET_WITHOUT_A_CALLER[name]
    layer = f"""{IMPORTS}
class Block(nn.Module):
    def __init__(self, compute_dtype=None):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(2, 2))
        {stored}

    def forward(self, x):
        """
    assert not lint_files({"a.py": layer + sound}, "keras2", assume_policy="float16").codes
    assert lint_files({"a.py": layer + faulty}, "keras2", assume_policy="float16").codes


def test_a_sum_of_masks_is_clamped():
    source = f"""{IMPORTS}
def masked(x, rows, columns):
    x = x.half()
    low = torch.finfo(x.dtype).min
    return x + rows.half() * low + columns.half() * low
"""
    clamped = "(x + rows.half() * low + columns.half() * low).clamp(min=torch.finfo(x.dtype).min)"
    assert f"return {clamped}" in fixed(source)


def test_a_cast_for_a_sequential_model_names_no_weight():
    source = f"""{IMPORTS}
model = nn.Sequential(nn.Linear(2, 2), nn.ReLU()).to(torch.bfloat16)
model(torch.randn(2, 2))
"""
    assert "torch.randn(2, 2).to(next(model.parameters()).dtype)" in fixed(source)
