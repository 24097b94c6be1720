"""Prints what PyTorch's operations and modules do with each dtype: `probe_torch.py [NAME ...]`.

The arguments come from the samples of PyTorch's own test suite. CUDA's autocast is observed on
fake tensors, which need no GPU.
"""

import inspect
import json
import sys
import warnings
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from operator import attrgetter

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

HALF, FULL = torch.float16, torch.float32
# The dtype of the first float operand, and that of the others.
PATTERNS = {"ff": (FULL, FULL), "hh": (HALF, HALF), "hf": (HALF, FULL), "fh": (FULL, HALF)}
WHOLE = {"ii": (torch.int64, torch.int64), "bb": (torch.bool, torch.bool)}
MIXED = {"fi": (FULL, torch.int64), "fb": (FULL, torch.bool)}
SAMPLES = 40


def is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def floats(value):
    return [leaf for leaf in tree_leaves(value) if is_float(leaf)]


def described(result):
    if isinstance(result, torch.Tensor):
        return str(result.dtype).removeprefix("torch.").replace("float16", "half")
    if isinstance(result, tuple | list) and result:
        return [described(part) for part in result[:4]]
    return None


class Log(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen.append((func, [tensor.dtype for tensor in floats(args)]))
        return func(*args, **kwargs or {})


class Capture(TorchFunctionMode):
    """Some samples are written for a wrapper. This finds what the function itself is given."""

    def __init__(self, name):
        super().__init__()
        self.name, self.call = name, None

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if self.call is None and getattr(func, "__name__", "") == self.name:
            self.call = args, kwargs or {}
        return func(*args, **kwargs or {})


def converted(value, dtypes, device):
    """`dtypes` gives one for each float tensor in turn. The device may be `fake`."""

    def convert(leaf):
        if not isinstance(leaf, torch.Tensor):
            return leaf
        dtype = next(dtypes) if is_float(leaf) else leaf.dtype
        if device == "fake":
            return torch.empty(leaf.shape, dtype=dtype, device="cuda")
        whole = is_float(leaf) and dtype == torch.int64  # and so must not become a divisor of 0
        return (leaf.abs() + 1 if whole else leaf).detach().clone().to(device, dtype)

    return tree_map(convert, value)


def attempt(call, pattern, mode, autocast=True):
    """What comes out, and the kernels that ran."""
    log = Log()
    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        if mode == "cuda":
            stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        run = call(*pattern, "fake" if mode == "cuda" else "cpu")
        if mode == "cpu":
            stack.enter_context(torch.autocast("cpu", dtype=HALF, cache_enabled=False))
        elif mode == "cuda":
            torch.set_autocast_enabled("cuda", autocast)
            stack.callback(torch.set_autocast_enabled, "cuda", False)
            stack.enter_context(log)
        try:
            return described(run()), log.seen
        except Exception as error:
            return "banned" if "unsafe to autocast" in str(error) else "raises", log.seen


def table(call, patterns):
    plain = {key: attempt(call, dtypes, "plain")[0] for key, dtypes in (patterns | WHOLE).items()}
    if plain["ff"] in ("raises", None):
        return None
    row = {"plain": plain}
    for mode in ("cpu", "cuda"):
        found = {}
        for key, dtypes in patterns.items():
            result, kernels = attempt(call, dtypes, mode)
            without, before = attempt(call, dtypes, mode, False) if mode == "cuda" else (0, None)
            # Fake kernels check less than real ones, and cannot look at values.
            if kernels == before and result == without and "complex32" not in str(result):
                continue
            if result != plain[key]:
                found[key] = None if result == "raises" else result
        if found.get("ff", "") is None:  # This build cannot run it at all.
            found = dict.fromkeys(patterns)
        if found:
            row[mode] = found
    return row


def operation(info, table):
    function = next(
        (f for home in (torch, torch.Tensor) if callable(f := _member(home, info.name))), None
    )
    if function is None:
        return None
    calls = []
    for sample in islice(info.sample_inputs("cpu", FULL), SAMPLES):
        given = (sample.input, *sample.args), sample.kwargs
        with suppress(Exception), Capture(function.__name__) as capture:
            info.op(*given[0], **given[1])
            given = capture.call or given
        given = given[0], {k: v for k, v in given[1].items() if k not in ("dtype", "device")}
        typed = any(isinstance(leaf, torch.dtype) for leaf in tree_leaves(given))
        if not typed and all(tensor.numel() for tensor in floats(given)):
            calls.append(given)
    calls.sort(key=_richness, reverse=True)
    for args, kwargs in calls[:3]:

        def prepare(first, rest, device, args=args, kwargs=kwargs):
            made = converted((args, kwargs), iter([first, *[rest] * 99]), device)
            return lambda: function(*made[0], **made[1])

        several = len(floats((args, kwargs))) > 1
        row = table(prepare, dict(islice(PATTERNS.items(), 4 if several else 2)))
        if row is not None:
            if row["plain"]["ii"] == "raises" and torch.int64 in info.supported_dtypes("cuda"):
                row["plain"]["ii"] = None  # Only a CPU refuses integers.
            places = {p for a, k in calls for p, v in (*enumerate(a), *k.items()) if floats(v)}
            row["operands"] = sorted(places, key=str)
            given = [v for a, k in calls for p, v in (*enumerate(a), *k.items()) if p in places]
            tensors = [leaf for leaf in tree_leaves(given) if isinstance(leaf, torch.Tensor)]
            if several and all(map(is_float, tensors)):  # Class numbers, say, have another shape.
                row["plain"] |= {k: attempt(prepare, each, "plain")[0] for k, each in MIXED.items()}
            return row | _traits(info, function, calls, prepare)
    return None


def _member(home, name):
    with suppress(AttributeError):
        return attrgetter(name)(home)


def _richness(call):
    """A tensor without axes takes the dtype of any other, so it shows little."""
    given = floats(call)
    return all(t.dim() for t in given), min(len(given), 3), sum(t.numel() > 3 for t in given[:1])


def _traits(info, function, calls, prepare):
    """`keeps`: it only moves values. `reduces`: without a `dim`, the result has no axes."""
    keeps, reduces = [], False
    for args, kwargs in calls:
        with suppress(Exception):
            result = function(*args, **kwargs)
            if len(given := floats((args, kwargs))) == 1 and given[0].numel() > 3:
                keeps += [bool(torch.isin(part, given[0]).all()) for part in floats(result)]
    with suppress(Exception):
        reduces = function(torch.rand(3, 3)).dim() == 0
    halves = (HALF, torch.bfloat16) if floats(calls[0]) else ()
    no_cpu = [dtype for dtype in halves if attempt(prepare, (dtype, dtype), "plain")[0] == "raises"]
    # Without a GPU, the test suite lists too few dtypes for CUDA, so a CPU must refuse them too.
    no_cuda = [dtype for dtype in no_cpu if dtype not in info.supported_dtypes("cuda")]
    traits = {
        "keeps": bool(keeps) and all(keeps),
        "reduces": reduces,
        "no_cpu": [str(dtype).removeprefix("torch.") for dtype in no_cpu],
        "no_cuda": [str(dtype).removeprefix("torch.") for dtype in no_cuda],
    }
    return {name: value for name, value in traits.items() if value}


def module(cls, makings, table):
    """The first operand stands for all the inputs, if there are weights to be the second."""
    for construct, args, kwargs in makings:
        try:
            made = construct()
            made(*args, **kwargs)
        except Exception:
            continue
        state = dict([*made.named_parameters(), *made.named_buffers()])
        weighted = any(True for _ in made.parameters())

        def prepare(first, rest, device, made=made, given=(args, kwargs), state=state):
            others = first if any(True for _ in made.parameters()) else rest
            inputs = converted(given, iter([first, *[others] * 99]), device)
            own = converted(state, iter([rest] * 999), device)
            return partial(torch.func.functional_call, made, own, *inputs)

        several = weighted or len(floats((args, kwargs))) > 1
        if row := table(prepare, dict(islice(PATTERNS.items(), 4 if several else 2))):
            row["operands"] = [at for at, v in enumerate(args or kwargs.values()) if is_float(v)]
            return row | ({"weighted": True} if weighted else {})
    return None


def _samples(info):
    found = info.module_inputs_func(
        info, device="cpu", dtype=FULL, requires_grad=False, training=True
    )
    for each in found:
        new, call = each.constructor_input, each.forward_input
        if call is not None:
            yield partial(info.module_cls, *new.args, **new.kwargs), call.args, call.kwargs


def _guesses(cls):
    return [
        (partial(cls, *given), (torch.rand(4, 4, 4, 4),) * count, {})
        for given in ((), (2,), (4,))
        for count in (1, 2)
    ]


def probes():
    """Each takes a function like `table`, which makes the observations."""
    found = {}
    for info in op_db:
        if not info.name.startswith(("_", "torch.", "masked.", "jiterator", "sparse.")):
            for name in (info.name, *(alias.name for alias in info.aliases)):
                found.setdefault(name, partial(operation, info))
    for info in module_db:
        found[info.name] = partial(module, info.module_cls, _samples(info))
    for name, cls in vars(torch.nn).items():
        if inspect.isclass(cls) and cls.__module__.startswith("torch.nn.modules"):
            found.setdefault(f"nn.{name}", partial(module, cls, _guesses(cls)))
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for name, probe in sorted(probes().items()):
        if name in sys.argv[1:] or not sys.argv[1:]:
            torch.manual_seed(0)
            with suppress(Exception):
                if row := probe(table):
                    print(json.dumps([name, row]), flush=True)
