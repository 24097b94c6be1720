"""Calls the public ops, layers and losses with each dtype, and prints what they do as JSON lines.

It runs in an environment with TensorFlow: `probe.py SCOPE [NAME...]`. The scope is `tf`, `keras3`
or, with TF_USE_LEGACY_KERAS=1, `keras2`. `signatures.py` in the package explains the fields.
"""

import functools
import inspect
import json
import os
import re
import signal
import sys

import registry
import tensorflow as tf
from guessing import SHAPES, Floats, Whole, candidates, realised

HALF = ("float16", "bfloat16")
KERAS = ("activations", "losses", "metrics", "layers")
HOMES = {
    "tf": (
        "",
        "math",
        "math.special",
        "nn",
        "linalg",
        "image",
        "signal",
        "random",
        "dtypes",
        "bitwise",
    ),
    "keras2": (*KERAS, "backend"),
    "keras3": (
        *KERAS,
        "ops",
        "ops.nn",
        "ops.numpy",
        "ops.linalg",
        "ops.image",
        "random",
        "backend",
    ),
}
# These reach files or devices, change settings, or take code.
LEFT_OUT = re.compile(
    r"(^|_)(load|save|set|print|assert|Assert|device|scope|session|serialize|deserialize|register"
    r"|enable|disable|experimental|py|numpy|function|get|(?<!ctc_)decode|encode|timestamp|no)"
    r"(_|$)|^TFSM"
)
TAKES_CODE = re.compile(r"f|fn|func|function|body|cond|\w+_fn|\w+_fun|layer|cell|cells|module")
PAIRED = ("x", "y", "x1", "x2", "labels", "logits")
NOT_DATA = re.compile(
    r"name|\w*(axis|axes|dtype|type|seed|shape|dims?|format|size|strides?)|kwargs"
)
# A graph converts other kinds of numbers less readily than an eager call does.
EAGER_ONLY = ("integers", "booleans", "whole", "truths")


class Described(str):
    """A result that is already given as its dtypes."""


def public(scope):
    for home in HOMES[scope]:
        root = "tf" if scope == "tf" else "keras"
        module = functools.reduce(
            getattr, filter(None, home.split(".")), tf if scope == "tf" else tf.keras
        )
        for name, thing in sorted(vars(module).items()):
            wanted = inspect.isfunction(thing) and home != "layers"
            wanted |= inspect.isclass(thing) and home in ("layers", "losses")
            if wanted and name[0] != "_" and not LEFT_OUT.search(name):
                yield ".".join(filter(None, (root, home, name))), thing


def parameters(thing):
    found = list(inspect.signature(thing).parameters.values())
    return [p for p in found if p.kind is not p.VAR_KEYWORD]


def spelt(parameter):
    return "*" * (parameter.kind is parameter.VAR_POSITIONAL) + parameter.name


def caller(function):
    starred = [p.name for p in parameters(function) if p.kind is p.VAR_POSITIONAL]
    leading = [p.name for p in parameters(function)] if starred else []

    def call(given):
        first = [given[name] for name in leading[: leading.index(starred[0])]] if starred else []
        rest = given.get(starred[0], ()) if starred else ()
        return function(*first, *rest, **{k: v for k, v in given.items() if k not in leading})

    return call


def dtypes_of(result):
    """`a` for a tensor, `[a]` for a list of like ones, and `a,b` for a tuple."""
    if isinstance(result, Described):
        return str(result)
    if isinstance(result, tuple | list) and result:
        parts = [dtypes_of(part) for part in result]
        if not all(parts) or any("," in part or "[" in part for part in parts):
            return ""
        return (
            f"[{parts[0]}]" if isinstance(result, list) and len({*parts}) == 1 else ",".join(parts)
        )
    return result.dtype.name if isinstance(result, tf.Tensor | tf.RaggedTensor) else ""


def attempt(call, given):
    try:
        return dtypes_of(call(given))
    except Exception as error:
        return error


def works(outcome):
    return isinstance(outcome, str)


def refusal(error, dtype):
    """TensorFlow lists the kernels that it has when the CPU lacks one."""
    if isinstance(error, registry.NoKernel):
        return error.args[0]
    wanted = "DT_HALF" if dtype == "float16" else "DT_BFLOAT16"
    kernels = re.findall(r"device='GPU'(?:; ([^\n]*))?", str(error))
    return "cpu" if any(wanted in kernel for kernel in kernels) else "anywhere"


