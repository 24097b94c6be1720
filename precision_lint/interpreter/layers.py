"""Checks the layers, models and losses of one file, whether or not anything calls them.

Each is made with unknown arguments, and called under the modes of the project. One that another of
the same file has called is left at that, so the outermost go first.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from precision_lint.interpreter import calls, instances
from precision_lint.interpreter.events import Run
from precision_lint.interpreter.machine import Machine
from precision_lint.interpreter.objects import Args, Class, Function, Instance, ProjectModule
from precision_lint.interpreter.values import NONE, one
from precision_lint.workspace.modules import Module, Site
from precision_lint.workspace.outline import Key


class LayerChecks:
    """`begin` starts the run that checks a function."""

    def __init__(
        self, vm: Machine, module: Module, begin: Callable[[Site], AbstractContextManager[Run]]
    ) -> None:
        self._vm, self._module, self._begin = vm, module, begin
        self._called: set[Class] = set()

    def check(self, definitions: Sequence[Key]) -> None:
        vm, module = self._vm, self._module
        used = vm.workspace.settings.used_classes
        for owner, name in definitions:
            if used is not None and owner not in used:
                continue
            found = vm.defined_in(ProjectModule(module.path), owner or name, module.top) or NONE
            with vm.state.undone():
                if (cls := found.only(Class)) and owner:
                    self._method(cls, name)
                elif (function := found.only(Function)) and not owner:
                    self._function(function)

    def _waits(self, function: Function) -> bool:
        return function.site not in self._vm.recording.entered

    def _enter(self, function: Function, args: Args) -> None:
        self._vm.framework.returned(function, calls.enter(self._vm, function, args))

    def _function(self, function: Function) -> None:
        framework = self._vm.framework
        if not self._waits(function) or not framework.is_worth_checking(None, function):
            return
        if args := framework.arguments(function):
            with self._begin(function.site):
                self._enter(function, args)

    def _method(self, cls: Class, name: str) -> None:
        vm = self._vm
        method = next((each for each in cls.methods[::-1] if each.name == name), None)
        if method is None or not self._waits(method):
            return
        args = vm.framework.arguments(method)
        if args is None or not vm.framework.is_worth_checking(cls, method):
            return
        with self._begin(method.site):
            if method.binding == "staticmethod":
                self._enter(method, args)
                return
            made = instances.instantiate(vm, cls, Args(more=True), cls.site)
            instance = made.of(Instance)[0]
            if name == "__init__":
                return
            if name != vm.vocabulary.hooks[0] and cls not in self._called:
                self._inherited_hook(cls, instance)
            self._called.add(cls)
            if not vm.framework.call_hook(instance, name):
                receiver = one(cls) if method.binding == "classmethod" else made
                self._enter(method, args.after(receiver))
            vm.recording.made = [each for each in vm.recording.made if each is not instance]

    def _inherited_hook(self, cls: Class, instance: Instance) -> None:
        """A base class of the project's may be what calls the methods of this one."""
        vm, name = self._vm, self._vm.vocabulary.hooks[0]
        hook = (cls.find(name) or NONE).only(Function)
        if hook and hook.owner is not cls:
            entered = set(vm.recording.entered)
            vm.framework.call_hook(instance, name)
            vm.recording.entered &= entered  # They are still checked with half arguments too.
