"""The sizes of the speed benchmark: as published on a GPU, or tiny for a rehearsal on the CPU."""

import json
from dataclasses import dataclass
from pathlib import Path

from benchmarks.engine.timing import SHAPES


@dataclass(frozen=True)
class Scale:
    device: str
    # Holds a folder for each model, with its `config.json`.
    shapes: Path
    # Sequences, prompt tokens and new tokens.
    requests: dict[str, tuple[int, int, int]]
    # Requests, and the least and most tokens of a prompt and of an output.
    mixed: tuple[int, int, int]
    # Requests, prompt tokens and new tokens, to keep the GPU full.
    full: tuple[int, int, int]
    # A prompt's tokens, and how many of them are cached.
    prefix: tuple[int, int]
    attention_tokens: int
    # One attention call is too short to time from the host.
    attention_calls: int
    copy_bytes: int

    @property
    def is_rehearsal(self) -> bool:
        return self.device == "cpu"


# 4,095 tokens and one new one fill Nemotron's 4,096 positions.
PUBLISHED = Scale(
    device="cuda",
    shapes=SHAPES,
    requests={"batch-1": (1, 128, 128), "batch-32": (32, 128, 128), "prefill": (1, 4095, 1)},
    mixed=(256, 100, 1024),
    full=(1024, 1000, 1000),
    prefix=(4000, 3900),
    attention_tokens=8192,
    attention_calls=50,
    copy_bytes=40 << 30,
)


def rehearsal(folder: Path) -> Scale:
    """Write the published configurations to `folder`, with every size cut down."""
    sizes = {"num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 64, "vocab_size": 512}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "num_local_experts": 8, "sliding_window": 4}
    for path in SHAPES.glob("*/config.json"):
        values = {key: sizes.get(key, value) for key, value in json.loads(path.read_text()).items()}
        (folder / path.parent.name).mkdir()
        (folder / path.parent.name / path.name).write_text(json.dumps(values))
    requests = {"batch-1": (1, 6, 4), "batch-32": (32, 6, 4), "prefill": (1, 31, 1)}
    serving = {"mixed": (4, 2, 9), "full": (4, 6, 4), "prefix": (70, 66)}
    return Scale(
        "cpu", folder, requests, **serving, attention_tokens=64, attention_calls=1, copy_bytes=20 << 20
    )
