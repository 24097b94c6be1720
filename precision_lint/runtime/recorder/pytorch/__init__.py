"""The adapter for scripts that use PyTorch itself. It needs neither Keras nor TensorFlow."""

from __future__ import annotations

import sys

from .. import devices
from ..keras.data import seed
from ..patching import Unable
from ..probing.rewriting import Importer
from ..schema import Ending
from ..session import Session, ending
from . import compilers, data, probe
from .actions import Actions
from .bridge import PyTorchBridge
from .functions import Functions
from .modules import ModuleHooks
from .optimizers import OptimizerHooks
from .parameters import Parameters
from .protocol import Protocol
from .redirect import Redirect

_APEX = (
    "the script uses Apex, which needs CUDA: `apex.amp` cannot run on a CPU, so there is no "
    "baseline. Run this where there is a GPU, in an environment that has Apex"
)


def install(session: Session) -> Importer | None:
    """For a probe, return what compiles the project's files with their guards."""
    bridge = session.bridge
    assert isinstance(bridge, PyTorchBridge)
    if not hasattr(bridge.torch, "get_autocast_dtype"):
        raise Unable(f"{bridge.framework} is too old to be observed; 2.4 or later is needed")
    torch, functions, parameters = bridge.torch, Functions(session, bridge), Parameters(session)
    modules = ModuleHooks(session, bridge, parameters)
    stage = probe.stage(session) if session.job["probe"] else None
    importer = probe.install(stage, functions, modules) if stage else None
    if not devices.has_cuda(session):
        Redirect(session, functions).install()
    modules.install(functions)
    OptimizerHooks(session, bridge, parameters).install()
    if stage:
        Protocol(stage, bridge).install()
    if session.job["survey"]:
        Actions(session, functions).install()
    compilers.install(session, torch)
    data.install(session, functions)
    seed(session)
    torch.manual_seed(session.job["seed"])
    functions.install()
    return importer


def explained(session: Session, how: Ending) -> Ending:
    """A script that fails for want of Apex on a CPU would fail with it too."""
    assert isinstance(session.bridge, PyTorchBridge)
    lacks = how["error"] in ("ImportError", "ModuleNotFoundError") and "apex" in how["message"]
    uses = lacks or (how["how"] == "crashed" and "apex.amp" in sys.modules)
    if uses and not session.bridge.torch.cuda.is_available():
        return ending("unable", _APEX, where=how["where"])
    return how
