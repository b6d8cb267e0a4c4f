"""What `generation_config.json` does to greedy output in transformers: each key is applied or refused."""

from typing import Any

from engine.checkpoints.checkpoint import Checkpoint
from engine.runtime.sampling_params import StopOption

# The keys that the engine does not apply, each with the values that change nothing.
_UNSUPPORTED: dict[str, tuple[object, ...]] = {
    "bad_words_ids": ([],),
    "begin_suppress_tokens": ([],),
    "constraints": ([],),
    "dola_layers": (),
    "encoder_no_repeat_ngram_size": (0,),
    "encoder_repetition_penalty": (1,),
    "exponential_decay_length_penalty": (),
    "force_words_ids": ([],),
    "forced_bos_token_id": (),
    "forced_eos_token_id": (),
    "guidance_scale": (1,),
    # It counts the prompt, which has at least one token.
    "min_length": (0, 1),
    "min_new_tokens": (0,),
    "no_repeat_ngram_size": (0,),
    "num_beams": (1,),
    "penalty_alpha": (0,),
    "sequence_bias": ([], {}),
    "suppress_tokens": ([],),
    "token_healing": (False,),
    "watermarking_config": (),
}


def default_options(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return the model's own defaults for `SamplingParams`."""
    config = checkpoint.generation
    for key, harmless in _UNSUPPORTED.items():
        if key in config and config.values[key] not in harmless:
            config.refuse(key, "is not supported; remove it, or load the model with ignore_generation_config")
    stop: tuple[str, ...] = config.get("stop_strings", StopOption, ())
    return {"repetition_penalty": checkpoint.repetition_penalty, "stop": stop}
