"""Fits new code into the braces of an f-string.

Before Python 3.12, a string in there may not use the quotes of the f-string around it:

    f"{GradScaler().get_scale()}"    becomes    f"{GradScaler('cuda').get_scale()}"
"""

import ast
import re
from dataclasses import replace

from precision_lint.editing.steps import Step
from precision_lint.findings import NoFix

_PRINTS_ITS_SOURCE = re.compile(r"(?<![=!<>])=\s*[}!:]")
_MOVE_IT = "it stands in an f-string; move it into a statement of its own, and run again"


def fitted(step: Step) -> Step:
    site, code = step.site, getattr(step, "code", None)
    around = [site.at(node).text for node in site.ancestors() if isinstance(node, ast.JoinedStr)]
    if not around:
        return step
    if _PRINTS_ITS_SOURCE.search(around[-1]):
        raise NoFix(_MOVE_IT)
    if code is None or not {"'", '"'} & set(step.written):
        return step
    marks = {text[-1] for text in around} | set(re.findall(r"\b[rR]?[fF][rR]?(['\"])", around[-1]))
    if len(marks) > 1:
        raise NoFix(_MOVE_IT)
    taken, free = ('"', "'") if '"' in marks else ("'", '"')
    requoted = tuple(each.replace(taken, free) if isinstance(each, str) else each for each in code)
    return replace(step, code=requoted)  # type: ignore[call-arg]
