"""Reading checkpoint folders: shards, the hub, and everything that can be wrong with one."""

import copy
import json
import random
import re
import shutil
from contextlib import suppress
from fnmatch import fnmatchcase

import pytest
import torch
from safetensors.torch import load_file, save_file

from engine import LLM, EngineError
from engine.checkpoints.checkpoint import Checkpoint
from engine.checkpoints.producers.methods import read_quant_config
from engine.config.fields import Fields
from engine.models.families import read_model_config
from tests.engine.references import CHECKPOINTS, copy_checkpoint

NAME = "llama_fp8_kv"
DOWN = "model.layers.1.mlp.down_proj"
IDS = [[256, 5, 9, 100]]


def logits_of(folder):
    return LLM(folder, "cpu").logits(IDS)


def refusal(folder):
    with pytest.raises(EngineError) as caught:
        LLM(folder, "cpu")
    return str(caught.value)


@pytest.fixture
def sharded(tmp_path):
    """The checkpoint in three files, with each module's tensors scattered among them."""
    folder = copy_checkpoint(NAME, tmp_path / "sharded", without=["model.safetensors"])
    tensors = load_file(CHECKPOINTS / NAME / "model.safetensors")
    files = {name: f"model-0000{i % 3 + 1}-of-00003.safetensors" for i, name in enumerate(sorted(tensors))}
    for file in set(files.values()):
        save_file({name: tensors[name] for name in files if files[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder


def test_shards_read_as_the_single_file(sharded):
    assert torch.equal(logits_of(sharded), logits_of(CHECKPOINTS / NAME))


def test_a_missing_shard_is_named(sharded):
    (sharded / "model-00002-of-00003.safetensors").unlink()
    assert "model-00002-of-00003.safetensors: missing" in refusal(sharded)


def test_a_tensor_in_two_shards_is_named(sharded):
    shutil.copyfile(
        sharded / "model-00001-of-00003.safetensors", sharded / "model-00003-of-00003.safetensors"
    )
    assert "lm_head.weight is also in model-00001" in refusal(sharded)


def test_an_index_may_not_point_out_of_its_folder(sharded):
    (sharded / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../model.safetensors"}}')
    assert "weight_map.a must name a safetensors file beside the index" in refusal(sharded)


@pytest.fixture
def downloads(sharded, tmp_path, monkeypatch):
    """Serve the sharded checkpoint as `publisher/model`, and return the folder that it is fetched to."""
    cache = tmp_path / "cache"
    cache.mkdir()

    def snapshot_download(name, allow_patterns):
        if name != "publisher/model":
            raise OSError("404 Client Error\nmuch more")
        for path in sharded.iterdir():
            if any(fnmatchcase(path.name, pattern) for pattern in allow_patterns):
                shutil.copy(path, cache)
        return str(cache)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    return cache


def test_a_hub_name_fetches_only_the_files_that_are_read(sharded, downloads):
    (sharded / "original.safetensors").write_bytes(b"the same weights in another layout")
    assert torch.equal(logits_of("publisher/model"), logits_of(sharded))
    assert not (downloads / "original.safetensors").exists()
    assert refusal("publisher/typo").endswith("the hub download failed: 404 Client Error")


def test_a_hub_model_is_refused_before_its_weights_are_fetched(sharded, downloads, monkeypatch):
    monkeypatch.setattr("engine.runtime.llm.sm_of", lambda device: 75)
    assert "no kernels for SM 75" in refusal("publisher/model")
    (sharded / "config.json").write_text('{"model_type": "mamba"}')
    assert "model_type is 'mamba'" in refusal("publisher/model")
    assert list(downloads.glob("*.safetensors")) == []


@pytest.mark.parametrize(
    ("path", "complaint"),
    [
        (CHECKPOINTS / "typo", "typo: no such folder"),
        (CHECKPOINTS / NAME / "model.safetensors", "model.safetensors: not a folder"),
        (None, "expected a folder or a hub name"),
        ("a" * 5000, "folder"),
    ],
    ids=["absent", "file", "none", "long"],
)
def test_what_is_no_folder_is_refused(path, complaint):
    assert complaint in refusal(path)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({f"{DOWN}.input_scale": None}, f"{DOWN}.input_scale is missing"),
        ({"model.layers.1.self_attn.v_proj.v_scale": None}, "1.self_attn.v_proj.v_scale is missing"),
        ({"model.layers.1.self_attn.k_scale": torch.ones(())}, "1.self_attn.k_scale is not used"),
        ({f"{DOWN}.zero_point": torch.ones(1)}, f"{DOWN}.zero_point is not used by this model"),
        ({"model.norm.weight": torch.ones(127)}, "model.norm.weight is F32 [127], not BF16 [128]"),
        ({f"{DOWN}.weight": torch.ones(128, 384)}, f"{DOWN}.weight is F32 [128, 384], not F8_E4M3"),
        ({f"{DOWN}.weight_scale": torch.tensor(torch.nan)}, f"{DOWN}.weight_scale holds a scale that is not"),
        ({f"{DOWN}.input_scale": torch.tensor(0.0)}, f"{DOWN}.input_scale holds a scale that is not"),
        (
            {"model.norm.weight": torch.arange(-1.0, 127).sqrt()},
            "model.norm.weight holds a value that is not",
        ),
    ],
    ids=[
        "missing",
        "one_cache_scale",
        "twice",
        "extra",
        "misshapen",
        "wrong_type",
        "nan_scale",
        "zero_scale",
        "nan_weight",
    ],
)
def test_a_wrong_tensor_is_named(change, complaint, tmp_path):
    def edit(tensors):
        for name, tensor in change.items():
            tensors.pop(name) if tensor is None else tensors.update({name: tensor})

    assert complaint in refusal(copy_checkpoint(NAME, tmp_path / "model", tensors=edit))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (r"\.[kv]_proj\.([kv])_scale", r".\1_scale"),
        (r"\.[kv]_scale", ".output_scale"),
        (r"\.weight_scale", ".weight_scale_inv"),
        (r"\.input_scale", ".activation_scale"),
    ],
    ids=["k_scale", "output_scale", "weight_scale_inv", "activation_scale"],
)
def test_another_producers_name_for_a_tensor(ours, theirs, tmp_path):
    def rename(tensors):
        before = set(tensors)
        tensors.update({re.sub(ours, theirs, name): tensors.pop(name) for name in before})
        assert set(tensors) != before

    assert torch.equal(
        logits_of(copy_checkpoint(NAME, tmp_path / "model", tensors=rename)), logits_of(CHECKPOINTS / NAME)
    )


