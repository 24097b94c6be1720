"""Built-ins and the libraries that carry settings: argparse, absl, dataclasses, importlib."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from precision_lint.analysis import attributes, containers, guards, imports, versions
from precision_lint.analysis.constants import combine, compute, fold
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import (
    Api,
    Args,
    Class,
    Instance,
    Mapping,
    Method,
    Options,
    Partial,
    ProjectModule,
    Seq,
    sequence,
)
from precision_lint.analysis.values import (
    NONE,
    Const,
    Unknown,
    Value,
    answer_to,
    const,
    either,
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
        choices = args.get(2, "enum_values") if name.endswith("_enum") else None
        return _define(run, run.flags, args.first("name").literal(), choices)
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
    if not isinstance(receiver, Options):
        return None
    if name == "add_argument":
        spellings = [flag for value in args.positional if isinstance(flag := value.literal(), str)]
        spellings.sort(key=lambda flag: not flag.startswith("--"))
        dest = args.get(None, "dest") or const("".join(spellings[:1]).lstrip("-").replace("-", "_"))
        choices = None if "nargs" in args.keywords else args.get(None, "choices")
        return _define(run, receiver, dest.literal(), choices, args.get(None, "default") or NONE)
    if name == "parse_known_args":
        return sequence(run, [one(receiver), unknown()], tuple)
    return one(receiver)


def _fields(template: str) -> str:
    return "".join(part.partition("}")[0] for part in template.split("{")[1:])


def _define(
    run: Run, owner: Instance, name: object, choices: Value | None, default: Value | None = None
) -> Value:
    """A command-line option is one of its choices, or else unknown."""
    holder = Instance(run.state.cells())
    if isinstance(name, str):
        values = list(containers.exact_elements(run, choices) or ()) if choices else []
        if values and default and default.literal() not in [value.literal() for value in values]:
            values.append(default)
        owner.cells[name] = either(values) if values else one(owner.derive(name))
        holder.cells["value"] = owner.cells[name]
    return one(holder)


def _has(run: Run, item: object, name: object, site: Site) -> Value:
    if not isinstance(name, Const) or not isinstance(name.value, str):
        return unknown()
    known = run.keras.has(item, name.value, site)
    if known is not None:
        return known
    if isinstance(item, ProjectModule) and imports.member(run, item, name.value, site):
        return const(True)
    if isinstance(item, Instance) and attributes.own(run, item, name.value, site):
        return const(True)
    return answer_to(run.question(item).derive(("has", name.value)))


def _hasattr(run: Run, args: Args, site: Site) -> Value | None:
    if len(args.positional) != 2:
        return None
    return combine(args.positional, lambda item, name: _has(run, item, name, site))


def _getattr(run: Run, args: Args, site: Site) -> Value | None:
    if len(args.positional) < 2:
        return None
    default = args.get(2)

    def read(item: object, name: object) -> Value:
        if not isinstance(name, Const) or not isinstance(name.value, str):
            return unknown()
        if default is not None:
            has = _has(run, item, name, site).only(Const)
            if has is not None and not has.value:
                plain = default.only(Const)
                return const(plain.value, has.versioned) if plain else default
            if has is None:
                stored = isinstance(item, Unknown) and attributes.own(run, item, name.value, site)
                return stored or run.derived(item, name.value)
        found = run.attribute(one(item), name.value, site)
        for api in found.of(Api):
            imports.note_reference(run, api, site)
        return found

    return combine(args.positional[:2], read)


def _setattr(run: Run, args: Args, site: Site) -> Value | None:
    name = args.positional[1].literal() if len(args.positional) == 3 else None
    if isinstance(name, str):
        attributes.store(run, args.positional[0], name, args.positional[2], site)
    elif args.positional:
        for target in args.positional[0].of(Instance):
            for key, old in list(target.cells.items()):
                if old.only(Const):
                    run.state.write(target.cells, key, either([old, unknown()]))
    return NONE


def _isinstance(run: Run, args: Args, site: Site) -> Value | None:
    if len(args.positional) != 2:
        return None
    subject, classes = args.positional
    wanted = containers.exact_elements(run, classes) or [classes]
    kinds = [kind for value in wanted for kind in value.live]
    run.keras.note_check(subject, kinds, args, site)

    def check(item: object) -> Value:
        answers = [_is_a(run, item, kind) for kind in kinds]
        if True in answers or None not in answers:
            return const(True in answers)
        labels = tuple(kind.name if isinstance(kind, Api) else kind for kind in kinds)
        return answer_to(run.question(item).derive(("is a", labels)))

    return subject.map(check)


def _is_a(run: Run, item: object, kind: object) -> bool | None:
    name = kind.name if isinstance(kind, Api) else ""
    if isinstance(item, Instance) and item.cls is not None and isinstance(kind, Class):
        return kind in item.cls.order
    plain = name.startswith("builtins.") and name != "builtins.object"
    if isinstance(item, Const) and (plain or isinstance(kind, Class)):
        return name in {f"builtins.{base.__name__}" for base in type(item.value).__mro__}
    if isinstance(item, Seq | Mapping) and plain:
        return name == f"builtins.{item.kind.__name__ if isinstance(item, Seq) else 'dict'}"
    return run.keras.is_a(item, name)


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


def _import_module(run: Run, args: Args, site: Site) -> Value:
    def load(name: object) -> Value:
        label = name.label if isinstance(name, Unknown) else None
        if isinstance(label, tuple) and label[0] == "starts with":
            package, _, stem = str(label[1]).rpartition(".")
            names = run.project.resolver.modules_in(site.module.path, package)
            found = [load(Const(f"{package}.{n}")) for n in names if n.startswith(stem)]
            return either(found) if found else unknown()
        if not isinstance(name, Const) or not isinstance(name.value, str):
            return unknown()
        dotted = name.value.lstrip(".")
        level = len(name.value) - len(dotted)
        package_name = (args.get(1, "package") or NONE).literal()
        if level == 1 and isinstance(package_name, str) and package_name != site.module.path.stem:
            dotted, level = f"{package_name}.{dotted}", 0
        module = imports.module_named(run, dotted, level, site)
        imports.note_reference(run, module, site)
        return one(module)

    return args.first("name").map(load)


def _namespace(run: Run, args: Args, site: Site) -> Value:
    made = Instance(run.state.cells())
    made.cells.update(args.keywords.items())
    return one(made)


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
    return one(Partial(args.first(), Args(args.positional[1:], args.keywords, args.more)))


_HANDLERS: dict[str, Handler] = {
    "builtins.hasattr": _hasattr,
    "builtins.getattr": _getattr,
    "builtins.setattr": _setattr,
    "builtins.isinstance": _isinstance,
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
    "argparse.Namespace": _namespace,
    "argparse.ArgumentParser": lambda run, args, site: one(Options(run.state.cells())),
    "importlib.import_module": _import_module,
    "importlib.metadata.version": _installed_version,
    "tf.nest.map_structure": _map,
}
