"""Record what the programs do on old TensorFlow: `python -m programs.record [CASE...]` in tests/.

Each case is run on TensorFlow 2.8, or on 2.3 if 2.8 rejects it, and gets a `recorded.json`.
"""

from __future__ import annotations

import json
import shlex
import sys
from pathlib import Path

from programs import running

FIXTURES = Path(__file__).resolve().parent / "fixtures"
CASES = sorted(script.parent.name for script in FIXTURES.glob("*/main.py"))


def command_lines(case: str) -> list[str]:
    listed = FIXTURES / case / "args.txt"
    return listed.read_text().splitlines() if listed.exists() else [""]


def record(case: str) -> bool:
    errors = []
    for version in ("2.8", "2.3"):
        outcomes = {
            line: running.old(version).run(FIXTURES / case / "main.py", shlex.split(line))
            for line in command_lines(case)
        }
        failed = [outcome.error for outcome in outcomes.values() if outcome.error]
        if not failed:
            runs = ",\n".join(
                f"    {json.dumps(line)}: {json.dumps(outcome.result)}"
                for line, outcome in outcomes.items()
            )
            text = f'{{\n  "tensorflow": "{version}",\n  "runs": {{\n{runs}\n  }}\n}}\n'
            (FIXTURES / case / "recorded.json").write_text(text)
            return True
        errors.append(f"{case} fails on TensorFlow {version}: {failed[0]}")
    print(*errors, sep="\n", file=sys.stderr)
    return False


if __name__ == "__main__":
    recorded = [record(case) for case in sys.argv[1:] or CASES]
    sys.exit(0 if all(recorded) else 1)
