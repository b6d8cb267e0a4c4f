"""One process of `test_tensor_parallel.py`. Arguments: `RANK BACKEND DEVICE FOLDER MODEL...`."""

import sys
from pathlib import Path

import torch
from torch import distributed

from engine import LLM
from tests.engine.references import decoder_of, expected


def main(rank, backend, device, folder, *models):
    torch.set_num_threads(1)
    distributed.init_process_group(backend, f"file://{folder}/meeting", rank=int(rank), world_size=2)
    results = {}
    for model in models:
        llm = LLM(model, device, "float32", tensor_parallel=True)
        # The first sample stops early, and each process must abort it between the same two steps.
        options = {"n": 2, "temperature": 5, "seed": 1, "max_new_tokens": 16, "stop_token_ids": []}
        stop = llm.generate("Hello", **options)[0].text[:3]
        results[Path(model).name] = {
            "logits": llm.logits(expected("llama_bf16")["input_ids"]).cpu(),
            "greedy": [c.token_ids for c in llm.generate(["Hello there", "Hi"], max_new_tokens=6)],
            "sampled": llm.generate("Hello", max_new_tokens=6, temperature=5).token_ids,
            "stopped": [(c.finish_reason, c.token_ids) for c in llm.generate("Hello", stop=stop, **options)],
            "down_inputs": decoder_of(llm).blocks[0].mlp.down.weight.shape[1],
        }
    torch.save(results, Path(folder) / f"{rank}.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
