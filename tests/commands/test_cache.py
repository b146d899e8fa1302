import json

import numpy as np
import onnx
import pytest
from onnx import parser

MODEL = """<ir_version: 8, opset_import: ["": 17]>
product (float[4, 4] x) => (float[4, 4] y) { y = MatMul(x, x) }"""


def run(tenon):
    return tenon.run(parser.parse_model(MODEL), {"x": np.eye(4, dtype=np.float32)})[1]


@pytest.fixture
def exported(tenon, tmp_path):
    assert run(tenon)["tuned"] > 0
    path = tmp_path / "fleet é.json"
    assert tenon("cache", "export", path).returncode == 0
    return path


def test_an_export_spares_another_machine_the_tuning(tenon, exported):
    entries = tenon.json("cache", "list")["entries"]
    assert entries == json.loads(exported.read_text())["entries"]
    assert entries[0]["winner"]["id"] in tenon("cache", "list").stdout
    assert tenon.json("cache", "clear") == {"removed": len(entries)}
    assert tenon.json("cache", "list")["entries"] == []
    imported = tenon.json("cache", "import", exported)
    assert imported == {"imported": len(entries), "for_absent_devices": 0}
    assert tenon("cache", "export").stdout == exported.read_text()
    assert run(tenon)["tuned"] == 0


def test_a_bad_import_names_its_cause_and_changes_nothing(tenon, exported, tmp_path):
    good = exported.read_text()
    exported.write_text(good.replace('"key_version":1', '"key_version":2'))
    assert '"key_version" is 2' in tenon.fails(1, "cache", "import", exported)
    assert "No such file" in tenon.fails(1, "cache", "import", tmp_path / "absent")
    assert "FILE" in tenon.fails(2, "cache", "import")
    assert tenon("cache", "export").stdout == good


def test_the_default_folder_is_under_the_users_cache(tenon, tmp_path):
    result = tenon("cache", "list", "--json", TENON_CACHE_DIR="", XDG_CACHE_HOME=str(tmp_path))
    assert json.loads(result.stdout) == {"folder": str(tmp_path / "tenon"), "entries": []}


@pytest.mark.parametrize("folder", ["", "a file", "a file/below"])
def test_tuning_that_cannot_be_kept_is_reported(tenon, tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a file").touch()
    onnx.save(parser.parse_model(MODEL), "m.onnx")
    for command, status in ("run", 0), ("tune", 1):
        arguments = [command, "m.onnx", "--device", "host"]
        result = tenon(*arguments, TENON_CACHE_DIR=folder, HOME="", XDG_CACHE_HOME="")
        assert result.returncode == status and "the tuning is not kept" in result.stderr


@pytest.mark.parametrize("command", ["list", "export", "clear"])
def test_without_a_home_the_folder_is_asked_for(tenon, command):
    result = tenon("cache", command, TENON_CACHE_DIR="", HOME="", XDG_CACHE_HOME="")
    assert result.returncode == 1 and "set TENON_CACHE_DIR" in result.stderr