def example(function):
    """Arguments with which a function runs in float32, with as many tensors as may be."""
    names = [spelt(p) for p in parameters(function) if p.default is p.empty]
    call = caller(function)
    if any(map(TAKES_CODE.fullmatch, names)):
        return None
    pairs = [p.name for p in parameters(function) if p.name in PAIRED]
    for wanted in ([*dict.fromkeys(names + pairs)], names):
        for given in candidates(wanted):
            outcome = attempt(call, realised(given))
            if works(outcome) and outcome:
                return given
    return None


def extras(function, call, given):
    """The optional parameters that take a float tensor too, each with one that it takes."""
    shapes = [v.shape for v in given.values() if isinstance(v, Floats)]
    for p in parameters(function):
        numeric = p.default is None or type(p.default) in (int, float)
        if numeric and p.name not in given and not NOT_DATA.fullmatch(p.name):
            for shape in ((), *(s[-1:] for s in shapes[:1]), *shapes[:1]):
                if works(attempt(call, realised({**given, p.name: Floats(shape)}))):
                    yield p.name, Floats(shape)
                    break


def role(call, given, name, half):
    """What a float32 argument does among others in half precision."""
    alone = attempt(call, realised(given, half, {name: "float32"}))
    if not works(alone):
        return "agree"
    if alone == attempt(call, realised(given, half)):
        return None
    reverse = attempt(call, realised(given, "float32", {name: half}))
    return "promote" if reverse == alone or given[name].count else "lead"


def function_entry(function):
    entry = {"params": " ".join(map(spelt, parameters(function)))}
    given = example(function)
    return entry if given is None else observed(function, caller(function), given, entry)


def registry_entry(function):
    """What a function refuses, by the ops that it puts in a graph. Nothing else is recorded."""
    entry = {"params": " ".join(map(spelt, parameters(function)))}
    names = [spelt(p) for p in parameters(function) if p.default is p.empty]
    if any(TAKES_CODE.fullmatch(name) or name[0] == "*" for name in names):
        return entry
    traced = registry.in_graph(caller(function))

    def call(given):
        result = traced(given)
        parts = result if isinstance(result, tuple) else (result,)
        return Described(",".join(dtypes_of(part) if tf.is_tensor(part) else "" for part in parts))

    tried = registry.candidates(names)
    given = next((each for each in tried if works(attempt(call, realised(each)))), None)
    found = {} if given is None else observed(function, call, given, entry.copy())
    if not found.keys() & {"no_float16", "no_bfloat16", "full"}:
        return entry
    found["result"] = ",".join(part or "unknown" for part in found["result"].split(","))
    return {field: value for field, value in found.items() if field not in EAGER_ONLY}


def observed(function, call, given, entry):
    floats = [name for name, value in given.items() if isinstance(value, Floats)]
    entry["result"] = full = attempt(call, realised(given))
    usable = None
    for half in HALF if floats else ():
        outcome = attempt(call, realised(given, half))
        first_only = attempt(call, realised(given, "float32", {floats[0]: half}))
        if not works(outcome) and not works(first_only):
            entry[f"no_{half}"] = refusal(outcome, half)
        elif usable is None:
            usable = half if works(outcome) else ""
            entry["result"] = (outcome if usable else first_only).replace(half, "same")
    if floats and usable is None:
        entry["result"] = full.replace("float32", "same")
    roles = dict.fromkeys(
        floats[: None if usable is None else 1], "agree" if usable is None else "lead"
    )
    if usable and (floats[1:] or given[floats[0]].count):
        roles = {name: role(call, given, name, usable) for name in floats}
    for name, value in extras(function, call, given) if usable != "" else ():
        if floats and usable and works(attempt(call, realised({**given, name: value}, usable))):
            roles[name] = role(call, {**given, name: value}, name, usable)
            if roles[name] in ("agree", "promote") and roles.get(floats[0]) == "lead":
                roles[floats[0]] = roles[name]
        elif not floats and attempt(call, realised({**given, name: value}, HALF[0])) == HALF[0]:
            roles[name], entry["result"] = "lead", full.replace("float32", "same")
    for name in floats[1:] if usable == "" else ():
        if not works(attempt(call, realised(given, "float32", {name: HALF[0]}))):
            roles[name] = "full"
    for kind in ("agree", "promote", "lead", "full"):
        if names := [name for name, found in roles.items() if found == kind]:
            entry[kind] = " ".join(names)
    for field, dtype in (("integers", "int32"), ("booleans", "bool")) if floats else ():
        outcome = attempt(call, realised(given, dtype))
        if outcome != entry["result"].replace("same", dtype):
            entry[field] = outcome if works(outcome) else "refused"
    entry |= not_floats(call, given)
    return entry | (with_dtype(function, call, given) if "dtype" in entry["params"].split() else {})


