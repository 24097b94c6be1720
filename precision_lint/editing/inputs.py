"""Checks that a cast which repairs an error changes nothing for the inputs that worked before.

The analysis saw one input on which the code raises. The same line may also get others:

    def spectrum(signal):
        return torch.fft.fft(signal)    # raises for bfloat16, so `signal.float()` repairs it

    spectrum(activations)
    spectrum(complex_samples)           # but this call would lose its imaginary part

So each operand is traced back through assignments, attributes, returns and callers, to where it is
made. Whatever cannot be traced is a doubt.
"""

import ast
from collections.abc import Iterator

from precision_lint.editing.draft import Draft
from precision_lint.editing.safety import MAX_CALLERS, guesses_in, is_not_caught, mentions
from precision_lint.interpreter.facts import Facts
from precision_lint.workspace import flow, syntax, variables
from precision_lint.workspace.modules import Site
from precision_lint.workspace.syntax import FUNCTIONS

_CHOICES = (ast.If, ast.IfExp, ast.Try, ast.Match)
_KEEP_TYPE_AND_DTYPE = {"shape", "size", "device", "ndim", "dim"}
_NO_OPS = ("self", "itertools")
_FIXED_CASTS = ("half", "bfloat16", "float")
_TAKE_THE_DTYPE_OF_DATA = ("from_numpy", "as_tensor", "load")


def only_repairs(draft: Draft, site: Site, *operands: Site | str | None) -> None:
    """Make the fix at `site` unsafe unless these operands are alike whenever it runs.

    A string is a dtype that the fix writes, such as `x.dtype`.
    """
    is_not_caught(draft, site)
    for operand in filter(None, operands):
        if isinstance(operand, str):
            doubts = _doubts_about_name(draft.facts, site, operand.partition(".")[0], set(), 0)
        else:
            doubts = _doubts(draft.facts, operand, set(), 0)
        if doubt := next(doubts, None):
            draft.unsafe(f"it may change the result for another input, since {doubt}")
            return
    if any(isinstance(operand, str) and operand for operand in operands):
        return  # It follows another tensor's dtype, whatever that is.
    if draft.facts.workspace.settings.assume_policy:
        draft.unsafe("it would lower float64 to float32, if a caller out of sight uses that")
    keeps_float64(draft, site)


def keeps_float64(draft: Draft, site: Site) -> None:
    """Make a move to float32 unsafe if a flag could give the same code float64 tensors."""
    path, workspace = site.module.path, draft.facts.workspace
    scripts = [m for m in draft.facts.scripts if path in workspace.imported_from([m.path])]
    for module in dict.fromkeys([site.module, *scripts]):
        if {"double", "float64", "getattr"} & {*module.attributes, *module.strings, *module.names}:
            for place in filter(_selects_float64, map(module.sites.__getitem__, module.parents)):
                draft.unsafe(f"it would lower the float64 of {place} to float32")
                return


def keeps_float16(draft: Draft, site: Site) -> None:
    """The same for float16, where only bfloat16 raises and the result is not cast back."""
    path, workspace = site.module.path, draft.facts.workspace
    scripts = [m.path for m in draft.facts.scripts if path in workspace.imported_from([m.path])]
    if any(workspace.words(each) & {"float16", "half", "fp16"} for each in (path, *scripts)):
        draft.unsafe("the program may also run in float16, and would then get float32 here")


def _selects_float64(site: Site) -> bool:
    """Whether it is a dtype that a model or a policy can be given. NumPy's only makes data."""
    name = syntax.dotted(site.node)
    if syntax.called_name(site.node) == "double":
        return True
    if syntax.called_name(site.node) == "getattr":  # as in `getattr(torch, args.dtype)`
        owner, member = (syntax.argument(site.node, position) for position in (0, 1))
        return syntax.dotted(owner) in (("torch",), ("tf",)) and not syntax.is_literal(member)
    is_named = name[:1] not in (("np",), ("numpy",)) and name[1:] in (("float64",), ("double",))
    if not is_named and getattr(site.node, "value", None) != "float64":
        return False
    call = next((node for node in site.ancestors() if isinstance(node, ast.Call)), None)
    callee = syntax.dotted(call.func) if call else ()
    return syntax.called_name(call) != "astype" and callee[:1] not in (("np",), ("numpy",))


