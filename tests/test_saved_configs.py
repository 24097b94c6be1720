"""Legacy classes in a model's saved JSON or YAML."""

from __future__ import annotations

import json
import zipfile
from pathlib import Path

import pytest
import yaml
from scratch import findings, lint

from precision_lint.frameworks.keras.saved_config import legacy_entries
from precision_lint.source.document import SourceError
from precision_lint.source.loading import load

FIXED = {"class_name": "FixedLossScale", "config": {"loss_scale_value": 128.0}}
DYNAMIC = {"dynamic": True, "initial_scale": 1024.0, "dynamic_growth_steps": 50}
MODEL = {
    "a_note": "PolicyV1",
    "layers": [
        {"class_name": "PolicyV1", "config": {"name": "mixed_float16", "loss_scale": FIXED}},
        {"class_name": "PolicyV1", "config": {"name": "mixed_float16", "loss_scale": None}},
        {"class_name": "Policy", "config": {"name": "mixed_float16"}},
    ],
    "optimizer": {"class_name": "LossScaleOptimizerV1", "config": DYNAMIC},
}


def entries(name: str, data: bytes) -> list[tuple[str, str | None]]:
    document = load(Path(name), data)
    assert not document.is_python
    found = legacy_entries(document)
    assert all(entry.class_name in document.text[entry.start : entry.end] for entry in found)
    return [(entry.class_name, entry.loss_scale) for entry in found]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.json", json.dumps(MODEL).encode()),
        ("a.JSON", json.dumps(MODEL, indent="\t").replace("\n", "\r\n").encode("utf-16")),
        ("a.yaml", yaml.dump({**MODEL, "shape": (1, 2)}).encode()),
        ("a.yml", yaml.dump(MODEL, default_flow_style=True).encode("utf-8-sig")),
    ],
    ids=["json", "utf-16", "yaml", "flow"],
)
def test_entries_and_their_scales(name: str, data: bytes) -> None:
    assert entries(name, data) == [
        ("PolicyV1", "a fixed loss scale of 128"),
        ("PolicyV1", None),
        (
            "LossScaleOptimizerV1",
            "a dynamic loss scale that starts at 1024 and grows every 50 steps",
        ),
    ]


def test_a_config_stored_as_a_string_is_read() -> None:
    data = json.dumps({"model_config": json.dumps(MODEL)})
    assert ("PolicyV1", "a fixed loss scale of 128") in entries("a.json", data.encode())


def test_aliases_are_reported_once_however_they_multiply() -> None:
    lines = ["a0: &a0 {class_name: PolicyV1}  # class_name: PolicyV1"]
    lines += [f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 80)]
    assert entries("a.yaml", "\n".join(lines).encode()) == [("PolicyV1", None)]


@pytest.mark.parametrize(("name", "cause"), [("a.json", "valid JSON"), ("a.yaml", "valid YAML")])
def test_a_broken_config_names_its_cause(name: str, cause: str) -> None:
    with pytest.raises(SourceError, match=cause):
        entries(name, b'{"class_name": "PolicyV1", ')


def test_a_policy_from_before_tensorflow_2_4_is_known_by_its_scale() -> None:
    policies = [
        {"class_name": "Policy", "config": {"name": "mixed_float16", "loss_scale": scale}}
        for scale in (FIXED, "dynamic", None)
    ]
    expected = [("Policy", "a fixed loss scale of 128"), ("Policy", "a dynamic loss scale")]
    assert entries("a.yaml", yaml.dump(policies).encode()) == expected
    assert entries("a.json", json.dumps([json.dumps(policies[0])]).encode()) == expected[:1]


def test_the_config_in_a_keras_archive_is_checked(tmp_path: Path) -> None:
    for name, config in {"old.keras": MODEL, "new.keras": {"class_name": "Dense"}}.items():
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("config.json", json.dumps(config))
    assert findings(tmp_path, "old.keras", "new.keras") == [("old.keras", 1, "PRC114")] * 3


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.h5", b"\x89HDF\r\n\x1a\n\0", "are not read"),
        ("a.keras", b"\x89HDF\r\n\x1a\n\0", "are not read"),
        ("saved_model.PB", b"x = 1", "are not read"),
        ("weights", b"\x89HDF\r\n\x1a\n\0", "are not read"),
        ("a.keras", b"PK\x03\x04\x89", "damaged"),
        ("a.keras", b"PK\x05\x06" + bytes(18), "holds no config.json"),
    ],
)
def test_a_binary_model_is_not_python(tmp_path: Path, name: str, data: bytes, cause: str) -> None:
    (tmp_path / name).write_bytes(data)
    result = lint(tmp_path, "--fix", name)
    assert result.returncode == 1 and cause in result.stdout and "`.json` file" in result.stdout
    assert "UTF-8" not in result.stdout and (tmp_path / name).read_bytes() == data
