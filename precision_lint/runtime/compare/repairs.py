"""Gives each difference the migrated program's line that it comes from, and its likely repair."""

from __future__ import annotations

from precision_lint.runtime.recognising import running_of
from precision_lint.runtime.recorder.schema import Trace
from precision_lint.runtime.results import Difference

_IN_ANY_FRAMEWORK = {
    "hyperparameter": "pass the original's value here, as the default may have changed",
    "optimizer": "build the original's class of optimizer",
}
_OF_WRAPPER = ("scaling-", "loss-scale", "growth-period", "multiplier", "skipped-step")
_OF_OPTIMIZER = ("optimizer", "learning-rate", "hyperparameter", "updates")


def explained(difference: Difference, migrated: Trace, optimizer: int | None) -> Difference:
    return difference._replace(
        where=difference.where or _where(difference, migrated, optimizer),
        repair={**_IN_ANY_FRAMEWORK, **running_of(migrated).repairs}.get(difference.cause, ""),
    )


def _where(difference: Difference, migrated: Trace, optimizer: int | None) -> str:
    if optimizer is not None:
        record = migrated["optimizers"][optimizer]
        bypassed = difference.cause == "skipped-step" and running_of(migrated).scaler_takes_step
        if difference.cause.startswith(_OF_WRAPPER) and not bypassed:
            return record["wrapped_at"]
        return record["where"] if difference.cause in _OF_OPTIMIZER else record["applied_at"]
    places = {call["model"]: call["where"] for call in migrated["calls"].values()}
    places |= {layer["name"]: layer["where"] for layer in migrated["layers"]}
    return places.get((difference.layer or "").partition("/")[0], "")