def _doubts(facts: Facts, value: Site, seen: set[Site], depth: int) -> Iterator[str]:
    """Why an expression may have another type or dtype on another path, or for another caller."""
    node = value.node
    if value in seen or (isinstance(node, ast.Attribute) and node.attr in _KEEP_TYPE_AND_DTYPE):
        return
    seen.add(value)
    if guess := guesses_in(facts).get(value):
        yield f"only a name shows that {guess} at {value}"
    elif isinstance(node, ast.Name):
        yield from _doubts_about_name(facts, value, node.id, seen, depth)
    elif isinstance(node, ast.IfExp) and _converts(node):
        yield f"its dtype is chosen at {value}"
    elif _is_an_assortment(value):
        yield f"it is one of several values at {value}"
    elif value.receiver and syntax.called_name(node) in _FIXED_CASTS:
        return
    elif syntax.called_name(node) in _TAKE_THE_DTYPE_OF_DATA:
        yield f"the data at {value} may have any dtype"
    elif sources := _sources(facts, value):
        if len(sources) > 1 and any(_converts(source.node) for source in sources):
            yield f"its dtype is chosen at {sources[0]}"
        for source in sources:
            yield from _doubts(facts, source, seen, depth)
    elif not (isinstance(node, ast.Call) and _calls_a_layer(value.at(node.func))):
        if isinstance(node, ast.Call) and syntax.called_name(node) == "cast" and node.args[1:]:
            parts: list[ast.AST] = [*node.args[1:]]  # What goes into a cast does not matter.
        else:
            parts = list(ast.iter_child_nodes(node))
        for part in parts:
            if isinstance(part, ast.expr | ast.keyword | ast.comprehension):
                yield from _doubts(facts, value.at(part), seen, depth)


def _sources(facts: Facts, value: Site) -> list[Site]:
    """What a function of the project returns, or what is stored in an attribute of `self`."""
    if value.callee and isinstance(function := flow.origin(facts.workspace, value.callee), Site):
        inner = ast.walk(function.node) if isinstance(function.node, ast.FunctionDef) else ()
        exits = (node.value for node in inner if isinstance(node, ast.Return | ast.Yield))
        return [function.at(node) for node in exits if node]
    match value.node:
        case ast.Attribute(ast.Name("self"), name) if not value.call:
            stores = (n for n in value.module.attributes[name] if isinstance(n.ctx, ast.Store))
            stored = (_value_stored_in(value.at(store)) for store in stores)
            return [value.at(node) for node in stored if node]
    return []


def _is_an_assortment(site: Site) -> bool:
    """Whether it lists unlike things, other than as the shape or the parts that an op is given."""
    parts = site.node.values if isinstance(site.node, ast.Dict) else syntax.elements(site.node)
    is_filled_later = isinstance(site.node, ast.Dict | ast.List) or (
        site.callee is not None and site.callee.text.endswith(("dict", "Dict", "list"))
    )
    if is_filled_later and not parts and isinstance(site.parent, ast.Assign | ast.AnnAssign):
        return True
    if len(parts) < 2 or all(map(syntax.is_literal, parts)):
        return False
    inner = [node for part in parts for node in ast.walk(part) if isinstance(node, ast.expr)]
    is_arithmetic = all(isinstance(node, ast.Name | ast.BinOp | ast.Constant) for node in inner)
    if is_arithmetic and len({frozenset(syntax.identifiers(part)) for part in parts}) == 1:
        return False  # as in `(x, x * 2)`
    call = site.at(site.parent).parent if isinstance(site.parent, ast.keyword) else site.parent
    is_an_index = isinstance(call, ast.Subscript) and call.slice is site.node
    is_for_an_op = isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
    return not is_an_index and not (is_for_an_op and syntax.root_name(call) not in _NO_OPS)


