"""Finds, from text alone, the modes in which a project runs whole models.

    with torch.autocast("cuda"):                 cuda float16 autocast
    model.to(torch.bfloat16)                     bfloat16 cast
    pl.Trainer(precision="bf16-mixed")           cuda bfloat16 autocast
    {"fp16": {"enabled": true}}, for DeepSpeed   float16 cast

A region or a cast inside a module's own `forward` concerns only that module, and is no mode.
"""

import ast
from collections.abc import Callable, Iterable, Iterator

from precision_lint.frameworks.torch import guesses, libraries, symbols
from precision_lint.frameworks.torch.libraries import FLAGS, Precision
from precision_lint.frameworks.torch.objects import cast_name
from precision_lint.tensors.dtypes import PolicyRef
from precision_lint.training.events import autocast_name
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Module, Site

_SPELLINGS = {"float16": {"float16", "half", "fp16"}, "bfloat16": {"bfloat16", "bf16"}}


def in_code(module: Module) -> Iterator[PolicyRef]:
    for node in syntax.walk(module.tree):
        reader = _reader(node) if isinstance(node, ast.Call | ast.Dict) else None
        names = list(reader(module.sites[node])) if reader else []
        if names and _counts(site := module.sites[node]):
            yield from (PolicyRef(name, site, project_wide=True) for name in names)


def in_config(config: object) -> Iterator[tuple[str, str]]:
    """The modes in the data of a config file, each with the key that sets it."""
    settings = config if isinstance(config, dict) else {}
    for flag, precision in FLAGS.items():
        section = settings.get(flag)
        if isinstance(section, dict) and section.get("enabled") is True:
            yield cast_name(precision.dtype), flag
        if settings.get("mixed_precision") == flag and "distributed_type" in settings:
            is_mixed = settings["distributed_type"] != "DEEPSPEED"
            yield name_of(precision._replace(mixed=is_mixed)), "mixed_precision"


def name_of(precision: Precision) -> str:
    dtype = precision.dtype
    return autocast_name("cuda", dtype) if precision.mixed else cast_name(dtype)


def _reader(node: ast.Call | ast.Dict) -> Callable[[Site], Iterable[str]] | None:
    if isinstance(node, ast.Dict):
        return _deepspeed if any(syntax.literal(key) in tuple(FLAGS) for key in node.keys) else None
    name = syntax.called_name(node) or ""
    if name == "partial" and syntax.dotted(syntax.argument(node, 0))[-1:] == ("autocast",):
        return _regions
    if name == "autocast" and syntax.dotted(node.func)[-2:-1] not in ((), ("torch",), ("amp",)):
        return None  # That of a trainer, which has the trainer's dtype.
    return _READERS.get(name)


def _counts(site: Site) -> bool:
    around = [site.node, *site.ancestors()]
    methods = (n for cls in around if isinstance(cls, ast.ClassDef) for n in cls.body)
    in_layer = any(syntax.defined_name(method) == "forward" for method in methods)
    is_trainer = syntax.defined_name(site.scope).endswith("_step")
    if syntax.defined_name(site.scope) in ("half", "bfloat16", "to"):  # It only passes a cast on.
        return False
    return (is_trainer or not in_layer) and not syntax.is_switched_off(site.module.tree, around)


def _dtypes(words: set[str]) -> list[str]:
    return [dtype for dtype, spellings in _SPELLINGS.items() if spellings & words]


def _regions(site: Site) -> list[str]:
    call = site.node_as(ast.Call)
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    if getattr(keywords.get("enabled") or syntax.argument(call, 0), "value", True) is False:
        return []
    words = syntax.words(call)
    device = "cpu" if "cpu" in words and "cuda" not in words else "cuda"
    dtypes = _dtypes(words)
    if not dtypes and "dtype" in keywords:  # It is chosen somewhere in this module.
        is_fixed = "float32" in words
        dtypes = [] if is_fixed else _dtypes(syntax.words(site.module.tree)) or ["float16"]
    elif not dtypes:
        dtypes = [symbols.DEFAULT_DTYPES[device]]
    return [autocast_name(device, dtype) for dtype in dtypes]


