"""`python -m benchmarks.engine.speed`, rehearsed on the CPU so that it does not waste a GPU's time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.engine import speed
from benchmarks.engine.processes import Measurement
from benchmarks.engine.scale import PUBLISHED
from benchmarks.engine.targets import rows_of

ROWS = {row.name: row for row in rows_of(PUBLISHED)}


def rows_in(output):
    lines = [line.strip("|").split("|") for line in output.splitlines() if line.startswith("| ")]
    return {cells[0].strip(): [cell.strip() for cell in cells[1:]] for cells in lines[1:]}


@pytest.mark.slow
def test_a_rehearsal_measures_every_row():
    pytest.importorskip("triton")
    process = subprocess.run(
        [sys.executable, "-m", "benchmarks.engine.speed", "--rehearse"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr[-4000:]
    rows = rows_in(process.stdout)
    assert rows.keys() == ROWS.keys()
    assert all(all(cells) and cells[-1] == "-" for cells in rows.values())


def test_a_failure_or_a_crash_loses_only_its_own_rows(monkeypatch, capfd):
    def fail():
        raise RuntimeError("out of memory")

    workloads = {
        "card": lambda scale: {"copy": int},
        "engine gpt-oss-20b": lambda scale: {"batch-1": int, "batch-32": fail, "prefill": int},
        "engine gpt-oss-120b": lambda scale: os._exit(1),
        "transformers gpt-oss-20b": lambda scale: {"prefill eager": int},
        "transformers nemotron-mini-4b": lambda scale: print("started for nothing", flush=True),
    }
    monkeypatch.setattr(speed, "ROUNDS", [workloads])
    assert speed.main(["gpt*:bandwidth", "gpt*:memory", "gpt*:prefill"]) == 1
    said = capfd.readouterr()
    assert {name: cells[-1] == "FAILED" for name, cells in rows_in(said.out).items()} == {
        "gpt-oss-20b:bandwidth": False,
        "gpt-oss-20b:memory": True,
        "gpt-oss-20b:prefill": False,
        "gpt-oss-120b:bandwidth": True,
        "gpt-oss-120b:memory": True,
    }
    assert "out of memory" in said.err and "started for nothing" not in said.out


def took(seconds, gigabytes=0, card="NVIDIA H200"):
    return Measurement(seconds, gigabytes * 1e9, card)


COPY = took(PUBLISHED.copy_bytes / 4e12)


@pytest.mark.parametrize(
    ("row", "measurements", "result", "met"),
    [
        ("gpt-oss-120b:bandwidth", [took(128 / 288), COPY], "36.0%", True),
        ("gpt-oss-120b:bandwidth", [took(128 / 272), COPY], "34.0%", False),
        ("gpt-oss-120b:memory", [took(1, 66), took(1, 73), took(1, 73)], "1.12x", True),
        ("gpt-oss-120b:memory", [took(1, 66), took(1, 66), took(1, 74)], "1.13x", False),
        ("gpt-oss-20b:batch-1", [took(1), took(4)], "4.00x", False),
        ("gpt-oss-20b:batch-1", [took(1, card="NVIDIA H100"), took(4)], "4.00x", None),
        ("gpt-oss-20b:batch-32", [took(1), took(9), took(1.2)], "1.20x", False),
        ("attention:causal", [took(1), took(1.2)], "1.20x", True),
    ],
)
def test_a_row_is_held_to_its_target(row, measurements, result, met):
    verdict = ROWS[row].judge(*measurements)
    assert (verdict.result, verdict.met) == (result, met)
