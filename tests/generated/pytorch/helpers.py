"""Writes a helper that has trouble with half precision, and its callers."""

from __future__ import annotations

from generated.project import lines, suite
from generated.pytorch.project import Project

# The body of each helper, and the dtypes of `x`, besides float32, for which it does not raise.
_HELPERS = {
    "spectrum": ("return torch.fft.fft(x).abs()", ("float64", "complex64")),
    "determinant": ("return torch.linalg.det(x)", ("float64", "complex64")),
    "inverse": ("return torch.linalg.inv(x @ x.T + 1)", ("float64", "complex64")),
    "singular_values": ("return torch.linalg.svdvals(x)", ("float64", "complex64")),
    "median": ("return torch.quantile(x, 0.5, dim=0)", ("float64",)),
    "to_numpy": ("return x.detach().cpu().numpy()", ("float64", "complex64")),
    "masked_write": (
        lines(
            "out = torch.zeros(4, 4)",
            "keep = torch.tensor([True, False, True, True])",
            "out[keep] = x[keep]",
            "return out",
        ),
        (),
    ),
    "projection": (lines("basis = torch.linspace(-1, 1, 8).view(4, 2)", "return x @ basis"), ()),
    "index_add": (
        lines(
            "totals = torch.zeros(2, 4)",
            "totals.index_add_(0, torch.tensor([0, 1, 0, 1]), x)",
            "return totals",
        ),
        (),
    ),
}
_OTHERS = {
    "none": (),
    "float32": ("float32",),
    "float64": ("float64",),
    "complex": ("complex64",),
    "all": ("float32", "float64", "complex64"),
}


def _caught(statement: str, handler: str) -> str:
    return lines(suite("try:", statement), suite("except (RuntimeError, TypeError):", handler))


def analysis(project: Project) -> str:
    """The statements that call the helper, on what `model` gives and on other tensors."""
    parts = project.parts
    if parts.helper == "none":
        return ""
    body, takes = _HELPERS[parts.helper]
    project.add("utils", suite(f"def {parts.helper}(x):", body))
    project.add("utils", suite("def log(name, value):", "print(name, value.dtype, value.tolist())"))

    def logged(name: str, argument: str) -> str:
        return f'$log("{name}", ${parts.helper}({argument}))'

    if parts.source == "region":
        source = suite("with torch.no_grad(), $autocast():", "features = model(batches[0][0])")
    else:
        source = "features = model(batches[0][0]).detach().to(torch.bfloat16)"
    half, cast = logged("features", "features"), logged("features", "features.float()")
    calls = [
        {
            "casts": cast,
            "retries": _caught(half, cast),
            "skips": _caught(half, 'print("no statistics for", features.dtype)'),
            "not_run": suite('if os.environ.get("DEBUG_FEATURES"):', half),
            "checks": suite("if features.dtype == torch.float32:", half),
        }[parts.half_caller]
    ]
    for dtype in _OTHERS[parts.other_callers]:
        keyword = "" if dtype == "float32" else f", dtype=torch.{dtype}"
        call = logged(dtype, f"torch.randn(4, 4{keyword})")
        works = dtype == "float32" or dtype in takes
        calls.append(call if works else _caught(call, f'print("{dtype} is not supported")'))
    return lines(source, *calls)
