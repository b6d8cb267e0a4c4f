import importlib.util

import pytest

# The engine can be installed without its `visual` extra.
if importlib.util.find_spec("diffusers") is None:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(params=["flux1", "flux2", "wan", "ltx2", "cosmos3", "qwen_image"])
def family(request):
    return request.param


@pytest.fixture(scope="session")
def pipeline_folder(tmp_path_factory):
    """A function from a family to the folder of its tiny pipeline, which tests must not change."""
    from tests.engine.visual import tiny_pipelines

    root = tmp_path_factory.mktemp("pipelines")

    def folder(family):
        if not (root / family).exists():
            tiny_pipelines.save(family, root / family)
        return root / family

    return folder


@pytest.fixture
def quantizations(monkeypatch):
    """The shape of each input that a row-wise layer has quantized."""
    from engine.visual import rowwise_linear

    shapes = []
    quantize_tokens = rowwise_linear.quantize_tokens
    monkeypatch.setattr(
        rowwise_linear, "quantize_tokens", lambda x: shapes.append(x.shape) or quantize_tokens(x)
    )
    return shapes
