"""The checkpoints, engines and transformers that a release saved compute today what they computed then."""

import json

import pytest
import torch
from safetensors.torch import load_file

from engine import LLM, visual
from engine.cli import main
from tests.released.archive import DATA
from tests.released.comparing import losses

# Another processor may round a sum differently, and so flip an activation's FP8 code.
TOLERANCE = 0.005


def recorded(marker):
    folders = sorted(path.parent for path in DATA.glob(f"*/models/*/{marker}"))
    assert folders
    return pytest.mark.parametrize("folder", folders, ids=lambda path: f"{path.parts[-3]}-{path.name}")


def relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


def tensors(folder):
    return {
        name: (tensor.dtype, tensor.shape, tensor.flatten().view(torch.uint8).numpy().tobytes())
        for path in folder.glob("*.safetensors")
        for name, tensor in load_file(path).items()
    }


@recorded("built")
@pytest.mark.parametrize("kind", ["converted", "built"])
def test_a_language_model_generates_the_same_tokens(folder, kind):
    shown = json.loads((folder / "shown.json").read_text())
    expected = shown[kind]

    llm = LLM(folder / kind, device="cpu", dtype="float32")
    completion = llm.generate(shown["prompt"], max_new_tokens=len(expected["token_ids"]), stop_token_ids=[])

    assert (list(completion.token_ids), completion.text) == (expected["token_ids"], expected["text"])
    logits = llm.logits(torch.tensor([expected["token_ids"]]))[0, -1]
    assert relative_error(logits, torch.tensor(expected["logits"])) < TOLERANCE


@recorded("built")
def test_an_engine_runs_with_its_recorded_options(folder):
    options = json.loads((folder / "built/stagebot_engine.json").read_text())["plan"]["options"]
    tokens = torch.arange(20)[None]

    built = LLM(folder / "built", device="cpu", dtype="float32")
    converted = LLM(folder / "converted", device="cpu", dtype="float32", **options)

    assert torch.equal(built.logits(tokens), converted.logits(tokens))


@recorded("built")
def test_building_again_gives_the_same_kernel_names_and_tensors(folder, tmp_path):
    old, new = folder / "built", tmp_path / "built"
    options = json.loads((folder / "shown.json").read_text())["build_options"]

    assert not main(
        ["build", "--checkpoint_dir", str(folder / "converted"), "--output_dir", str(new), *options]
    )

    assert losses(*(json.loads((side / "stagebot_engine.json").read_text()) for side in (old, new))) == []
    assert tensors(new) == tensors(old)


@recorded("transformer")
@torch.no_grad()
def test_a_saved_transformer_predicts_the_same(folder):
    inputs = load_file(folder / "shown.safetensors")
    expected = inputs.pop("output")

    transformer = visual.load_transformer(folder / "transformer", dtype=torch.float32)

    assert relative_error(transformer(**inputs).sample, expected) < TOLERANCE
    loaded = {name: tensor.dtype for name, tensor in transformer.state_dict().items()}
    codes = {
        name for name, (dtype, *_) in tensors(folder / "transformer").items() if dtype == torch.float8_e4m3fn
    }
    assert {name for name in loaded if loaded[name] == torch.float8_e4m3fn} == codes != set()