def _calls_a_layer(callee: Site) -> bool:
    """A layer's output has the layer's dtype, whatever it is given."""
    if isinstance(callee.node, ast.Call):  # as in `Dense(8)(x)`
        return True
    name = syntax.dotted(callee.node)
    is_method = any(syntax.defined_name(node) in name[1:] for node in _class_body(callee))
    return len(name) == 2 and name[0] == "self" and not is_method


def _class_body(site: Site) -> list[ast.stmt]:
    return next((n.body for n in site.ancestors() if isinstance(n, ast.ClassDef)), [])


def _doubts_about_name(
    facts: Facts, use: Site, name: str, seen: set[Site], depth: int
) -> Iterator[str]:
    variable, around = variables.lookup(use, name), [use.node, *use.ancestors()]
    for target in variable.targets:
        value = _value_stored_in(target)
        is_optional = any(isinstance(n, _CHOICES) and n not in around for n in target.ancestors())
        if value and is_optional and _converts(value):
            yield f"its dtype is chosen at {target}"
        elif value:
            yield from _doubts(facts, use.at(value), seen, depth)
    if variable.is_parameter:
        yield from _doubts_about_callers(facts, use.at(variable.scope), name, seen, depth)


def _value_stored_in(target: Site) -> ast.expr | None:
    pair = target.at(target.parent).parent if isinstance(target.parent, ast.Tuple) else None
    if isinstance(pair, ast.Assign):  # `a, b = x, y`
        names, values = syntax.elements(target.parent), syntax.elements(pair.value)
        if len(names) == len(values) and not any(type(n) is ast.Starred for n in names + values):
            return next(v for name, v in zip(names, values, strict=True) if name is target.node)
    for node in target.ancestors():
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
            return node.value
        if isinstance(node, ast.For | ast.comprehension):
            return node.iter
    return None


def _converts(expression: ast.AST) -> bool:
    words = syntax.words(expression)
    return bool(
        words & {"astype", "cast", "double", "fft", "float", "numpy", "to", "type", "type_as"}
        or any(word.startswith(("complex", "float", "int", "view_as_")) for word in words)
    )


def _doubts_about_callers(
    facts: Facts, function: Site, parameter: str, seen: set[Site], depth: int
) -> Iterator[str]:
    node = function.node
    assert isinstance(node, FUNCTIONS)
    positional = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
    positional = positional[positional[:1] in (["self"], ["cls"]) :]
    name = syntax.defined_name(node)
    converted = positional[: dict(facts.vocabulary.converted_arguments).get(name, 0)]
    if parameter in ("self", "cls", *converted):
        return
    called_as = syntax.defined_name(function.parent) if name == "__init__" else name
    uses = mentions(facts, function, called_as) if name else [function]
    is_packed = parameter in (each and each.arg for each in (node.args.vararg, node.args.kwarg))
    if len(uses) != 1 or depth >= MAX_CALLERS or is_packed:
        yield f"`{name}` may be given any `{parameter}`"
    elif call := uses[0].call:
        position = positional.index(parameter) if parameter in positional else len(call.args)
        if argument := syntax.argument(call, position, parameter):
            yield from _doubts(facts, uses[0].at(argument), seen, depth + 1)
        elif any(type(a) is ast.Starred for a in call.args) or any(
            not k.arg for k in call.keywords
        ):
            yield f"`{name}` may be given any `{parameter}`"
    elif not _is_given_to_framework(facts, uses[0]):
        yield f"`{name or 'lambda'}` may be given any `{parameter}`"


def _is_given_to_framework(facts: Facts, function: Site) -> bool:
    call = next((node for node in function.ancestors() if isinstance(node, ast.Call)), None)
    return syntax.called_name(call) in facts.vocabulary.takes_functions
