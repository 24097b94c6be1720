"""Runs `enable` in interpreters that the whole test run shares."""

from verify.verify_support import shared_verifier

from precision_lint.config.table import Flags
from precision_lint.runtime import environments
from precision_lint.runtime.diagnosis import preparing
from precision_lint.runtime.enabling import request
from precision_lint.runtime.runner import Options


def proved(
    script, target="keras3", policy="mixed_float16", backend="tensorflow", recipe=None, **wishes
):
    python = environments.interpreter(recipe or environments.BACKENDS[backend])
    subject = preparing.subject(script, (), Flags(target=target), None)
    options = Options(steps=3, backend=backend, python=python)
    return request.proved(shared_verifier(), subject, request.Wishes(policy, **wishes), options)


def unproved(script, target="keras3", policy="mixed_float16"):
    return request.unproved(preparing.subject(script, (), Flags(target=target), None), policy)


def patched(account, name="train.py"):
    return next(after.text for _, after in account.changes if after.path.name == name)
