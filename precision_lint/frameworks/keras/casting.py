"""Keras's syntax: casts, and float32 layers."""

import ast

from precision_lint.editing import style
from precision_lint.editing.arguments import Arguments
from precision_lint.editing.draft import Syntax
from precision_lint.editing.steps import Append
from precision_lint.findings import NoFix
from precision_lint.frameworks.keras.spelling import function, keras, uses_ops
from precision_lint.frameworks.keras.vocabulary import KERAS3_ONLY
from precision_lint.workspace import syntax, variables
from precision_lint.workspace.modules import Module, Site


class KerasSyntax(Syntax):
    def dtype(self, site: Site, name: str, like: str = "") -> str:
        cast = function(self.draft, site, "cast", like)
        return f"tf.{name}" if cast == "tf.cast" else style.quoted(site.module, f'"{name}"')

    def cast_code(self, site: Site, dtype: str, like: str) -> tuple[str, str]:
        return f"{function(self.draft, site, 'cast', like)}(", f", {dtype})"

    def layer_dtype(self, site: Site) -> str:
        in_call = isinstance(site.scope, ast.FunctionDef) and site.scope.name == "call"
        return "self.compute_dtype" if in_call else ""

    def clamp_at_lowest(self, site: Site, dtype: str) -> None:
        if uses_ops(self.draft, site):  # where a dtype is only a name
            super().clamp_at_lowest(site, dtype)
        if not dtype.endswith(".dtype"):
            dtype = f"{function(self.draft, site, 'as_dtype')}({dtype})"
        self.draft.wrap(site, f"{function(self.draft, site, 'maximum')}(", f", {dtype}.min)")

    def check_written(self, module: Module, targets: tuple[str, ...]) -> None:
        """This reads what was written, so that no codemod can forget that it needs Keras 3."""
        written = any(KERAS3_ONLY.search(step.written) for step in self.draft.steps[module])
        if module.target == "keras3" and (written or targets == ("keras3",)):
            imports = self.draft.facts.imports(module).values()
            if any(found.api.path.startswith("tf_keras") for found in imports):
                raise NoFix(f"{module.path.name} imports `tf_keras`; import `keras` there first")

    def pin_layer(self, site: Site) -> None:
        arguments, float32 = Arguments(self.draft, site), style.quoted(site.module, '"float32"')
        if given := arguments.find(None, "dtype"):
            self.draft.replace(given.value, float32)
        else:
            arguments.append(f"dtype={float32}")

    def cast_layer_output(self, site: Site) -> None:
        """The activation moves behind the cast, since a softmax or sigmoid needs float32."""
        arguments, parent, module = Arguments(self.draft, site), site.parent, site.module
        activation = arguments.find(None, "activation")
        before_activation = 1 if syntax.called_name(site.node) == "Dense" else 4
        if arguments.unpacks or len(arguments.node.args) > before_activation:
            raise NoFix("it may have an activation that is not given by name")
        if isinstance(parent, ast.Assign) and not activation:
            for call in _calls_of(site.at(parent.targets[0])):
                self.cast_up(call)
            return
        if (name := arguments.find(None, "name")) and _may_be_a_key(name.value):
            raise NoFix("the output would get another name")
        function = activation.value.text if activation else style.quoted(module, '"linear"')
        dtype = style.quoted(module, '"float32"')
        layer = f"{keras(self.draft, site, 'layers.Activation')}({function}, dtype={dtype})"
        result = variables.assigned(site.at(site.call)) if site.call else None
        if result and style.owns_its_lines(module, site.statement):
            self.draft.after(result, f"{result.text} = {layer}({result.text})")
        elif site.call:
            self.draft.wrap(site.at(site.call), f"{layer}(", ")")
        elif _ends_a_sequence(site):
            self.draft.add(Append(site.at(parent), (layer,)))
        elif syntax.called_name(parent) == "add" and isinstance(site.at(parent).parent, ast.Expr):
            self.draft.after(site, f"{module.source(vars(parent)['func'])}({layer})")
        else:
            raise NoFix("it is not applied here")
        if activation:
            arguments.remove(activation)
        self.draft.unsafe("the model gains a layer without weights, whose name its output takes")

    def cast_model_output(self, site: Site) -> None:
        is_sequence = syntax.called_name(site.node) == "Sequential"
        position, name = (0, "layers") if is_sequence else (1, "outputs")
        given = Arguments(self.draft, site).require(position, name).value
        cast = style.quoted(site.module, '("linear", dtype="float32")')
        layer = keras(self.draft, site, "layers.Activation") + cast
        if is_sequence and isinstance(given.node, ast.List):
            self.draft.add(Append(given, (layer,)))
        elif is_sequence or not style.is_primary(given.node):
            raise NoFix("its output is not written here")
        else:
            self.draft.wrap(given, f"{layer}(", ")")
        self.draft.unsafe("the model gains a layer without weights, whose name its output takes")


def _calls_of(target: Site) -> list[Site]:
    """The calls of a layer that its class keeps as an attribute, and applies in `call`."""
    owner = next((n for n in target.ancestors() if isinstance(n, ast.ClassDef)), None)
    uses = target.module.attributes.get(syntax.attribute_name(target.node), ())
    calls = [
        site.at(site.call)
        for site in map(target.at, uses)
        if site.call and site.text == target.text and any(n is owner for n in site.ancestors())
    ]
    if not calls:
        raise NoFix("it is called elsewhere")
    return calls


def _ends_a_sequence(site: Site) -> bool:
    parent = site.parent
    last = isinstance(parent, ast.List) and parent.elts[-1] is site.node
    return last and syntax.called_name(site.at(parent).parent) == "Sequential"


def _may_be_a_key(name: Site) -> bool:
    """Losses, targets and logged metrics are looked up by an output's name."""
    text = getattr(name.node, "value", None)
    others = (n for n in name.module.parents if isinstance(n, ast.Constant) and n is not name.node)
    return not isinstance(text, str) or any(text in str(node.value) for node in others)