def not_floats(call, given):
    """The arguments that must be `whole` numbers, or `truths`."""
    found = {}
    for name, value in given.items():
        if isinstance(value, Whole):
            other = tf.cast(value.made(None), "float32")
            if not works(attempt(call, realised(given) | {name: other})):
                found.setdefault("truths" if value.dtype == "bool" else "whole", []).append(name)
    return {field: " ".join(names) for field, names in found.items()}


def held(layer):
    """The attributes of a built layer that are layers, and those that are weights."""
    attributes = {name.lstrip("_"): None for name in vars(layer)} | vars(layer)
    parts, weights = [], []
    for name in sorted(attributes):
        value = getattr(layer, name, None)
        if isinstance(value, tf.keras.layers.Layer):
            parts.append(f"{name}:{type(value).__name__}")
        elif any(value is weight for weight in getattr(layer, "trainable_weights", ())):
            weights.append(name)
    return {
        key: " ".join(names) for key, names in (("parts", parts), ("weights", weights)) if names
    }


def with_dtype(function, call, given):
    """Which halves a function can be asked for, and which arguments must then be in them."""
    entry = {}
    for half in HALF if not any(isinstance(v, Floats) for v in given.values()) else ():
        outcome = attempt(call, {**realised(given), "dtype": half})
        entry |= {} if works(outcome) else {f"no_{half}": refusal(outcome, half)}
    asked, typed = {**given, "dtype": HALF[0]}, []
    for name, value in [*given.items(), *extras(function, call, given)]:
        if isinstance(value, Floats):
            ours = {**asked, name: value}
            alike, apart = (realised(ours, HALF[0], {name: d}) for d in (HALF[0], "float32"))
            typed += [name] * (works(attempt(call, alike)) and not works(attempt(call, apart)))
    return entry | ({"typed": " ".join(typed)} if typed else {})


def called(cls, tensors, made, given):
    made.append(cls(**given))
    return made[0](*tensors)


def class_entry(name, cls):
    """What a layer or loss gives under `mixed_float16`."""
    entry = {"params": " ".join(p.name for p in parameters(cls))}
    names = [
        p.name for p in parameters(cls) if p.default is p.empty and p.kind is not p.VAR_POSITIONAL
    ]
    if any(map(TAKES_CODE.fullmatch, names)):
        return entry
    tf.keras.mixed_precision.set_global_policy("mixed_float16")
    plain = {"filters": 2, "kernel_size": 1, "rate": 0.5, "activation": "relu", "axes": 1}
    inputs = [Floats(shape, count) for count in (0, 2) for shape in SHAPES[:5]] + [Whole([[0, 1]])]
    for guess in [dict.fromkeys(names, value) for value in (2, 0.5, (2, 2))[: 3 if names else 1]]:
        given = {k: plain.get(k, v) for k, v in guess.items()}
        for data in inputs:
            for twice in (False, True):
                tensors = [data.made("float16")] * (1 + twice)
                made = []
                outcome = attempt(functools.partial(called, cls, tensors, made), given)
                if works(outcome) and outcome:
                    return entry | {"result": outcome.replace("float16", "same")} | held(made[0])
    return entry


def isolated(work):
    """Some ops abort the process on odd arguments, or never end."""
    read, write = os.pipe()
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        try:
            os.write(write, json.dumps(work()).encode())
        finally:
            os._exit(0)
    os.close(write)
    with os.fdopen(read) as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    return json.loads(text) if text else None


def entry_of(name, thing):
    if inspect.isclass(thing):
        return isolated(functools.partial(class_entry, name, thing))
    entry = isolated(functools.partial(function_entry, thing))
    if entry and "result" in entry:
        return entry
    found = isolated(functools.partial(registry_entry, thing))
    return found if found and "result" in found else entry


if __name__ == "__main__":
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    known = {}
    for name, thing in public(sys.argv[1]):
        if name in sys.argv[2:] or not sys.argv[2:]:
            if thing not in known:
                known[thing] = entry_of(name, thing)
            if known[thing]:
                print(json.dumps([name, known[thing]]), flush=True)
