"""SARIF 2.1.0, for code scanning services."""

import json
import os
import re
from pathlib import Path
from urllib.parse import quote

from precision_lint import __version__
from precision_lint.engine import registry
from precision_lint.report import rule_page
from precision_lint.report.base import Report, printable
from precision_lint.source.diagnostics import Diagnostic, Location, Related, Replacement, Suggestion

SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)

Json = dict[str, object]


def render(report: Report) -> str:
    """Return the whole output."""
    rules = registry.rules()
    driver = {
        "name": "precision-lint",
        "version": __version__,
        "rules": [_rule(rule) for rule in rules.values()],
    }
    invocation = {
        "executionSuccessful": not report.errors,
        "toolExecutionNotifications": [
            {"level": "error", "message": _message(error)} for error in report.errors
        ],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "originalUriBaseIds": {"SRCROOT": {"uri": report.folder.as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": [
            _result(report, found, list(rules).index(found.code)) for found in report.diagnostics
        ],
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(rule: registry.Rule) -> Json:
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": _message(rule.summary),
        "fullDescription": _message(" ".join(rule.why.split())),
        "help": {
            "text": _without_placeholders(rule_page.plain(rule)),
            "markdown": _without_placeholders(rule_page.markdown(rule)),
        },
        "defaultConfiguration": {"enabled": rule.default, "level": "error"},
    }


def _result(report: Report, diagnostic: Diagnostic, rule_index: int) -> Json:
    text = ". ".join(
        part.removesuffix(".") for part in (diagnostic.message, diagnostic.help) if part
    )
    result: Json = {
        "ruleId": diagnostic.code,
        "ruleIndex": rule_index,
        "level": "error",
        "message": _message(_in_cell(diagnostic.start, text + ".")),
        "locations": [_location(report, diagnostic)],
    }
    if diagnostic.related:
        result["relatedLocations"] = [
            {
                "id": number,
                **_location(report, related),
                "message": _message(_in_cell(related.start, related.message)),
            }
            for number, related in enumerate(diagnostic.related, 1)
        ]
    fix = diagnostic.fix
    # A viewer would apply an edit of a cell to the notebook's JSON, and break it.
    if fix and fix.edits and all(edit.start.cell is None for edit in fix.edits):
        result["fixes"] = [_fix(report, fix)]
    return result


def _fix(report: Report, fix: Suggestion) -> Json:
    replacements: dict[Path, list[Json]] = {}
    for edit in fix.edits:
        document = report.documents.get(edit.path)
        newline = "\r\n" if document and b"\r\n" in document.data else "\n"
        replacements.setdefault(edit.path, []).append(
            {
                "deletedRegion": _region(report, edit),
                "insertedContent": {"text": edit.content.replace("\n", newline)},
            }
        )
    return {
        "description": _message(fix.message),
        "artifactChanges": [
            {"artifactLocation": _artifact(report, path), "replacements": edits}
            for path, edits in replacements.items()
        ],
        "properties": {"applicability": fix.applicability},
    }


def _location(report: Report, item: Diagnostic | Related) -> Json:
    artifact = _artifact(report, item.path)
    return {"physicalLocation": {"artifactLocation": artifact, "region": _region(report, item)}}


def _artifact(report: Report, path: Path) -> Json:
    if not path.is_relative_to(report.folder):
        return {"uri": path.as_uri()}
    relative = os.fsencode(path.relative_to(report.folder).as_posix())
    return {"uri": quote(relative), "uriBaseId": "SRCROOT"}


def _region(report: Report, item: Diagnostic | Related | Replacement) -> Json:
    region: Json = {
        "startLine": report.file_row(item.path, item.start),
        "endLine": report.file_row(item.path, item.end),
    }
    if item.start.cell is None:
        region |= {"startColumn": item.start.column, "endColumn": item.end.column}
    return region


def _in_cell(location: Location, text: str) -> str:
    return text if location.cell is None else f"Cell {location.cell}, line {location.row}: {text}"


def _message(text: str) -> Json:
    """Plain text, in which SARIF would read `[text](target)` as a link (section 3.11.6)."""
    text = printable(text)
    if "](" in text:
        text = re.sub(r"[\\\[\]]", r"\\\g<0>", text)
    return {"text": _without_placeholders(text)}


def _without_placeholders(text: str) -> str:
    """Literal braces are doubled (section 3.11.5)."""
    return text.replace("{", "{{").replace("}", "}}")
