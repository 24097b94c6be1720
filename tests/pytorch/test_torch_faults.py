"""Each PyTorch fault is reported, shows on real PyTorch, and is gone once it is repaired.

Where a rule has no fix, `repaired.py` is the program repaired by hand. Each prints one value.
"""

import json
import subprocess
from pathlib import Path

import pytest
from faults.test_faults import near, number, prints, raises
from fixture_support import FIXTURES, lint_files
from programs.running import Outcome

from precision_lint.engine import registry
from precision_lint.runtime import environments

HERE = Path(__file__).parent
TRAINS = near(1)

# For each rule: the symptom on a CPU, and what a healthy run prints.
EXPECTED = {
    "PRC140": (raises("FutureWarning"), prints("torch.bfloat16")),
    "PRC141": (raises("No module named 'apex'"), TRAINS),
    "PRC202": (raises("without overflow"), near(1)),
    "PRC203": (prints("nan"), near(0)),
    "PRC204": (raises("same dtype"), near(1)),
    "PRC206": (prints("inf"), near(80000)),
    "PRC207": (number(lambda codes: codes < 600), near(1024)),
    "PRC210": (raises("dtypes match"), near(1)),
    "PRC211": (raises("BFloat16"), near(1)),
    "PRC212": (raises("not implemented for 'Half'"), near(1)),
    "PRC213": (near(0), near(1)),
    "PRC214": (prints("nan"), near(0.5)),
    "PRC215": (prints("inf"), near(20)),
    "PRC218": (near(100), near(12)),  # Only CUDA raises.
    "PRC219": (raises("same dtype"), near(1)),
    "PRC220": (near(1), near(0.368)),
    "PRC221": (near(2.953), near(1)),
    "PRC222": (near(0), near(0.02)),
    "PRC223": (prints("inf"), near(90000)),
    "PRC301": (near(0), TRAINS),
    "PRC302": (raises("AssertionError"), TRAINS),
    "PRC303": (near(1024), TRAINS),
    "PRC304": (raises("already been called"), TRAINS),
    "PRC307": (near(2 / 1024), TRAINS),
    "PRC308": (raises("already been called"), TRAINS),
    "PRC309": (near(0), TRAINS),
    "PRC310": (near(0.5), TRAINS),
    "PRC311": (prints("torch.float32"), prints("torch.float16")),
    "PRC404": (raises("FP16 gradients"), TRAINS),
    "PRC408": (near(3), TRAINS),
    "PRC409": (near(0), TRAINS),
    "PRC410": (raises("uniform dtype"), near(1)),
}
each_fault = pytest.mark.parametrize("code", EXPECTED)


def linted(text, fix=False):
    return lint_files({"main.py": text}, "keras2", fix=fix, torch_version="2.4")


def case(code):
    return FIXTURES / registry.rules()[code].name / "torch_shows_when_run"


def repaired(code):
    by_hand = case(code) / "repaired.py"
    if by_hand.exists():
        return linted(by_hand.read_text())
    return linted((case(code) / "before.py").read_text(), fix=True)


def test_every_rule_has_a_fault():
    assert [*EXPECTED] == [
        c for c, rule in registry.rules().items() if rule.is_for("torch") and not rule.needs_a_run
    ]


@each_fault
def test_fault_is_reported_until_it_is_repaired(code):
    assert linted((case(code) / "before.py").read_text()).codes == {code}
    assert repaired(code).codes == set()


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for code in EXPECTED:
        (folder / f"{code}.py").write_bytes((case(code) / "before.py").read_bytes())
        (folder / f"{code}_repaired.py").write_bytes(repaired(code).files["main.py"])
    command = [environments.interpreter(environments.TORCH), HERE / "run_programs.py"]
    done = subprocess.run([*command, *folder.iterdir()], capture_output=True, check=True)
    return {Path(path).stem: Outcome(*found) for path, found in json.loads(done.stdout).items()}


@pytest.mark.tensorflow
@pytest.mark.xdist_group("torch-faults")
@each_fault
def test_fault_shows_when_run_and_is_then_gone(code, outcomes):
    symptom, healthy = EXPECTED[code]
    assert symptom(outcomes[code]), outcomes[code]
    assert healthy(outcomes[f"{code}_repaired"]), outcomes[f"{code}_repaired"]
