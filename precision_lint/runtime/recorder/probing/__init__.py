"""What `diagnose` adds to the recorder: it watches single expressions, operations and layers."""

from __future__ import annotations

from ..session import Session
from . import rewriting, tensorflow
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
    if session.bridge.tf:
        tensorflow.install(stage, flow, layers)
    importer = rewriting.Importer(session.project)
    Guards(stage, flow, importer).install()
    importer.install()
    return importer
