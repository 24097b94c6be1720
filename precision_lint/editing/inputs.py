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


def only_repairs(
    draft: Draft, site: Site, *operands: Site | str | None, strict: bool = False
) -> None:
    """Make the fix at `site` unsafe unless these operands are alike whenever it runs.

    A string is a dtype that the fix writes, such as `x.dtype`. A cast of the operand itself needs
    a `strict` proof, since it would also change an integer, a complex value or a number.
    """
    is_not_caught(draft, site)
    trace = _Trace(draft.facts, strict)
    for operand in filter(None, operands):
        if isinstance(operand, str):
            doubts = trace.of_name(site, operand.partition(".")[0], 0)
        else:
            doubts = trace.of(operand, 0)
        if doubt := next(doubts, None):
            draft.unsafe(f"it may change the result for another input, since {doubt}")
            return
    if any(isinstance(operand, str) and operand for operand in operands):
        return  # It follows another tensor's dtype, whatever that is.
    if draft.facts.workspace.settings.assume_policy:
        draft.unsafe("it would lower float64 to float32, if an outside caller uses that")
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


class _Trace:
    """Yields why an expression may have another type or dtype on another path, or for another
    caller. Without `strict`, a choice counts only if an arm converts something.
    """

    def __init__(self, facts: Facts, strict: bool) -> None:
        self._facts, self._strict = facts, strict
        self._seen: set[Site] = set()

    def of(self, value: Site, depth: int) -> Iterator[str]:
        node, called = value.node, syntax.called_name(value.node)
        if value in self._seen or syntax.attribute_name(node) in _KEEP_TYPE_AND_DTYPE:
            return
        self._seen.add(value)
        if guess := guesses_in(self._facts).get(value):
            yield f"only a name shows that {guess} at {value}"
        elif isinstance(node, ast.Name):
            yield from self.of_name(value, node.id, depth)
        elif isinstance(node, ast.IfExp | ast.BoolOp) and self._may_differ(node):
            yield f"its dtype is chosen at {value}"
        elif _is_an_assortment(value, self._strict):
            yield f"it is one of several values at {value}"
        elif _is_data(value):
            yield f"the data at {value} may have any dtype"
        elif not (value.receiver and called in _FIXED_CASTS) and not self._calls_a_layer(value):
            sources = self._sources(value)
            if len(sources) > 1 and any(self._may_differ(source.node) for source in sources):
                yield f"its dtype is chosen at {sources[0]}"
            for part in sources or _parts(value):
                yield from self.of(part, depth)

    def of_name(self, use: Site, name: str, depth: int) -> Iterator[str]:
        variable, around = variables.lookup(use, name), [use.node, *use.ancestors()]
        for target in variable.targets:
            value = _value_stored_in(target)
            choices = (n for n in target.ancestors() if isinstance(n, _CHOICES) and n not in around)
            if value and any(choices) and self._may_differ(value):
                yield f"its dtype is chosen at {target}"
            elif value:
                yield from self.of(use.at(value), depth)
        if variable.is_parameter:
            yield from self._of_parameter(use.at(variable.scope), name, depth)

    def _may_differ(self, arm: ast.AST) -> bool:
        return self._strict or _converts(arm)

    def _of_parameter(self, function: Site, parameter: str, depth: int) -> Iterator[str]:
        node, name, vocabulary = (
            function.node,
            syntax.defined_name(function.node),
            self._facts.vocabulary,
        )
        assert isinstance(node, FUNCTIONS)
        positional = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        positional = positional[positional[:1] in (["self"], ["cls"]) :]
        converted = positional[: dict(vocabulary.converted_arguments).get(name, 0)]
        if parameter in ("self", "cls", *converted):
            return
        called_as = syntax.defined_name(function.parent) if name == "__init__" else name
        uses = mentions(self._facts, function, called_as) if name else [function]
        is_packed = parameter in (each and each.arg for each in (node.args.vararg, node.args.kwarg))
        if len(uses) == 1 and depth < MAX_CALLERS and not is_packed:
            if call := uses[0].call:
                position = (
                    positional.index(parameter) if parameter in positional else syntax.BY_KEYWORD
                )
                if argument := syntax.argument(call, position, parameter):
                    yield from self.of(uses[0].at(argument), depth + 1)
                if argument or not syntax.unpacks(call):
                    return
            outer = next((n for n in uses[0].ancestors() if isinstance(n, ast.Call)), None)
            if not call and syntax.called_name(outer) in vocabulary.takes_functions:
                return
        yield f"`{name or 'lambda'}` may be given any `{parameter}`"

    def _sources(self, value: Site) -> list[Site]:
        """What a function or layer of the project returns, or an attribute of `self` holds."""
        called = value.callee and flow.origin(self._facts.workspace, value.callee)
        if isinstance(called, Site) and isinstance(called.node, ast.FunctionDef | ast.ClassDef):
            hook, node = self._facts.vocabulary.hooks[0], called.node
            bodies = [n for n in node.body if syntax.defined_name(n) == hook] or [node]
            exits = (n for n in ast.walk(bodies[0]) if isinstance(n, ast.Return | ast.Yield))
            return [called.at(each.value) for each in exits if each.value]
        match value.node:
            case ast.Attribute(ast.Name("self"), name):
                stores = (n for n in value.module.attributes[name] if isinstance(n.ctx, ast.Store))
                stored = (_value_stored_in(value.at(store)) for store in stores)
                return [value.at(node) for node in stored if node]
        return []

    def _calls_a_layer(self, value: Site) -> bool:
        """The output of one of the framework's layers has its dtype, whatever it is given."""
        callee = value.callee
        if callee is None or not (callee.callee or syntax.dotted(callee.node)[:-1] == ("self",)):
            return False
        made = [callee] if callee.callee else self._sources(callee)
        if not self._strict:
            return bool(made) or syntax.attribute_name(callee.node) not in value.module.binders
        classes = [each.callee and flow.origin(self._facts.workspace, each.callee) for each in made]
        return bool(classes) and all(isinstance(each, str) for each in classes)


def _parts(value: Site) -> list[Site]:
    if syntax.called_name(value.node) == "cast" and value.arguments[1:]:
        return value.arguments[1:]  # What goes into a cast does not matter.
    children = ast.iter_child_nodes(value.node)
    return [
        value.at(n) for n in children if isinstance(n, ast.expr | ast.keyword | ast.comprehension)
    ]


def _is_data(value: Site) -> bool:
    """Whether it brings its own dtype: a complex number, or a tensor made of an array."""
    called = syntax.called_name(value.node)
    if called == "tensor" and not value.keywords:
        return bool(syntax.identifiers(*(each.node for each in value.arguments)) - {""})
    return called in _TAKE_THE_DTYPE_OF_DATA or isinstance(syntax.literal(value.node), complex)


def _is_an_assortment(site: Site, strict: bool) -> bool:
    """Whether it lists unlike things, other than as the shape or the parts that an op is given."""
    parts = site.node.values if isinstance(site.node, ast.Dict) else syntax.elements(site.node)
    is_filled_later = isinstance(site.node, ast.Dict | ast.List) or (
        site.callee is not None and site.callee.text.endswith(("dict", "Dict", "list"))
    )
    if (
        is_filled_later
        and (strict or not parts)
        and isinstance(site.parent, ast.Assign | ast.AnnAssign)
    ):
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
