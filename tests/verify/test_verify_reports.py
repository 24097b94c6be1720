"""The three report formats."""

import json
import math
import re
from xml.etree import ElementTree

from precision_lint.runtime.report import data, page, text
from precision_lint.runtime.results import Difference, Error, Result, StepSummary, exit_status

SAME = Result("same.py", "keras2")
UNSURE = Result("idle.py", "keras2", reason="the original never trains or predicts")
WRONG = Result(
    "<train>.py",
    "keras3",
    differences=[Difference("compute-dtype", "another dtype", "float16", "float32", 2, "<hidden>")],
    steps=[
        StepSummary("SGD", 1, False, (1.5, 1.5), (128, 128), (False, False)),
        StepSummary("SGD", 2, True, (1.25, math.nan), (128, 0), (True, False)),
    ],
    errors=[Error("outputs", 1, 0, 0.03), Error("outputs", 2, math.inf, 0.03)],
    findings=["train.py:3: PRC101 decide"],
)


def test_a_difference_outranks_a_case_that_could_not_be_told():
    assert [exit_status(r) for r in ([SAME], [SAME, UNSURE], [UNSURE, WRONG])] == [0, 2, 1]


def test_text_names_step_layer_and_both_values():
    report = text.single(WRONG)
    assert (
        "First difference: compute-dtype at step 2, <hidden>: another dtype\n"
        "  original: float16\n  migrated: float32\n"
    ) in report
    assert "non-finite gradient injected: skipped by the original only" in report
    assert "train.py:3: PRC101 decide" in report


def test_the_table_has_a_row_for_each_result():
    lines = text.table([SAME, UNSURE, WRONG]).splitlines()
    assert lines[2].split("  ")[-1] == UNSURE.reason
    assert lines[3].endswith("at step 2, <hidden>: float16 -> float32 [1 left to migrate]")
    assert lines[-1] == "1 equivalent, 1 different, 1 could not tell"


def test_json_spells_non_finite_numbers_as_strings():
    (entry,) = json.loads(data.render([WRONG]))
    assert (entry["verdict"], entry["differences"][0]["layer"]) == ("different", "<hidden>")
    assert entry["steps"][1]["loss"] == [1.25, "nan"]


def test_the_page_is_self_contained_escaped_and_plots_only_finite_points():
    html = page.render([SAME, WRONG])
    assert not re.search(r'<script|<link|src=|url\(|href="[^#]|<train>|<hidden>', html)
    charts = [ElementTree.fromstring(svg) for svg in re.findall(r"<svg.*?</svg>", html)]
    assert {chart.get("aria-label"): len(chart.findall(".//circle")) for chart in charts} == {
        "Loss, SGD": 3,
        "Loss scale, SGD": 3,
        "Error in the outputs": 2,
    }
