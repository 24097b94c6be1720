"""Observes modules: their dtypes, their parameters, and what an outermost call returns."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from ..bridge import HALF, dtype_name, is_float
from ..patching import context, wrap
from ..probing.values import Marks
from ..schema import Layer
from ..session import Session
from .bridge import PyTorchBridge
from .data import replay
from .functions import Functions
from .parameters import Parameters

PRODUCTS = (
    *("linear", "bilinear", "matmul", "__matmul__", "__rmatmul__", "mm", "bmm", "addmm", "baddbmm"),
    *("einsum", "tensordot", "scaled_dot_product_attention", "multi_head_attention_forward"),
    *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)),
)


class ModuleHooks:
    """A module's compute dtype is that of its own products, or else that of its output."""

    def __init__(self, session: Session, bridge: PyTorchBridge, parameters: Parameters) -> None:
        self._session, self._bridge, self._parameters = session, bridge, parameters
        self._made: Marks[str] = Marks()
        self._names: Marks[str] = Marks()
        self._records: Marks[Layer] = Marks()
        self._models: Marks[int] = Marks()
        self._counts: collections.Counter[str] = collections.Counter()
        self._running: list[Layer] = []
        self._returned: list[tuple[Layer, list[Any]]] = []
        self._outside: Layer | None = None  # stands for the code that is in no module

    def install(self, functions: Functions) -> None:
        wrap(self._bridge.torch.nn.Module, "__init__", self._create)
        wrap(self._bridge.torch.nn.Module, "__call__", self._call)
        wrap(self._bridge.torch.nn.DataParallel, "forward", self._on_one_card)
        functions.hook(PRODUCTS, self._multiply)

    def _on_one_card(self, original: Any, wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The replicas would run in threads of their own, where no hook holds."""
        if len(wrapper.device_ids) > 1:
            wrapper.device_ids = wrapper.device_ids[:1]
            self._session.flag("one-card")
        return original(wrapper, *args, **kwargs)

    def name(self, module: Any) -> str:
        """Its path from the outermost module that held it when that was first called."""
        if not self._names.get(module):
            kind = type(module).__name__
            self._counts[kind] += 1
            prefix = kind + f"_{self._counts[kind]}" * (self._counts[kind] > 1)
            for name, inner in module.named_modules(prefix=prefix):
                if not self._names.get(inner):
                    self._names.set(inner, name)
                    self._parameters.adopt(inner, name)
        return str(self._names.get(module))

    def _create(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._made.set(module, self._session.lines.where(module))
        return original(module, *args, **kwargs)

    def _call(self, original: Any, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if context.quiet or context.recording or context.step:  # as when it is recomputed
            return original(module, *args, **kwargs)
        bridge, record = self._bridge, self._records.get(module) or self._note(module)
        is_model = not self._running and (
            self._session.job["every_layer"] or next(module.parameters(), None) is not None
        )
        if is_model:
            given = [tensor for tensor in bridge.tensors(args[:1]) if not tensor.requires_grad]
            replay(self._session, bridge, "input", given)
        if not self._running:
            self._returned.clear()
        self._running.append(record)
        try:
            outputs = original(module, *args, **kwargs)
        finally:
            self._running.pop()
        with bridge.unseen():
            tensors = bridge.tensors(outputs)
            floats = list(filter(is_float, tensors))
            if floats and not record["compute_dtype"]:
                record["compute_dtype"] = dtype_name(floats[0].dtype)
            self._returned.append((record, [x.detach().isfinite().all() for x in floats]))
            if is_model and tensors:
                self._report(module, record, tensors)
        return outputs

    def _multiply(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        floats = list(filter(is_float, self._bridge.tensors(result)))
        if floats and not (context.quiet or context.step):
            if not self._running and self._outside is None:
                self._outside = self._record("(no module)", "", self._session.lines.where())
            record = self._running[-1] if self._running else self._outside
            assert record is not None
            dtype = dtype_name(floats[0].dtype)
            record["products"] = sorted({*record["products"], dtype})
            if record["compute_dtype"] not in HALF:
                record["compute_dtype"] = dtype
        return result

    def _report(self, module: Any, record: Layer, tensors: list[Any]) -> None:
        session = self._session
        if is_float(tensors[0]):
            session.note_device(tensors[0])
        seen = [(layer, bool(each)) for layer, finite in self._returned for each in finite]
        if seen and not session.job["probe"]:  # which finds the very operation
            layers, finite = zip(*seen)
            session.finiteness(layers, [np.array(finite)])
        if self._models.get(module) is None:
            self._models.set(module, self._counts[""])
            self._counts[""] += 1
        dtypes = [dtype_name(tensor.dtype) for tensor in tensors]
        arrays = list(map(self._bridge.to_numpy, tensors))
        session.outputs(f"call/{self._models.get(module)}", record, dtypes, 0, arrays)

    def _note(self, module: Any) -> Layer:
        kind = type(module).__name__
        record = self._record(self.name(module), kind, self._made.get(module) or "")
        for parameter in list(module.parameters(recurse=False))[:1]:
            record["variable_dtype"] = dtype_name(parameter.dtype)
        if isinstance(module, self._bridge.torch.nn.modules.dropout._DropoutNd):
            record["noise"] = {"p": float(module.p)}
        elif isinstance(vars(module).get("dropout"), float):  # of attention, or a recurrent layer
            record["noise"], module.dropout = {"dropout": module.dropout}, 0.0
        self._records.set(module, record)
        return record

    def _record(self, name: str, kind: str, where: str) -> Layer:
        record: Layer = {
            "name": name,
            "kind": kind,
            "clock": self._session.clocks[0],
            "compute_dtype": "",
            "variable_dtype": "float32",
            "global_policy": "",
            "noise": {},
            "is_output": False,
            "where": where,
            "products": [],
        }
        if kind != "Sequential":
            self._session.trace["layers"].append(record)
        return record
