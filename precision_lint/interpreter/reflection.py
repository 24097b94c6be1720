"""`getattr`, `isinstance`, `import_module` and the like, with which code asks about itself."""

from precision_lint.interpreter import attributes, containers, scopes
from precision_lint.interpreter.constants import combine
from precision_lint.interpreter.import_effects import Effect
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import (
    Api,
    Args,
    Class,
    Frame,
    Function,
    Instance,
    Mapping,
    Namespace,
    Partial,
    ProjectModule,
    Seq,
    present_or,
)
from precision_lint.interpreter.reasons import Reason, Why
from precision_lint.interpreter.registries import MAX_CHOICES
from precision_lint.interpreter.values import (
    NONE,
    Const,
    Number,
    Prefixed,
    Unknown,
    Value,
    answer_to,
    const,
    either,
    one,
    unknown,
)
from precision_lint.workspace.modules import Site

ANYTHING_BY_NAME = Reason(Why.BY_NAME)
_CALLABLES = {"functools.partial": Partial, "types.FunctionType": Function}


def _has(vm: Machine, item: object, name: object, site: Site) -> Value:
    if not isinstance(name, Const) or not isinstance(name.value, str):
        return unknown()
    known = vm.framework.has(item, name.value, site)
    if known is not None:
        return known
    if isinstance(item, ProjectModule) and vm.defined_in(item, name.value, site):
        return const(True)
    if isinstance(item, Instance) and attributes.own(vm, item, name.value, site):
        return const(True)
    return answer_to(vm.question(item).derive(("has", name.value)))


def has_attribute(vm: Machine, args: Args, site: Site) -> Value | None:
    if len(args.positional) != 2:
        return None
    return combine(args.positional, lambda item, name: _has(vm, item, name, site))


def get_attribute(vm: Machine, args: Args, site: Site) -> Value | None:
    if len(args.positional) < 2:
        return None
    default = args.get(2)

    def read(item: object, name: object) -> Value:
        if default is not None and isinstance(name, Const):
            has = _has(vm, item, name, site).only(Const)
            if has is not None and not has.value:
                plain = default.only(Const)
                return const(plain.value, has.versioned) if plain else default
            if has is None:
                stored = isinstance(item, Unknown) and attributes.own(
                    vm, item, str(name.value), site
                )
                return stored or vm.derived(item, name.value)
        return vm.member(item, name, site)

    return combine(args.positional[:2], read)


def set_attribute(vm: Machine, args: Args, site: Site) -> Value | None:
    if len(args.positional) != 3:
        return None
    attributes.store_named(vm, args.positional[0], args.positional[1], args.positional[2], site)
    return NONE


def namespace_method(vm: Machine, table: Namespace, name: str, args: Args, site: Site) -> Value:
    owner, reason = one(table.owner), Reason(Why.REFLECTION, site, "__dict__")
    if name == "get":
        return containers.item(vm, one(table), args.first())
    if name != "update":
        vm.escape([owner], reason, site)
        return unknown(reason)
    given = Args()
    containers.unpack_keywords(given, containers.dictionary(vm, args))
    for key, value in given.keywords.items():
        kept = present_or(value, lambda key=key: vm.attribute(owner, key, site))  # type: ignore[misc]
        attributes.store(vm, owner, key, kept, site)
    if given.more:
        attributes.store_named(vm, owner, unknown(), unknown(), site)
    return NONE


def scope_table(vm: Machine, name: str, frame: Frame, site: Site) -> Value:
    """`locals()` or `globals()`, through which any variable may be read."""
    while name == "globals" and frame.parent is not None:
        frame = frame.parent
    if frame.private:
        vm.needs_context()
    variables = {k: v for k, v in frame.cells.items() if isinstance(k, str) and k != scopes.STARS}
    things = [value for value in variables.values() if not value.has(Api)]
    vm.escape(things, Reason(Why.REFLECTION, site, f"{name}()"), site)
    if frame.parent is None:
        return one(Namespace(ProjectModule(frame.module.path), site))
    return containers.dictionary(vm, Args((), variables))


def is_instance(vm: Machine, args: Args, site: Site) -> Value | None:
    if len(args.positional) != 2:
        return None
    subject, classes = args.positional
    wanted = containers.exact_elements(vm, classes) or [classes]
    kinds = [kind for value in wanted for kind in value.live]
    vm.framework.is_a(subject, kinds, site)

    def check(item: object) -> Value:
        answers = [_is_a(vm, item, kind) for kind in kinds]
        if True in answers or None not in answers:
            return const(True in answers)
        labels = tuple(kind.name if isinstance(kind, Api) else kind for kind in kinds)
        return answer_to(vm.question(item).derive(("is a", labels)))

    return subject.map(check)


def _is_a(vm: Machine, item: object, kind: object) -> bool | None:
    name = kind.name if isinstance(kind, Api) else ""
    if isinstance(item, Instance) and item.cls is not None and isinstance(kind, Class):
        return kind.site in [cls.site for cls in item.cls.lineage]
    plain = name.startswith("builtins.") and name != "builtins.object"
    if isinstance(item, Const) and (plain or isinstance(kind, Class)):
        return name in {f"builtins.{base.__name__}" for base in type(item.value).__mro__}
    if isinstance(item, Number) and plain and not item.optional:
        return name == f"builtins.{item.kind.__name__}"
    if isinstance(item, Seq | Mapping) and plain:
        return name == f"builtins.{item.kind.__name__ if isinstance(item, Seq) else 'dict'}"
    if name in _CALLABLES and isinstance(item, Class | Function | Partial | Const):
        return type(item) is _CALLABLES[name]
    if isinstance(item, Function | Partial) and plain:
        return False
    if isinstance(item, Class) and plain:
        return name == "builtins.type"
    return vm.framework.instance_of(item, kind) if isinstance(kind, Api) else None


def type_of(vm: Machine, args: Args, site: Site) -> Value:
    def find(item: object) -> Value:
        cls = item.cls if isinstance(item, Instance) else None
        return one(cls) if cls else vm.attribute(one(item), "__class__", site)

    return args.first().map(find) if len(args.positional) == 1 else unknown()


def import_module(vm: Machine, args: Args, site: Site) -> Value:
    resolver = vm.workspace.resolver

    def load(name: object) -> Value:
        text = name.prefix if isinstance(name, Prefixed) else getattr(name, "value", None)
        if not isinstance(text, str):
            return unknown(ANYTHING_BY_NAME)
        dotted = text.lstrip(".")
        level = len(text) - len(dotted)
        package_name = (args.get(1, "package") or NONE).literal()
        if level == 1 and isinstance(package_name, str) and package_name != site.module.path.stem:
            dotted, level = f"{package_name}.{dotted}", 0
        effect = Effect(resolver, vm.vocabulary, site)
        if not isinstance(name, Prefixed):
            module = effect.locate(dotted, level, site)
            vm.imported(effect.paths)
            scopes.note_reference(vm, module, site)
            return one(module)
        package, _, stem = dotted.rpartition(".")
        home = effect.locate(package, level, site) if package or level else None
        if not isinstance(home, ProjectModule):
            return unknown(None if home else ANYTHING_BY_NAME)
        names = [found for found in resolver.modules_in(home.path) if found.startswith(stem)]
        if not names or len(names) > MAX_CHOICES:
            return unknown(Reason(Why.BY_NAME, None, home.path))
        return either([load(Const(text.removesuffix(stem) + found)) for found in names])

    return args.first("name").map(load)
