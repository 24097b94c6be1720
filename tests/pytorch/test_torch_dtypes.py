"""What is assumed of PyTorch code that has no caller."""

import pytest
from fixture_support import lint_files
from pytorch.torch_support import IMPORTS

from precision_lint.frameworks.torch import results
from precision_lint.tensors.dtypes import PolicyRef
from precision_lint.tensors.tensor import Tensor


def test_tensors_of_two_modes_do_not_promote_each_other():
    half, brain = (Tensor(dtype, PolicyRef(f"{dtype} cast")) for dtype in ("float16", "bfloat16"))
    assert results.decide("add", None, (), None, [half, brain]).dtype is None
    assert results.decide("add", None, (), None, [half, Tensor("float32")]).dtype == "float32"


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
