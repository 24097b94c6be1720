"""Saves a new scaler's state wherever an optimizer's is saved, and restores it with that."""

import ast

from precision_lint.editing import style
from precision_lint.editing.steps import AddKeyword, Append
from precision_lint.findings import NoFix
from precision_lint.frameworks.running import Enabling, Script
from precision_lint.frameworks.torch import guesses
from precision_lint.frameworks.torch.enabling.holder import Holder
from precision_lint.frameworks.torch.enabling.loop import calls_named
from precision_lint.workspace import syntax
from precision_lint.workspace.modules import Site

_KEY = "scaler"
_BY_HAND = (
    "the optimizer's state is {} at {} without the scaler's, so a resumed run starts again from "
    "the first loss scale, and may skip a few steps. Add `scaler.{}` there"
)


def include_scaler(
    enabling: Enabling, script: Script, holder: Holder, optimizers: list[Site]
) -> None:
    """Of several optimizers in one function, the last speaks for all."""
    names = {each.text.rpartition(".")[2] for each in optimizers}
    key = "grad_scaler" if any(_KEY in module.strings for module in script.modules) else _KEY
    for method, verb, edit in (
        ("state_dict", "saved", _save),
        ("load_state_dict", "restored", _restore),
    ):
        calls = [call for module in script.modules for call in calls_named(module.top, method)]
        last: dict[tuple[ast.AST, int], tuple[Site, Site]] = {}
        for call in sorted(calls, key=lambda call: call.key):
            name = "".join(syntax.dotted(call.receiver.node)[-1:]) if call.receiver else ""
            if call.receiver and (name in names or guesses.OPTIMIZER.fits(name)):
                whole = call.parent if isinstance(call.parent, ast.Dict) else call.block[0]
                last[whole, id(call.module)] = call, call.receiver
        for call, optimizer in last.values():
            try:
                edit(enabling, call, key, holder, optimizer)
            except NoFix:
                enabling.notes.append(_BY_HAND.format(verb, call, f"{method}()"))


def _scaler(enabling: Enabling, holder: Holder, optimizer: Site) -> tuple[str, bool]:
    """The scaler beside an optimizer, and whether it may be None there."""
    try:
        return holder.at(optimizer), False
    except NoFix:
        return holder.optional_at(enabling, optimizer), True


def _save(enabling: Enabling, call: Site, key: str, holder: Holder, optimizer: Site) -> None:
    draft, quoted = enabling.draft, style.quoted(call.module, f'"{key}"')
    outer = call.at(call.parent)

    def state() -> str:
        scaler, is_optional = _scaler(enabling, holder, optimizer)
        return f"{scaler}.state_dict()" + f" if {scaler} else None" * is_optional

    match call.parent:
        case ast.Dict():
            draft.add(Append(outer, (f"{quoted}: {state()}",)))
        case ast.keyword() if syntax.called_name(outer.parent) == "dict":
            draft.add(AddKeyword(outer.at(outer.parent), (f"{key}={state()}",)))
        case ast.Assign([ast.Subscript(whole, ast.Constant(str()))]) if style.is_simple(whole):
            draft.after(call, f"{call.at(whole).text}[{quoted}] = {state()}")
        case _:
            raise NoFix("it is not saved in a dictionary")
    enabling.explain(call, key, "save the scaler's state in the checkpoint")


def _restore(enabling: Enabling, call: Site, key: str, holder: Holder, optimizer: Site) -> None:
    """An older checkpoint lacks the key, and a scaler that was off has saved an empty state."""
    match syntax.argument(call.node, 0, "state_dict"):
        case ast.Subscript(whole, ast.Constant(str())) if style.is_simple(whole):
            saved, quoted = call.at(whole).text, style.quoted(call.module, f'"{key}"')
        case _:
            raise NoFix("it is not read from a dictionary")
    scaler, is_optional = _scaler(enabling, holder, optimizer)
    test = f"{scaler} and " * is_optional + f"{saved}.get({quoted})"
    enabling.draft.after(call, f"if {test}:", f"    {scaler}.load_state_dict({saved}[{quoted}])")
    words = "restore the scaler's state, if the checkpoint has it"
    enabling.explain(call, f".get({quoted})", words)
