"""`getattr`, `isinstance`, `import_module` and the like, with which code asks about itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from precision_lint.analysis import attributes, containers, imports
from precision_lint.analysis.constants import combine
from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import (
    Api,
    Args,
    Class,
    Instance,
    Mapping,
    ProjectModule,
    Seq,
    present_or,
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
    unknown,
)

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run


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


def has_attribute(run: Run, args: Args, site: Site) -> Value | None:
    if len(args.positional) != 2:
        return None
    return combine(args.positional, lambda item, name: _has(run, item, name, site))


def get_attribute(run: Run, args: Args, site: Site) -> Value | None:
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


def set_attribute(run: Run, args: Args, site: Site) -> Value | None:
    name = args.positional[1].literal() if len(args.positional) == 3 else None
    if isinstance(name, str):
        attributes.store(run, args.positional[0], name, args.positional[2], site)
    elif args.positional:
        for target in args.positional[0].of(Instance):
            _forget_constants(run, target)
    return NONE


def owner_of_updated_dict(callee: object) -> Instance | None:
    """The object `x`, if the callee is `x.__dict__.update`."""
    table = callee.parent if isinstance(callee, Unknown) and callee.label == "update" else None
    owner = table.parent if table is not None and table.label == "__dict__" else None
    return owner if isinstance(owner, Instance) else None


def update_attributes(run: Run, owner: Instance, args: Args, site: Site) -> Value:
    given = Args()
    containers.unpack_keywords(given, containers.dictionary(run, args))
    for name, value in given.keywords.items():
        kept = owner.cells.get(name) or run.derived(owner, name)
        attributes.store(run, one(owner), name, present_or(value, kept), site)
    if given.more:
        _forget_constants(run, owner)
    return NONE


def _forget_constants(run: Run, target: Instance) -> None:
    """Any attribute may have been set."""
    for key, old in list(target.cells.items()):
        if old.only(Const):
            run.state.write(target.cells, key, either([old, unknown()]))


def is_instance(run: Run, args: Args, site: Site) -> Value | None:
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


def import_module(run: Run, args: Args, site: Site) -> Value:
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
