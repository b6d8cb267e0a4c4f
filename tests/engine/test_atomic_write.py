"""`checkpoints/test_convert.py` and `visual/test_cli.py` test failures and leftovers through the commands."""

from pathlib import Path

import pytest

from engine import EngineError
from engine.atomic_write import atomic_write


def test_a_file_never_replaces_a_folder(tmp_path):
    (tmp_path / "cat.png").mkdir()
    (tmp_path / "cat.png/mine").write_text("mine")

    with pytest.raises(EngineError, match="cannot write there"), atomic_write(tmp_path / "cat.png") as draft:
        draft.write_text("image")

    assert [path.name for path in tmp_path.rglob("*")] == ["cat.png", "mine"]


def test_the_old_folder_is_put_back_if_the_last_rename_fails(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(5, "Input/output error")

    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").write_text("old")
    monkeypatch.setattr(Path, "replace", fail)

    with pytest.raises(EngineError, match="Input/output error"), atomic_write(tmp_path / "out") as draft:
        draft.mkdir()

    assert [path.name for path in tmp_path.rglob("*")] == ["out", "old"]