def test_one_cache_scale_serves_keys_and_values(tmp_path):
    def set_scales(*names):
        def edit(tensors):
            for name in [name for name in tensors if name.endswith(("k_scale", "v_scale"))]:
                del tensors[name]
            tensors |= {
                f"model.layers.{i}.self_attn.{name}": torch.tensor(0.003) for i in (0, 1) for name in names
            }

        return logits_of(copy_checkpoint(NAME, tmp_path / "-".join(("model", *names)), tensors=edit))

    assert torch.equal(set_scales("kv_scale"), set_scales("k_scale", "v_scale"))


def test_stored_rotary_frequencies_are_ignored(tmp_path):
    stored = {f"model.layers.{i}.self_attn.rotary_emb.inv_freq": torch.ones(32) for i in (0, 1)}
    folder = copy_checkpoint(NAME, tmp_path / "model", tensors=lambda tensors: tensors.update(stored))
    assert torch.equal(logits_of(folder), logits_of(CHECKPOINTS / NAME))


@pytest.mark.parametrize(
    ("scaling", "positions"),
    [
        ({}, 16384),
        ({"original_max_position_embeddings": 3072}, 12288),
        ({"original_max_position_embeddings": 2048}, 4096),
        ({"original_max_position_embeddings": 512}, 4096),
    ],
)
def test_yarn_lengthens_the_context_unless_the_config_has_done_so(scaling, positions, tmp_path):
    yarn = {"rope_scaling": {"type": "yarn", "factor": 4.0} | scaling}
    folder = copy_checkpoint(NAME, tmp_path / "model", config=lambda values: values.update(yarn))
    assert Checkpoint.open(folder).config.max_positions == positions


def test_the_generation_config_falls_back_to_the_models(tmp_path):
    folder = copy_checkpoint(NAME, tmp_path / "model", config=lambda c: c.update(repetition_penalty=1.5))
    assert Checkpoint.open(folder).repetition_penalty == 1
    (folder / "generation_config.json").unlink()
    assert Checkpoint.open(folder).repetition_penalty == 1.5


def test_cache_scales_that_the_configuration_does_not_mention_are_named(tmp_path):
    folder = copy_checkpoint(
        NAME,
        tmp_path / "model",
        config=lambda c: c["quantization_config"].pop("kv_cache_scheme"),
        without=["hf_quant_config.json"],
    )
    assert "model.layers.0.self_attn.k_proj.k_scale is not used" in refusal(folder)


def test_a_truncated_file_names_the_tensor_that_was_cut(tmp_path):
    path = copy_checkpoint(NAME, tmp_path / "model") / "model.safetensors"
    whole = path.read_bytes()
    size = int.from_bytes(whole[:8], "little")
    start, _ = json.loads(whole[8 : 8 + size])[f"{DOWN}.weight"]["data_offsets"]
    for content, complaint in (
        (whole[: 8 + size + start + 5], f"truncated inside {DOWN}.weight"),
        (whole[:100], "truncated inside its header"),
        (b"", "truncated inside its header"),
        (b"version https://example.org/spec/v1\n", "a Git LFS pointer"),
        (b"<html>Not found</html>", "not a safetensors file"),
    ):
        path.write_bytes(content)
        assert f"model.safetensors: {complaint}" in refusal(path.parent)


def test_a_pickle_is_never_read(tmp_path):
    folder = copy_checkpoint(NAME, tmp_path / "model")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert "only safetensors are read" in refusal(folder)


