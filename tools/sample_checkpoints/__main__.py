"""Writes tiny checkpoints with their real producers, each with reference logits from outside the engine.

    pip install torch transformers accelerate nvidia-modelopt compressed-tensors
    python -m tools.sample_checkpoints [NAME ...]

It needs no GPU and no network. Each folder's `expected.safetensors` holds `input_ids` and some of these
float32 tensors, and its metadata has the libraries' versions:

    logits_unquantized          a model that is not quantized
    logits_weight_only          quantized weights, with exact activations and cache
    logits_quantized            quantized weights and activations
    logits_quantized_kv         the same with an FP8 cache
    probe_input, probe_output   what the first layer's `down_proj` took and gave
"""

import argparse
import shutil
from importlib.metadata import version
from pathlib import Path

import torch
from safetensors.torch import save_file

from tools.sample_checkpoints import with_compressed_tensors, with_modelopt, with_transformers
from tools.sample_checkpoints.models import INPUT_IDS

WRITERS = with_transformers.WRITERS | with_modelopt.WRITERS | with_compressed_tensors.WRITERS
LIBRARIES = ("torch", "transformers", "nvidia-modelopt", "compressed-tensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(WRITERS)}")
    parser.add_argument("--output", type=Path, default=Path("tests/engine/sample_checkpoints"))
    options = parser.parse_args()
    if unknown := set(options.names) - set(WRITERS):
        parser.error(f"no checkpoint is named {unknown.pop()}")
    torch.set_grad_enabled(False)
    for name in options.names or WRITERS:
        folder = options.output / name
        shutil.rmtree(folder, ignore_errors=True)
        expected = WRITERS[name](folder) | {"input_ids": INPUT_IDS}
        tensors = {key: tensor.contiguous() for key, tensor in expected.items()}
        save_file(tensors, folder / "expected.safetensors", {each: version(each) for each in LIBRARIES})
        print(f"Wrote {folder}")


if __name__ == "__main__":
    main()
