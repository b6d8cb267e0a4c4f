"""Times `stagebot map` on a generated catalog of 300 stages, 10,000 entries and 2,000 waivers.

Run `python -m benchmarks.planning.catalog_map`. It exits 1 if a question takes more than a second.
"""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

STAGES, ENTRIES, WAIVERS = 300, 10_000, 2_000
TARGET_SECONDS = 1.0

_GPUS = ("A10", "A100X", "L40S", "H100", "H200", "B200", "B300", "RTX5090", "GB200", "GH200")
_BACKENDS = ("PyTorch", "TensorRT", "CPP", "Triton", "FMHA")
_STAGES_PER_LIST = 2 * len(_BACKENDS)
_MODELS = 20
_QUESTIONS = {
    "--tests FILE": ["--tests", "accuracy/test_suite7.py"],
    "--tests NAME": ["--tests", "test_case351x"],
    "--stages": ["--stages", "A10-PyTorch-Set0-1"],
    "--tests --explain": ["--tests", "accuracy/test_suite7.py", "--explain"],
}


def _entry(number: int, rng: random.Random) -> str:
    """Make an entry. As in upstream's lists, most name one case, and the rest a function or a file."""
    function = f"accuracy/test_suite{number // 50}.py::TestModel{number % _MODELS}x::test_case{number}x"
    draw = rng.random()
    if draw < 0.70:
        timeout = " TIMEOUT (90)" if draw < 0.08 else ""
        return f"{function}[tp{rng.choice((1, 2, 4))}-fp8kv={draw < 0.3}-attn_backend=TRTLLM]{timeout}"
    if draw < 0.90:
        return function
    return f"unittest/part{number // 100}/test_unit{number}x.py" + (' -k "not slow"' if draw < 0.92 else "")


def _waiver(entry: str, rng: random.Random) -> str:
    entry = entry.removesuffix(" TIMEOUT (90)")
    scope = rng.choice(("", "", "full:sm90/", "full:sm100-sm121/", f"full:{rng.choice(_GPUS)}/"))
    draw = rng.random()
    if draw < 0.005:
        scope, entry = f"full:sm120/model:model{rng.randrange(_MODELS)}/", "*"
    elif draw < 0.1:
        entry = entry.partition("[")[0].partition(" ")[0] + "*"
    return f"{scope}{entry} SKIP (https://example.org/bug/{rng.randrange(10**6)})"


def _sources(entries: list[str]) -> dict[str, str]:
    """Write the test files too, since `map` looks into them for a bare test name."""
    files: dict[str, str] = {}
    for entry in entries:
        path, *names = entry.partition("[")[0].partition(" ")[0].split("::")
        holder, name = names or ("TestUnit", "test_unit")
        test = f"class {holder}:\n    def {name}(self, model):\n        assert model.answers()\n\n\n"
        files[f"tests/{path}"] = files.get(f"tests/{path}", "") + test
    return files


def write_repository(root: Path) -> None:
    rng = random.Random(0)
    entries = [_entry(number, rng) for number in range(ENTRIES)]
    table = ["version: 1", "platforms:", *(f"  {gpu.lower()}: {{gpu: {gpu}}}" for gpu in _GPUS), "models:"]
    table += [f'  model{number}: ["*TestModel{number}x*"]' for number in range(_MODELS)]
    table.append("stages:")
    lists: dict[str, list[str]] = {}
    for number in range(STAGES):
        name = f"l0_list{number // _STAGES_PER_LIST}"
        gpu = _GPUS[number // _STAGES_PER_LIST % len(_GPUS)]
        backend, post_merge = _BACKENDS[number % len(_BACKENDS)], number % 2
        stage = f"{gpu}-{backend}-Set{number}{'-Post-Merge' * post_merge}"
        table.append(
            f"  - {{name: {stage}, platform: {gpu.lower()}, list: {name}, shards: {1 + number % 3}}}"
        )
        lists.setdefault(name, ["version: 0.0.1", f"{name}:"]).extend(
            [
                "- condition:\n    ranges:\n      system_gpu_count:\n        gte: 1\n        lte: 1",
                f"    wildcards:\n      gpu:\n      - '*{gpu.lower()}*'",
                f"    terms:\n      stage: {'post' if post_merge else 'pre'}_merge",
                f"      backend: {backend.lower()}\n  tests:",
                *(f"  - {entry}" for entry in entries[number::STAGES]),
            ]
        )
    files = {f"test_lists/test-db/{name}.yml": "\n".join(lines) for name, lines in lists.items()}
    files["test_lists/stages.yml"] = "\n".join(table)
    files["test_lists/waives.txt"] = "\n".join(_waiver(one, rng) for one in rng.sample(entries, WAIVERS))
    for path, text in (files | _sources(entries)).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text + "\n")


def _cpu_seconds(command: list[str], env: dict[str, str]) -> float:
    """CPU time, unlike the clock, does not count waiting for the machine's other work."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(command, check=True, capture_output=True, env=env).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if not output:
        raise SystemExit(f"{command[3:]} found nothing, so its time would mean nothing")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(root: Path, repeats: int) -> dict[str, float]:
    """Return each question's best time. The questions alternate, so that load affects them all alike."""
    stagebot = [sys.executable, "-m", "bot", "map", "--repo-root", str(root)]
    commands = {name: [*stagebot, *arguments] for name, arguments in _QUESTIONS.items()}
    # An installed program runs from compiled bytecode, which the first round writes.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(root / ".bytecode")}
    rounds = [{name: _cpu_seconds(one, env) for name, one in commands.items()} for _ in range(repeats + 1)]
    return {name: min(times[name] for times in rounds[1:]) for name in commands}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as folder:
        write_repository(Path(folder))
        times = measure(Path(folder), repeats)
    print(f"{STAGES} stages, {ENTRIES:,} entries and {WAIVERS:,} waivers; least CPU time of {repeats} runs")
    for name, seconds in times.items():
        print(f"{name:20}{seconds:6.2f} s{'  missed' if seconds > TARGET_SECONDS else ''}")
    return int(max(times.values()) > TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
