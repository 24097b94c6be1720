"""Calls of built-ins, and of the libraries through which settings travel."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from precision_lint.analysis import (
    containers,
    flags,
    guards,
    reflection,
    versions,
)
from precision_lint.analysis.constants import combine, compute, fold
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import (
    Api,
    Args,
    Instance,
    Method,
    Options,
    Partial,
    Seq,
    sequence,
)
from precision_lint.analysis.values import (
    NONE,
    Const,
    Value,
    one,
    starting_with,
    unknown,
)

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

Handler = Callable[["Run", Args, Site], "Value | None"]

_PURE: dict[str, Callable[..., Any]] = {
    **{f"builtins.{f.__name__}": f for f in (int, float, str, abs, min, max, len)},
    **{f"{module}.{f.__name__}": f for module in ("math", "numpy") for f in (math.sqrt, math.log)},
}
_STRING_METHODS = frozenset(
    {"split", "rsplit", "partition", "startswith", "endswith", "lower", "upper", "strip"}
    | {"lstrip", "rstrip", "replace", "isdigit", "join", "removeprefix"}
)


def function(run: Run, api: Api, args: Args, site: Site) -> Value | None:
    name = api.name
    if name in _HANDLERS:
        return _HANDLERS[name](run, args, site)
    if name in _PURE and args.positional:

        def apply(*items: object) -> Value:
            growing = name == "builtins.len" and isinstance(items[0], Seq)
            known = None if growing else compute(run, _PURE[name], items)
            return known or run.keras.number(items[0]) or run.derived(items[0], (name, items[1:]))

        return combine(args.positional, apply)
    if name.startswith("absl.flags.DEFINE_"):
        return flags.define(run, name, args)
    if name.rpartition(".")[2] in versions.PARSERS and "ersion" in name:
        return fold(run, versions.Version, args.positional[:1])
    return None


def method(run: Run, callee: Method, args: Args) -> Value | None:
    receiver, name = callee
    if isinstance(receiver, Const) and isinstance(receiver.value, str):
        if name == "format" and ":" not in receiver.value and "." not in _fields(receiver.value):
            text = fold(run, str.format, [one(receiver), *args.positional])
            return text if text.has(Const) else starting_with(receiver.value.partition("{")[0])
        if name in _STRING_METHODS:
            return fold(run, getattr(str, name), [one(receiver), *args.positional])
    return flags.parser_method(run, receiver, name, args) if isinstance(receiver, Options) else None


def _fields(template: str) -> str:
    return "".join(part.partition("}")[0] for part in template.split("{")[1:])


def _copy(kind: type) -> Handler:
    def copy(run: Run, args: Args, site: Site) -> Value:
        if not args.positional:
            return sequence(run, [], kind)
        return containers.concatenate(run, sequence(run, [], kind), args.positional[0])

    return copy


def _reordered(run: Run, args: Args, site: Site) -> Value:
    last = args.positional[-1] if args.positional else unknown()
    return sequence(run, [containers.element_of(run, last)], exact=False)


def _zip(run: Run, args: Args, site: Site) -> Value:
    if args.more:
        return run.keras.out_of_sight(None, args, site)
    known = [containers.exact_elements(run, value) for value in args.positional]
    if all(known):
        rows = zip(*(column or () for column in known), strict=False)
        return sequence(run, [sequence(run, row, tuple) for row in rows])
    row = [containers.element_of(run, value) for value in args.positional]
    return sequence(run, [sequence(run, row, tuple)], exact=False)


def _enumerate(run: Run, args: Args, site: Site) -> Value:
    row = sequence(run, [unknown(), containers.element_of(run, args.first())], tuple)
    return sequence(run, [row], exact=False)


def _map(run: Run, args: Args, site: Site) -> Value | None:
    if len(args.positional) != 2:
        return None
    function, iterable = args.positional
    known = containers.exact_elements(run, iterable)
    elements = known if known and len(known) <= 4 else [containers.element_of(run, iterable)]
    results = [run.call(function, Args([element]), site) for element in elements]
    return sequence(run, results, exact=elements is known)


def _namespace(run: Run, args: Args, site: Site) -> Value:
    made = Instance(run.state.cells())
    made.cells.update(args.keywords.items())
    return one(made)


def _method_type(run: Run, args: Args, site: Site) -> Value | None:
    if len(args.positional) != 2:
        return None
    return one(Partial(args.positional[0], Args(args.positional[1:]), site))


def _field(run: Run, args: Args, site: Site) -> Value:
    factory = args.get(None, "default_factory")
    return run.call(factory, Args(), site) if factory else args.get(None, "default") or unknown()


def _installed_version(run: Run, args: Args, site: Site) -> Value | None:
    package = args.first().literal()
    return run.keras.constant(Api(f"{str(package).partition('-')[0]}.__version__"), site)


def _partial(run: Run, args: Args, site: Site) -> Value:
    for api in args.first().of(Api):
        if api.origin is not None:
            run.facts.escaped.add(api.origin)
    return one(Partial(args.first(), Args(args.positional[1:], args.keywords, args.more), site))


_HANDLERS: dict[str, Handler] = {
    "builtins.hasattr": reflection.has_attribute,
    "builtins.getattr": reflection.get_attribute,
    "builtins.setattr": reflection.set_attribute,
    "builtins.isinstance": reflection.is_instance,
    "builtins.issubclass": lambda run, args, site: unknown(),
    "builtins.print": lambda run, args, site: NONE,
    "builtins.bool": lambda run, args, site: args.first().map(lambda i: guards.truth(run, i)),
    "builtins.dict": lambda run, args, site: containers.dictionary(run, args),
    "builtins.list": _copy(list),
    "builtins.tuple": _copy(tuple),
    "builtins.iter": _copy(list),
    "builtins.next": lambda run, args, site: containers.element_of(run, args.first()),
    "builtins.sorted": _reordered,
    "builtins.reversed": _reordered,
    "builtins.filter": _reordered,
    "builtins.zip": _zip,
    "builtins.enumerate": _enumerate,
    "builtins.map": _map,
    "collections.OrderedDict": lambda run, args, site: containers.dictionary(run, args),
    "copy.copy": lambda run, args, site: args.first(),
    "copy.deepcopy": lambda run, args, site: args.first(),
    "typing.cast": lambda run, args, site: args.get(1),
    "functools.partial": _partial,
    "dataclasses.field": _field,
    "types.SimpleNamespace": _namespace,
    "types.MethodType": _method_type,
    "argparse.Namespace": _namespace,
    "tf.train.Checkpoint": _namespace,
    "argparse.ArgumentParser": lambda run, args, site: one(Options(run.state.cells())),
    "importlib.import_module": reflection.import_module,
    "importlib.metadata.version": _installed_version,
    "tf.nest.map_structure": _map,
}
