"""Calls of built-ins, and of the libraries through which settings travel."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from precision_lint.interpreter import (
    branches,
    containers,
    flags,
    reflection,
    versions,
)
from precision_lint.interpreter.constants import combine, compute, fold
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Class,
    Function,
    Instance,
    Method,
    Options,
    Partial,
    Parts,
    Seq,
)
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.values import (
    NONE,
    Const,
    Number,
    Prefixed,
    Unknown,
    Value,
    const,
    either,
    number_kind,
    one,
    unknown,
)
from precision_lint.workspace.modules import Site

Handler = Callable[[Machine, Args, Site], "Value | None"]

_PURE: dict[str, Callable[..., Any]] = {
    **{f"builtins.{f.__name__}": f for f in (int, float, str, abs, min, max, len)},
    **{f"{module}.{f.__name__}": f for module in ("math", "numpy") for f in (math.sqrt, math.log)},
}
_NUMERIC = frozenset(
    f"math.{name}" for name in ("ceil", "floor", "pow", "exp", "log2", "sin", "cos")
)
_LOADERS = ("builtins.eval", "pydoc.locate", "pkgutil.resolve_name", "hydra.utils.get_class")
_STRING_METHODS = frozenset(
    {"split", "rsplit", "partition", "startswith", "endswith", "lower", "upper", "strip"}
    | {"lstrip", "rstrip", "replace", "isdigit", "join", "removeprefix"}
)


def function(vm: Machine, api: Api, args: Args, site: Site) -> Value | None:
    name = api.name
    if name in _HANDLERS:
        return _HANDLERS[name](vm, args, site)
    if name in _PURE and args.positional:

        def apply(*items: object) -> Value:
            growing = name == "builtins.len" and isinstance(items[0], Seq)
            parts = items[0].parts.only(Parts) if isinstance(items[0], Seq) and growing else None
            if parts and parts.written and parts.values and vm.framework.inside_layer():
                return const(len(parts.values))
            known = (
                None
                if growing
                else compute(vm, _PURE[name], [*map(vm.framework.comparable, items)])
            )
            return (
                known
                or vm.framework.call(api, Args([one(items[0])]), site)
                or _number(vm, name, items)
                or vm.derived(items[0], (name, items[1:]))
            )

        return combine(args.positional, apply)
    if name in _NUMERIC and all(map(number_kind, args.first().items)):
        return one(Number(int if name.endswith(("ceil", "floor")) else float))
    if name.startswith("absl.flags.DEFINE_"):
        return flags.define(vm, name, args)
    if name.rpartition(".")[2] in versions.PARSERS and "ersion" in name:
        return fold(vm, versions.Version, args.positional[:1])
    return None


def _number(vm: Machine, name: str, items: Sequence[object]) -> Value | None:
    """Elsewhere it matters more that two calls give the same than what type that has."""
    kinds, last = set(map(number_kind, items)), name.rpartition(".")[2]
    if None in kinds and not vm.framework.inside_layer():
        return None
    if (
        last in ("int", "float")
        or name.startswith("math.")
        or (last in ("sqrt", "log") and None not in kinds)
    ):
        return one(Number(int if last == "int" else float))
    kind = kinds.pop() if last in ("abs", "min", "max") and len(kinds) == 1 else None
    return one(Number(kind)) if kind else None


def method(vm: Machine, callee: Method, args: Args) -> Value | None:
    receiver, name = vm.framework.comparable(callee.receiver), callee.name
    if isinstance(receiver, Const) and isinstance(receiver.value, str):
        if name == "format" and ":" not in receiver.value and "." not in _fields(receiver.value):
            text = fold(vm, str.format, [one(receiver), *args.positional])
            return text if text.has(Const) else one(Prefixed(receiver.value.partition("{")[0]))
        if name in _STRING_METHODS:
            return fold(vm, getattr(str, name), [one(receiver), *args.positional])
    return flags.parser_method(vm, receiver, name, args) if isinstance(receiver, Options) else None


def _fields(template: str) -> str:
    return "".join(part.partition("}")[0] for part in template.split("{")[1:])


def _copy(kind: type) -> Handler:
    def copy(vm: Machine, args: Args, site: Site) -> Value:
        if not args.positional:
            return vm.sequence([], kind)
        return containers.concatenate(vm, vm.sequence([], kind), args.positional[0])

    return copy


def _reordered(vm: Machine, args: Args, site: Site) -> Value:
    last = args.positional[-1] if args.positional else unknown()
    return vm.sequence([containers.element_of(vm, last)], exact=False)


def _zip(vm: Machine, args: Args, site: Site) -> Value:
    if args.more:
        return vm.framework.unseen(args, unknown())
    known = [containers.exact_elements(vm, value) for value in args.positional]
    if all(known):
        rows = zip(*(column or () for column in known), strict=False)
        return vm.sequence([vm.sequence(row, tuple) for row in rows])
    row = [containers.element_of(vm, value) for value in args.positional]
    return vm.sequence([vm.sequence(row, tuple)], exact=False)


def _enumerate(vm: Machine, args: Args, site: Site) -> Value:
    known = containers.exact_elements(vm, args.first()) if len(args.values()) == 1 else None
    if known:
        return vm.sequence([vm.sequence([const(i), v], tuple) for i, v in enumerate(known)])
    row = vm.sequence([unknown(), containers.element_of(vm, args.first())], tuple)
    return vm.sequence([row], exact=False)


def mapped(vm: Machine, args: Args, site: Site) -> Value | None:
    if len(args.positional) != 2:
        return None
    function, iterable = args.positional
    known = containers.exact_elements(vm, iterable)
    elements = known if known and len(known) <= 4 else [containers.element_of(vm, iterable)]
    results = [vm.call(function, Args([element]), site) for element in elements]
    return vm.sequence(results, exact=elements is known)


def namespace(vm: Machine, args: Args, site: Site) -> Value:
    made = Instance(vm.state.cells())
    made.cells.update(args.keywords.items())
    return one(made)


def _method_type(vm: Machine, args: Args, site: Site) -> Value | None:
    if len(args.positional) != 2:
        return None
    return one(Partial(args.positional[0], Args(args.positional[1:]), site))


def _field(vm: Machine, args: Args, site: Site) -> Value:
    factory = args.get(None, "default_factory")
    return vm.call(factory, Args(), site) if factory else args.get(None, "default") or unknown()


def _replaced(vm: Machine, args: Args, site: Site) -> Value | None:
    old = args.first().only(Instance)
    if type(old) is not Instance or args.more:
        return None
    made = Instance(vm.state.cells(), old.cls)
    made.cells.update([*old.cells.items(), *args.keywords.items()])
    return one(made)


def _installed_version(vm: Machine, args: Args, site: Site) -> Value | None:
    package = args.first().literal()
    return vm.framework.attribute(
        vm.vocabulary.api(str(package).partition("-")[0]), "__version__", site
    )


def _environment(vm: Machine, args: Args, site: Site) -> Value:
    variable = vm.question(vm.vocabulary.api("os.environ")).derive(("item", args.first().literal()))
    return or_default(vm, variable if args.first().only(Const) else Unknown(), args)


def or_default(vm: Machine, found: Unknown, args: Args) -> Value:
    """The result of `get` on an unknown table. Its default counts if it is worth following."""
    default = args.get(1, "default")
    if default is None or not vm.framework.is_relevant(default.only(Const)):
        return one(found)
    return either([default, one(found)], found.derive("is the default"))


def _deep_copy(vm: Machine, args: Args, site: Site) -> Value:
    """Unless the framework must tell the two apart, the original stands for its copy."""
    return vm.framework.call(vm.vocabulary.api("copy.deepcopy"), args, site) or args.first()


def _is_class(vm: Machine, item: object) -> Value:
    known = isinstance(item, Class | Instance | Const | Function)
    return const(isinstance(item, Class)) if known else vm.derived(item, "is a class")


def _partial(vm: Machine, args: Args, site: Site) -> Value:
    if args.first().has(Api):
        vm.escape([args.first()], Reason(Why.OUTSIDE, site, "functools.partial"), site)
    return one(Partial(args.first(), Args(args.positional[1:], args.keywords, args.more), site))


_HANDLERS: dict[str, Handler] = {
    "builtins.hasattr": reflection.has_attribute,
    "builtins.getattr": reflection.get_attribute,
    "builtins.setattr": reflection.set_attribute,
    "builtins.isinstance": reflection.is_instance,
    "inspect.isclass": lambda vm, args, site: args.first().map(lambda item: _is_class(vm, item)),
    "builtins.issubclass": lambda vm, args, site: unknown(),
    "builtins.print": lambda vm, args, site: NONE,
    "builtins.bool": lambda vm, args, site: args.first().map(lambda i: branches.truth(vm, i)),
    "builtins.dict": lambda vm, args, site: containers.dictionary(vm, args),
    "builtins.list": _copy(list),
    "builtins.tuple": _copy(tuple),
    "builtins.iter": _copy(list),
    "builtins.next": lambda vm, args, site: containers.element_of(vm, args.first()),
    "builtins.sorted": _reordered,
    "builtins.reversed": _reordered,
    "builtins.filter": _reordered,
    "builtins.zip": _zip,
    "builtins.enumerate": _enumerate,
    "builtins.map": mapped,
    "collections.OrderedDict": lambda vm, args, site: containers.dictionary(vm, args),
    "copy.copy": lambda vm, args, site: args.first(),
    "copy.deepcopy": _deep_copy,
    "typing.cast": lambda vm, args, site: args.get(1),
    "functools.partial": _partial,
    **dict.fromkeys(("os.getenv", "os.environ.get"), _environment),
    "dataclasses.field": _field,
    "dataclasses.replace": _replaced,
    "types.SimpleNamespace": namespace,
    "types.MethodType": _method_type,
    "argparse.Namespace": namespace,
    "argparse.ArgumentParser": lambda vm, args, site: one(Options(vm.state.cells())),
    "importlib.import_module": reflection.import_module,
    "importlib.metadata.version": _installed_version,
    "builtins.__import__": reflection.import_module,
    "builtins.type": reflection.type_of,
    "builtins.vars": lambda vm, args, site: vm.attribute(args.first(), "__dict__", site),
    "builtins.callable": lambda vm, args, site: (
        const(True) if args.first().only(Function) else unknown()
    ),
    "builtins.range": lambda vm, args, site: vm.sequence([one(Number(int))], range, exact=False),
    "functools.update_wrapper": lambda vm, args, site: args.first(),
    **dict.fromkeys(_LOADERS, lambda vm, args, site: unknown(reflection.ANYTHING_BY_NAME)),
    "hydra.utils.instantiate": lambda vm, args, site: vm.call(
        unknown(reflection.ANYTHING_BY_NAME), Args(), site
    ),
}