def _casts(site: Site) -> list[str]:
    call = site.node_as(ast.Call)
    assert isinstance(call.func, ast.Attribute | ast.Name)
    receiver = getattr(call.func, "value", None)
    while isinstance(receiver, ast.Call) and isinstance(receiver.func, ast.Attribute):
        if receiver.func.attr not in ("cuda", "cpu", "to", "eval", "train"):
            break
        receiver = receiver.func.value
    made = syntax.called_name(receiver) or ""
    name = made or "".join(syntax.dotted(receiver)[-1:])
    if not (guesses.MODEL.fits(name) or (made[:1].isupper() and not made.endswith("Tensor"))):
        return []
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    words = {syntax.called_name(call) or "", *syntax.words(*given)}
    return [cast_name(dtype) for dtype in _dtypes(words)]


def _casts_to(given: ast.expr | None) -> list[str]:
    return [cast_name(dtype) for dtype in _dtypes(syntax.words(given))] if given else []


def _default_dtype(site: Site) -> list[str]:
    return _casts_to(syntax.argument(site.node, 0))


def _sharded(site: Site) -> list[str]:
    return _casts_to(syntax.argument(site.node, 0, "param_dtype"))


def _loaded(site: Site) -> list[str]:
    """That a library's model is loaded in half precision says nothing of the project's own."""
    root = syntax.dotted(site.node_as(ast.Call).func)[:1]
    imports = site.module.binders.get("".join(root), ())
    homes = (site.at(each).statement for each in imports)
    sources = {(getattr(home, "module", None) or root[0]).partition(".")[0] for home in homes}
    if not sources or not sources.isdisjoint(libraries.MODEL_PACKAGES):
        return []
    return _casts_to(syntax.argument(site.node, syntax.BY_KEYWORD, *libraries.LOADER_KEYWORDS))


def _trainer(site: Site) -> list[str]:
    """A value that is not written in the call may be any that the module spells."""
    library = libraries.BY_CLASS[syntax.called_name(site.node) or ""]
    given = syntax.argument(site.node, syntax.BY_KEYWORD, library.keyword)
    if given is None:
        return []
    values = [n.value for n in syntax.walk(given) if isinstance(n, ast.Constant)]
    if not isinstance(given, ast.Constant | ast.IfExp):
        values += site.module.strings
    return [name_of(each) for value, each in library.values.items() if value in values]


def _training_arguments(site: Site) -> list[str]:
    given = {flag: syntax.argument(site.node, syntax.BY_KEYWORD, flag) for flag in FLAGS}
    return [name_of(FLAGS[flag]) for flag, on in given.items() if on and syntax.literal(on) != 0]


def _deepspeed(site: Site) -> list[str]:
    node = site.node_as(ast.Dict)
    return [
        cast_name(FLAGS[flag].dtype)
        for key, section in zip(node.keys, node.values, strict=True)
        if isinstance(flag := syntax.literal(key), str) and flag in FLAGS
        if isinstance(section, ast.Dict)
        for name, value in zip(section.keys, section.values, strict=True)
        if syntax.literal(name) == "enabled" and syntax.literal(value) not in (False, "auto")
    ]


_READERS: dict[str, Callable[[Site], Iterable[str]]] = {
    "autocast": _regions,
    **dict.fromkeys(("half", "bfloat16", "to"), _casts),
    "set_default_dtype": _default_dtype,
    "from_pretrained": _loaded,
    **dict.fromkeys(libraries.BY_CLASS, _trainer),
    **dict.fromkeys(libraries.TRAINING_ARGUMENTS, _training_arguments),
    **dict.fromkeys(libraries.SHARDING_POLICIES, _sharded),
}
