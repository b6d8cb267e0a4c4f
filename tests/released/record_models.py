"""Has a release convert, build and quantize small models, and saves the folders with what they computed."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import diffusers
import torch
from safetensors.torch import load_file, save_file

from engine import LLM, visual
from tests.released.archive import write_json
from tests.released.installation import ROOT, command

# The other models get a vocabulary of 48 and no tokenizer, which halves their size.
WITH_TOKENIZER = "llama_bf16"
# By the name of one of the release's test checkpoints: the options of `convert`, and those of `build`.
LANGUAGE_MODELS = {
    "llama_bf16": ("--quant_algo FP8_PER_CHANNEL_PER_TOKEN", "--sm 90 --use_custom_cublas_mm"),
    "nemotron_fp8_kv": ("--dtype float16", "--sm 89"),
    "gpt_oss_mxfp4": ("", "--sm 90 --quantize_activations"),
    "llama_nvfp4": ("", "--sm 100 --no-quantize_activations"),
}
FLUX = {
    "num_layers": 1,
    "num_single_layers": 1,
    "num_attention_heads": 1,
    "attention_head_dim": 16,
    "in_channels": 16,
    "joint_attention_dim": 16,
    "pooled_projection_dim": 16,
    "axes_dims_rope": (4, 6, 6),
}


def shrink(source, target):
    """Copy a test checkpoint with one layer, a quarter as wide, so that the recording stays small."""
    config = json.loads((source / "config.json").read_text())
    left_out, vocabulary = ["*.safetensors"], config["vocab_size"]
    if source.name != WITH_TOKENIZER:
        left_out += ["tokenizer*", "generation_config.json"]
        config |= {"vocab_size": 48, "bos_token_id": 0, "eos_token_id": 1}
    shutil.copytree(source, target, ignore=shutil.ignore_patterns(*left_out))
    tensors = {}
    for name, tensor in load_file(source / "model.safetensors").items():
        shape = [config["vocab_size"] if n == vocabulary else n // 4 for n in tensor.shape]
        if "sinks" in name or "router" in name or "experts" in name:
            shape[0] = tensor.shape[0]
        if "experts" in name:
            # MXFP4 comes in groups of 32 inputs, of 16 bytes each. One group is kept.
            shape[1:] = [64 if "gate_up" in name else 32, 1, 16][: tensor.dim() - 1]
        if "layers.1." not in name:
            tensors[name] = tensor[tuple(map(slice, shape))].contiguous()
    save_file(tensors, target / "model.safetensors")
    config |= {key: config[key] // 4 for key in ("hidden_size", "head_dim", "intermediate_size")}
    config["num_hidden_layers"] = 1
    if config["model_type"] == "gpt_oss":
        config |= {"intermediate_size": 32, "layer_types": config["layer_types"][:1]}
    (target / "config.json").write_text(json.dumps(config))


def record_language_model(name, convert_options, build_options, target):
    def run(*words):
        subprocess.run([*command("stagebot-engine"), *words], check=True)

    converted, built = target / "converted", target / "built"
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, name)
        shrink(ROOT / "tests/engine/sample_checkpoints" / name, source)
        run("convert", "--model_dir", source, "--output_dir", converted, *convert_options.split())
    run("build", "--checkpoint_dir", converted, "--output_dir", built, *build_options.split())

    prompt = "The release wrote this." if name == WITH_TOKENIZER else list(range(2, 24))
    shown = {"prompt": prompt, "build_options": build_options.split()}
    for folder in (converted, built):
        # In float32, the tokens do not depend on how a processor rounds bfloat16.
        llm = LLM(folder, device="cpu", dtype="float32")
        completion = llm.generate(prompt, max_new_tokens=12, stop_token_ids=[])
        logits = llm.logits(torch.tensor([completion.token_ids]))[0, -1]
        shown[folder.name] = {
            "token_ids": list(completion.token_ids),
            "text": completion.text,
            "logits": [round(value, 6) for value in logits.tolist()],
        }
    write_json(target / "shown.json", shown)


@torch.no_grad()
def record_transformer(quant_algo, target):
    torch.manual_seed(0)
    transformer = diffusers.FluxTransformer2DModel(**FLUX).eval().to(torch.bfloat16)
    visual.quantize(transformer, {"quant_algo": quant_algo}).save_pretrained(target / "transformer")
    inputs = {
        "hidden_states": torch.randn(1, 8, 16),
        "encoder_hidden_states": torch.randn(1, 4, 16),
        "pooled_projections": torch.randn(1, 16),
        "timestep": torch.tensor([0.5]),
        "img_ids": torch.rand(8, 3),
        "txt_ids": torch.zeros(4, 3),
    }
    output = visual.load_transformer(target / "transformer", dtype=torch.float32)(**inputs).sample
    save_file(inputs | {"output": output.contiguous()}, target / "shown.safetensors")


def main(target):
    for name, options in LANGUAGE_MODELS.items():
        record_language_model(name, *options, target / name)
    record_transformer("FP8", target / "flux1_fp8")
    record_transformer("FP8_PER_CHANNEL_PER_TOKEN", target / "flux1_fp8_rowwise")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