@pytest.mark.parametrize("absent", ["file", "section"])
def test_either_place_for_the_quantization_is_enough(absent, tmp_path):
    changes = (
        {"without": ["hf_quant_config.json"]}
        if absent == "file"
        else {"config": lambda c: c.pop("quantization_config")}
    )
    assert (
        Checkpoint.open(copy_checkpoint(NAME, tmp_path / "model", **changes)).quant
        == Checkpoint.open(CHECKPOINTS / NAME).quant
    )


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"model_type": "mamba"}, "config.json: model_type is 'mamba', but should be gpt_oss or llama"),
        ({"hidden_size": None}, "config.json: hidden_size is missing"),
        (
            {"rms_norm_eps": "small"},
            "config.json: transformers refuses it: Validation error for field 'rms_norm_eps'",
        ),
        ({"is_causal": False}, "is_causal must be true"),
        ({"per_layer_config": {"1": {"rms_norm_eps": 0.1}}}, "per_layer_config is not supported"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor must be 1"),
        ({"rope_scaling": {"type": "yarn", "factor": "4"}}, "rope_scaling.factor is '4'"),
        (
            {"rope_parameters": {"rope_theta": 1e6}, "rope_scaling": {"type": "yarn", "factor": 4.0}},
            "rope_scaling replaces rope_parameters, so it must repeat rope_theta (1000000.0)",
        ),
        ({"hidden_size": "128"}, "hidden_size is '128', but should be a valid integer"),
        (
            {"num_hidden_layers": 10**9},
            "num_hidden_layers is 1000000000, but should be less than or equal to 1024",
        ),
        ({"num_key_value_heads": 3}, "does not divide 4 heads"),
        ({"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ({"rope_parameters": {"rope_type": "longrope"}}, "rope_parameters.rope_type is 'longrope'"),
        ({"quantization_config": {"quant_algo": "NVFP4"}}, "is FP8, but config.json has NVFP4"),
        ({"quantization_config": {"quant_algo": "FP8", "ignore": ["re:("]}}, "not a regular expression"),
    ],
    ids=lambda value: "" if isinstance(value, str) else next(iter(value)),
)
def test_a_wrong_configuration_names_its_key(change, complaint, tmp_path):
    assert complaint in refusal(copy_checkpoint(NAME, tmp_path / "model", config=lambda c: c.update(change)))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{\n"a": 1,\n"b" 2}', "config.json:3: not JSON"),
        ("[]", "expected a JSON object"),
        ("[" * 100000, "nested too deeply"),
    ],
    ids=["syntax", "list", "deep"],
)
def test_a_configuration_that_is_no_json_object(content, complaint, tmp_path):
    (tmp_path / "config.json").write_text(content)
    assert complaint in refusal(tmp_path)


def test_a_file_in_utf_16_is_refused_with_the_cause(tmp_path):
    (tmp_path / "config.json").write_text("{}", "utf-16")
    assert "config.json: not UTF-8 text" in refusal(tmp_path)


def test_files_saved_on_windows_read_as_the_clean_ones(tmp_path):
    folder = copy_checkpoint(NAME, tmp_path / "model")
    for path in folder.glob("*.json"):
        path.write_text(re.sub('"FP8"', '"fp8"', path.read_text("utf-8")), "utf-8-sig", newline="\r\n")
    clean = LLM(CHECKPOINTS / NAME, "cpu").generate("Hello", max_new_tokens=2)
    assert LLM(folder, "cpu").generate("Hello", max_new_tokens=2) == clean


def test_a_folder_from_a_newer_release_is_refused(tmp_path):
    folder = copy_checkpoint(NAME, tmp_path / "model")
    (folder / "stagebot_engine.json").write_text('{"version": 2}')
    assert "a newer release" in refusal(folder)


@pytest.mark.parametrize(
    "name",
    [
        "gpt_oss_mxfp4",
        "llama_ct_fp8_dynamic",
        "nemotron_nvfp4",
        "qwen3_ct_nvfp4",
        "qwen2_ct_fp8_kv",
        "llama_mixed_fp8",
        "llama_fbgemm_fp8",
    ],
)
def test_a_damaged_configuration_is_read_or_refused_and_never_crashes(name):
    original, draw = json.loads((CHECKPOINTS / name / "config.json").read_text()), random.Random(0)
    oddities = [
        None,
        True,
        -1,
        0,
        1,
        3,
        0.5,
        1e-320,
        1e300,
        10**400,
        float("nan"),
        "",
        "yarn",
        [],
        [1],
        {},
        {"a": 1},
    ]
    read = 0
    for _ in range(400):
        values = section = copy.deepcopy(original)
        key = draw.choice(sorted(section))
        while isinstance(section[key], dict) and section[key] and draw.random() < 0.9:
            section = section[key]
            key = draw.choice(sorted(section))
        section[key] = draw.choice(oddities)
        with suppress(EngineError):
            config = read_model_config(Fields(values, "config.json"))
            read_quant_config(Fields(values, "config.json"), Fields({}, "absent"))
            assert (
                config.heads % config.kv_heads == 0
                and 0 < 2 * len(config.rope.frequencies) <= config.head_size
            )
            read += 1
    assert 40 < read < 360
