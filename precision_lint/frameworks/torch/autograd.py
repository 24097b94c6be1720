"""Runs a custom `Function`: its `forward` in the caller's region, and its `backward` in none."""

import ast

from precision_lint.frameworks.torch import conversions, guesses
from precision_lint.frameworks.torch.context import Context
from precision_lint.frameworks.torch.objects import Saving
from precision_lint.interpreter import containers
from precision_lint.interpreter.objects import Api, Args, Class, Function, Method
from precision_lint.interpreter.values import NONE, Value, one
from precision_lint.tensors.dtypes import FLOATS
from precision_lint.tensors.tensor import Tensor, as_tensor, tensors_in
from precision_lint.workspace.modules import Site


def method(torch: Context, method: Method, args: Args, site: Site) -> Value | None:
    receiver, name = method
    if isinstance(receiver, Saving) and name == "save_for_backward":
        saved = torch.vm.sequence(args.positional, tuple, exact=not args.more)
        torch.vm.state.write(receiver.cells, "saved_tensors", saved)
        return NONE
    if not isinstance(receiver, Class) or name != "apply" or not _is_function(receiver):
        return None
    forward, backward = ((receiver.find(n) or NONE).only(Function) for n in ("forward", "backward"))
    if forward is None or receiver.find("setup_context"):
        return None
    vm, saving = torch.vm, one(Saving(torch.vm.state.cells()))
    region, decorator = torch.autocast, _decorator(forward, guesses.FORWARD_DECORATOR)
    cast = next((k for k in getattr(decorator, "keywords", ()) if k.arg == "cast_inputs"), None)
    if cast is not None and torch.regions:
        dtype = conversions.typed(vm.evaluate(cast.value, forward.closure).only(object), site, name)
        given = [value.map(lambda item: _cast(item, dtype)) for value in args.positional]
        args, region = Args(given, more=args.more), NONE
    with torch.having(autocast=region):
        result = vm.call(one(forward), args.after(saving), site)
    if (
        backward
        and torch.has_gradients
        and torch.regions
        and not _decorator(backward, guesses.BACKWARD_DECORATOR)
    ):
        outputs = containers.exact_elements(vm, result) or [result]
        gradients = [
            tensors_in(output).map(lambda t: one(as_tensor(t).bare())) for output in outputs
        ]
        if all(gradient.options for gradient in gradients):
            with torch.having(autocast=NONE, function=one(receiver.site)):
                vm.call(one(backward), Args([saving, *gradients]), site)
    return result


def _is_function(cls: Class) -> bool:
    return any(type(base) is Api and base.name == "torch.autograd.Function" for base in cls.order)


def _decorator(function: Function, guess: guesses.Guess) -> ast.expr | None:
    decorators = [] if isinstance(function.node, ast.Lambda) else function.node.decorator_list
    return next(filter(guess.fits_part_of, decorators), None)


def _cast(item: object, like: Tensor) -> Value:
    return one(like if type(item) is Tensor and item.dtype in FLOATS else item)
