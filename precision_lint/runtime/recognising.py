"""Tells which framework a program is written for, or a trace was recorded on."""

from precision_lint import frameworks
from precision_lint.config.settings import Settings
from precision_lint.frameworks.base import Framework
from precision_lint.frameworks.running import Running
from precision_lint.runtime.programs import Program
from precision_lint.runtime.recorder.schema import Trace
from precision_lint.runtime.results import VerifyError
from precision_lint.workspace.workspace import Workspace


def framework(program: Program) -> Framework:
    """The script and what it imports decide. If they name no framework, the whole project does."""
    workspace = Workspace(Settings(program.root, cache=False), frameworks.packages())
    workspace.refresh([program.script], {path: data or b"" for path, data in program.changes})
    return frameworks.detect(workspace, workspace.reached_from([program.script]), workspace.digests)


def framework_of(trace: Trace) -> Framework:
    return frameworks.REGISTERED["keras" if trace["runtime"]["keras"] else "torch"]


def running(program: Program) -> Running:
    return _running(framework(program))


def running_of(trace: Trace) -> Running:
    return _running(framework_of(trace))


def _running(framework: Framework) -> Running:
    if (found := framework.running()) is None:
        raise VerifyError(f"scripts for {framework.title} cannot be run")
    return found
