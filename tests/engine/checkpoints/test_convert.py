"""`stagebot-engine convert`, and how it and `build` write a folder."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from engine import LLM
from engine.checkpoints import convert as converting
from engine.checkpoints.checkpoint import Checkpoint
from engine.checkpoints.shards import write_shards
from engine.checkpoints.tensor_specs import module_specs
from engine.cli import main
from tests.engine.references import CHECKPOINTS, copy_checkpoint, decoder_of, error, expected

ROWWISE = ("--quant_algo", "fp8_per_channel_per_token")
PLAIN = CHECKPOINTS / "llama_bf16"


def convert(source, output, *options):
    return main(["convert", "--model_dir", str(source), "--output_dir", str(output), *options])


def tensors_in(folder):
    return {name: t for path in folder.glob("model*.safetensors") for name, t in load_file(path).items()}


@pytest.mark.parametrize("name", sorted(path.name for path in CHECKPOINTS.iterdir()))
def test_every_format_is_the_same_after_convert_and_build(name, tmp_path):
    assert convert(CHECKPOINTS / name, tmp_path / "converted") == 0
    assert (
        main(["build", "--checkpoint_dir", f"{tmp_path}/converted", "--output_dir", f"{tmp_path}/built"]) == 0
    )
    ids = expected(name)["input_ids"][:, :6]
    assert torch.equal(LLM(tmp_path / "built", "cpu").logits(ids), LLM(CHECKPOINTS / name, "cpu").logits(ids))


def test_the_tokenizer_the_templates_and_the_generation_config_are_kept(tmp_path):
    source = copy_checkpoint("llama_bf16", tmp_path / "source")
    files = {
        "generation_config.json": '{"repetition_penalty": 1.1}',
        "special_tokens_map.json": '{"bos_token": "<s>"}',
        "added_tokens.json": "{}",
        "merges.txt": "a b",
        "tokenizer.model": "pieces",
        "chat_template.jinja": "chat",
        "additional_chat_templates/tool_use.jinja": "tools",
    }
    (source / "additional_chat_templates").mkdir()
    for name, text in files.items():
        (source / name).write_text(text)

    assert convert(source, tmp_path / "converted") == convert(source, tmp_path / "converted") == 0
    assert (
        main(["build", "--checkpoint_dir", f"{tmp_path}/converted", "--output_dir", f"{tmp_path}/built"]) == 0
    )

    assert {name: (tmp_path / "built" / name).read_text() for name in files} == files
    assert Checkpoint.open(tmp_path / "built").repetition_penalty == 1.1


def test_quantizing_gives_the_bytes_that_modelopt_exports(tmp_path, capsys):
    assert convert(PLAIN, tmp_path / "out", *ROWWISE) == 0
    assert "100%" in capsys.readouterr().err
    got, want = tensors_in(tmp_path / "out"), tensors_in(CHECKPOINTS / "llama_fp8_rowwise")
    assert got.keys() == want.keys()
    for name in want:
        assert got[name].dtype == want[name].dtype and torch.equal(got[name].float(), want[name].float()), (
            name
        )
    reference = expected("llama_fp8_rowwise")
    logits = LLM(tmp_path / "out", "cpu", "float32").logits(reference["input_ids"])
    assert error(logits, reference["logits_quantized"]) < 0.03


def test_an_excluded_layer_equals_bfloat16_bit_for_bit(tmp_path):
    assert (
        convert(
            PLAIN, tmp_path / "out", *ROWWISE, "--exclude_modules", "model.layers.0.mlp", "*.1.mlp.gate_proj"
        )
        == 0
    )
    mixed, plain = (decoder_of(LLM(folder, "cpu")).blocks for folder in (tmp_path / "out", PLAIN))
    x = torch.randn(5, 128, generator=torch.Generator().manual_seed(0)).bfloat16()
    assert torch.equal(mixed[0].mlp(x), plain[0].mlp(x))
    assert 0.005 < error(mixed[1].mlp(x), plain[1].mlp(x)) < 0.1


def test_dtype_casts_all_but_codes_and_scales(tmp_path):
    assert convert(CHECKPOINTS / "llama_fp8_kv", tmp_path / "out", "--dtype", "float16") == 0
    tensors = tensors_in(tmp_path / "out")
    assert {t.dtype for name, t in tensors.items() if "scale" in name} == {torch.float32}
    assert {t.dtype for name, t in tensors.items() if "scale" not in name} == {
        torch.float16,
        torch.float8_e4m3fn,
    }
    assert LLM(tmp_path / "out", "cpu").dtype == torch.float16


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        ("llama_bf16", ["--quant_algo", "INT3"], "cannot quantize to INT3"),
        ("llama_bf16", ["--quant_algo", "NVFP4"], "cannot quantize to NVFP4"),
        ("llama_bf16", [*ROWWISE, "--exclude_modules", "*.w1"], "'*.w1' is not a glob that matches"),
        ("llama_bf16", ["--exclude_modules", "*"], "applies only when"),
        ("llama_nvfp4", ROWWISE, "already quantized"),
        ("gpt_oss_bf16", ROWWISE, "a model with experts runs unquantized or in MXFP4"),
    ],
    ids=["unknown", "uncalibrated", "no_match", "nothing_to_exclude", "twice", "experts"],
)
def test_a_wrong_request_writes_nothing(name, options, complaint, tmp_path, capsys):
    assert convert(CHECKPOINTS / name, tmp_path / "out", *options) == 2
    assert complaint in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_only_an_earlier_output_is_replaced(tmp_path, capsys):
    source, output = copy_checkpoint("llama_bf16", tmp_path / "source"), tmp_path / "out"
    assert convert(source, output) == 0
    assert convert(source, output, "--dtype", "float32") == 0
    assert Checkpoint.open(output).dtype == torch.float32

    (output / "notes.txt").write_text("mine")
    assert convert(source, output) == convert(output, source) == convert(source, source) == 2
    assert "holds notes.txt" in capsys.readouterr().err
    assert (output / "notes.txt").exists() and (source / "model.safetensors").exists()


def test_a_value_that_the_dtype_cannot_hold_is_named(tmp_path, capsys):
    source = copy_checkpoint(
        "llama_bf16", tmp_path / "source", tensors=lambda t: t["lm_head.weight"][9].add_(1e5)
    )
    assert convert(source, tmp_path / "out", "--dtype", "float16") == 2
    assert "lm_head.weight holds a value that is not finite in float16" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [source]


def test_a_folder_that_cannot_be_replaced_is_refused_at_the_start(tmp_path, capsys, monkeypatch):
    (tmp_path / "volume").mkdir()
    monkeypatch.setattr(Path, "is_mount", lambda path: path.name == "volume")
    assert convert(PLAIN, tmp_path / "volume") == 2
    monkeypatch.undo()
    monkeypatch.chdir(tmp_path / "volume")
    assert convert(PLAIN, ".") == 2
    assert capsys.readouterr().err.count("name a new folder inside it") == 2
    assert convert(PLAIN, "new") == 0


def test_what_a_dead_process_left_is_cleared_and_a_live_one_is_left_alone(tmp_path, monkeypatch):
    (tmp_path / ".out[1].partial-0123abcd").mkdir()
    (tmp_path / ".out[1].partial-0123abcd/model-00001.safetensors").write_bytes(b"half")
    quantize = converting.quantize_fp8_rowwise

    def convert_meanwhile(weight):
        monkeypatch.undo()
        assert convert(PLAIN, tmp_path / "out[1]") == 0
        return quantize(weight)

    monkeypatch.setattr(converting, "quantize_fp8_rowwise", convert_meanwhile)
    assert convert(PLAIN, tmp_path / "out[1]", *ROWWISE) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["out[1]"]
    assert tensors_in(tmp_path / "out[1]").keys() == tensors_in(CHECKPOINTS / "llama_fp8_rowwise").keys()


def fill_the_disk():
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        (fill_the_disk, 2),
        (lambda: signal.raise_signal(signal.SIGINT), 130),
        (lambda: signal.raise_signal(signal.SIGTERM), 143),
    ],
    ids=["disk_full", "interrupted", "killed"],
)
def test_a_failure_midway_leaves_the_earlier_output_and_nothing_else(
    failure, status, tmp_path, monkeypatch, request
):
    # A shell starts a background job with interrupts ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    assert convert(PLAIN, tmp_path / "out") == 0
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    monkeypatch.setattr(converting, "quantize_fp8_rowwise", lambda weight: failure())

    with pytest.raises(SystemExit) as ending:
        sys.exit(convert(PLAIN, tmp_path / "out", *ROWWISE))
    assert ending.value.code == status
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


_MEASURE = """
import re, sys
from engine.checkpoints import convert
from engine.cli import main

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10

main(["convert", "--model_dir", sys.argv[1], "--output_dir", sys.argv[3]])
before = peak()
main(["convert", "--model_dir", sys.argv[2], "--output_dir", sys.argv[3]])
print(peak() - before)
"""


@pytest.mark.slow
def test_convert_holds_about_one_shard(tmp_path):
    shard_bytes, source = 40 << 20, tmp_path / "large"
    source.mkdir()
    values = json.loads((PLAIN / "config.json").read_text())
    (source / "config.json").write_text(
        json.dumps(values | {"hidden_size": 1024, "intermediate_size": 2048, "num_hidden_layers": 32})
    )
    model = Checkpoint.open(source)
    specs = (
        (m.name + key, spec)
        for m in module_specs(model.config, model.quant)
        for key, spec in m.published.items()
    )
    write_shards(
        ((name, torch.ones(spec.shape, dtype=torch.bfloat16)) for name, spec in specs), source, shard_bytes
    )
    assert len(list(source.glob("*.safetensors"))) > 10

    command = [sys.executable, "-c", _MEASURE, PLAIN, source, tmp_path / "out"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[3], text=True)
    assert int(output.split()[-1]) < 2.5 * shard_bytes
