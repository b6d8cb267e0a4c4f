"""Many callers at once: of `stagebot-engine serve`, and of transformers' continuous batching."""

import ctypes
import json
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import requests
import tokenizers

from benchmarks.engine.scale import Scale
from benchmarks.engine.workloads import Workloads, config_of, transformers_network

_PR_SET_PDEATHSIG = 1


def served_model(model: str, scale: Scale) -> Workloads:
    """Each caller sends a new text and streams the answer, so tokenizing and each token's event are timed."""
    callers, length, new = scale.requests["batch-32"]
    words = [f"w{token}" for token in range(config_of(model, scale)["vocab_size"])]
    with tempfile.TemporaryDirectory() as folder:
        _write_tokenizer(words, Path(folder))
        port = _start_server(scale.shapes / model, Path(folder), scale.device)
    pool = ThreadPoolExecutor(callers)

    def call(prompt: str) -> None:
        body = {"prompt": prompt, "max_tokens": new, "temperature": 0, "ignore_eos": True}
        body |= {"stream": True, "stream_options": {"include_usage": True}}
        # The callers share one process, so a heavier client would make them arrive one by one.
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(
                "POST", "/v1/completions", json.dumps(body), {"Content-Type": "application/json"}
            )
            events = connection.getresponse().read().decode().split("data: ")
        assert json.loads(events[-2])["usage"]["total_tokens"] == length + new, events[-2]

    def call_at_once() -> None:
        list(pool.map(call, [" ".join(random.choices(words, k=length)) for _ in range(callers)]))

    return {"http-32": call_at_once}


def transformers_batching(model: str, scale: Scale) -> Workloads:
    """In bfloat16 and without HTTP. The manager starts outside the timing, as a server's does."""
    from transformers import ContinuousBatchingConfig, GenerationConfig

    (callers, length, new), network = scale.requests["batch-32"], transformers_network(model, scale)
    config = GenerationConfig(max_new_tokens=new, do_sample=False, eos_token_id=-1, pad_token_id=0)
    # By default the cache fills 60% of the host's memory on a CPU, however small the model is.
    small = ContinuousBatchingConfig(num_blocks=2 * callers, max_batch_tokens=callers * length)
    manager = network.init_continuous_batching(
        generation_config=config, continuous_batching_config=small if scale.is_rehearsal else None
    )
    manager.start()

    def call_at_once() -> None:
        for _ in range(callers):
            manager.add_request(
                random.choices(range(network.config.vocab_size), k=length), max_new_tokens=new
            )
        for _ in range(callers):
            result = manager.get_result(timeout=120)
            assert len(result.generated_tokens) == new, result.error

    return {"continuous": call_at_once}


def _write_tokenizer(words: list[str], folder: Path) -> None:
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel(dict(map(reversed, enumerate(words))), words[0])
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')


def _start_server(model: Path, tokenizer: Path, device: str) -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "engine.cli", "serve", model, "--random_weights", "--port", str(port)]
    command += ["--tokenizer_dir", tokenizer, "--device", device, "--kv_cache_gb", "4"]
    # The benchmark kills this process when it is done, and the server must go with it.
    server = subprocess.Popen(
        command,
        stdout=sys.stderr,
        preexec_fn=lambda: ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
    )
    while server.poll() is None:
        try:
            requests.get(f"http://127.0.0.1:{port}/health").raise_for_status()
            return port
        except requests.RequestException:
            time.sleep(0.2)
    raise RuntimeError(f"the server ended with status {server.returncode}")
