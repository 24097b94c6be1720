"""Decides which calls are worth following. One that is not gives an unknown value.

The limits count work, never time, and belong to one module's run, so that the findings do
not depend on the machine or on which other files are linted.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from precision_lint.analysis.modules import Site
from precision_lint.analysis.objects import Args, Function
from precision_lint.analysis.values import NEVER

if TYPE_CHECKING:
    from precision_lint.analysis.run import Run

MAX_DEPTH = 20
STEPS_UNDER_A_POLICY = 30_000
"""How much an episode evaluates before it follows only calls that concern precision."""
STEPS_WITHOUT_A_POLICY = 2_000
"""The same while no policy is in force, when there is far less to find."""
MAX_VISITS = 4
"""How often a call site is followed under one policy."""
MAX_RECURSIONS = 8
"""How often a function is followed into itself under one policy, from all its call sites."""


def allows(run: Run, function: Function, args: Args, site: Site) -> bool:
    node, module = function.node, function.closure.module
    if run.stack.count(node) > 1 or len(run.stack) > 2 * MAX_DEPTH:
        return False
    policies = run.keras.active_policies()
    if node in run.stack:
        run.visits[node, policies] += 1
        if run.visits[node, policies] > MAX_RECURSIONS:
            return False
    visit = site.node, policies
    run.visits[visit] += 1
    visits, steps = run.visits[visit], run.steps
    spent = run.earlier_steps + steps
    if module is not run.module and spent > STEPS_UNDER_A_POLICY * (1 if run.is_test else 8):
        return False
    if run.keras.concerns(args) or run.project.is_warm(module, node):
        limit = 2 * STEPS_UNDER_A_POLICY if policies else STEPS_UNDER_A_POLICY // 2
        return visits <= 4 * MAX_VISITS and (steps < limit or len(run.stack) < 2)
    if module is run.module and len(run.stack) < 3:
        return visits <= 4 * MAX_VISITS and steps < STEPS_UNDER_A_POLICY
    if len(run.stack) > MAX_DEPTH or visits > MAX_VISITS:
        return False
    if policies and run.is_test and not run.project.is_test(module.path):
        # A policy that a test sets says nothing about how the code under test is used.
        return False
    if policies and NEVER not in run.state.path:
        return steps < STEPS_UNDER_A_POLICY
    return steps < STEPS_WITHOUT_A_POLICY and len(run.stack) < 8
