"""What `diagnose` adds to the recorder: it watches single expressions, operations and layers."""

from __future__ import annotations

import os
import sys
from typing import Any

from ..session import Session, ending
from . import rewriting, tensorflow
from .checkpoints import Checkpoints
from .flow import Flow
from .guards import Guards
from .layers import LayerProbe
from .stage import ProbeState, empty_probe
from .values import Marks
from .workload import Workload


def install(session: Session) -> rewriting.Importer:
    """Return what compiles the project's files with their guards."""
    probe = session.trace["probe"] = empty_probe()
    stage = ProbeState(session, probe, Marks())
    flow = Flow(stage)
    workload = Workload(stage)
    workload.install()
    layers = LayerProbe(stage, flow, workload)
    layers.install()
    if session.job["probe"] == "checkpoint":
        Checkpoints(stage).install()
    if session.bridge.tf:
        tensorflow.install(stage, flow, layers)
    importer = rewriting.Importer(session.project)
    Guards(stage, flow, importer).install()
    importer.install()
    _follow_backend(session)
    return importer


def _follow_backend(session: Session) -> None:
    """Keras is already imported, so a script that chooses another back end must begin again."""

    def audit(event: str, args: tuple[Any, ...]) -> None:
        chooses = event == "os.putenv" and args[0] == b"KERAS_BACKEND" and session.bridge.keras3
        if chooses and (name := os.fsdecode(args[1])) != session.bridge.backend:
            session.flag(f"backend:{name}")
            session.finish(ending("unable", f"it runs Keras on {name}"))

    os.environ.pop("KERAS_BACKEND")
    sys.addaudithook(audit)
