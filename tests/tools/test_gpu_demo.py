"""The demo needs a GPU, so these check without one that it still fits the project."""

import pytest
import yaml

from tests.fakes.gpus import FakeGpus
from tools import gpu_demo


@pytest.mark.parametrize("call", [gpu_demo.QUANTIZE_ON_GPU, gpu_demo.QUANTIZE_ON_CPU])
def test_the_line_that_it_breaks_is_still_there(call):
    (text,) = gpu_demo.broken_scale(call).values()

    assert text.count("input_scale * 2") == 1


def test_the_stage_table_is_cut_and_fitted_to_the_gpu(tmp_path, monkeypatch):
    FakeGpus(tmp_path, monkeypatch).install(("NVIDIA L40S", "8.9"))

    text, sm = gpu_demo.cut_stage_table("H100-PyTorch")

    table = yaml.safe_load(text)
    assert [stage["name"] for stage in table["stages"]] == ["CPU-Build", "H100-PyTorch"]
    assert table["platforms"]["h100"]["sm"] == sm == 89


def test_ignored_files_stay_behind_without_a_checkout(tmp_path, monkeypatch):
    project = tmp_path / "project"
    (project / "build").mkdir(parents=True)
    for name, text in {".gitignore": "/build/\n", "code.py": "", "build/code.o": ""}.items():
        (project / name).write_text(text)
    monkeypatch.setattr(gpu_demo, "ROOT", project)

    assert sorted(gpu_demo.project_files(tmp_path)) == [".gitignore", "code.py"]
