"""`stagebot-engine run`, and the command without its extra."""

import subprocess
import sys
from pathlib import Path

import pytest

from engine import LLM
from engine.cli import main
from tests.engine.references import CHECKPOINTS, copy_checkpoint

MODEL = CHECKPOINTS / "llama_bf16"
SAMPLING = ["--max_output_len", "9", "--temperature", "3", "--top_k", "40", "--top_p", "0.9", "--seed", "4"]
REQUEST = {"max_new_tokens": 9, "temperature": 3, "top_k": 40, "top_p": 0.9, "seed": 4}


def run(folder, *options):
    return main(["run", "--engine_dir", str(folder), "--device", "cpu", *options])


def test_several_prompts_with_a_tokenizer_from_elsewhere(tmp_path, capsys):
    bare = copy_checkpoint("llama_bf16", tmp_path / "bare", without=["tokenizer*"])
    assert run(bare, "--tokenizer_dir", str(MODEL), *SAMPLING, "--input_text", "Hello", "Hi") == 0
    first, second = LLM(MODEL, "cpu").generate(["Hello", "Hi"], **REQUEST)
    assert capsys.readouterr().out == (
        f'Input [Text 0]: "Hello"\nOutput [Text 0]: "{first.text}"\n'
        f'Input [Text 1]: "Hi"\nOutput [Text 1]: "{second.text}"\n'
    )
    assert run(bare, "--input_text", "Hello") == 2
    assert "tokenizer.json: missing" in capsys.readouterr().err


def test_streaming_a_chat(tmp_path, capsys):
    folder = copy_checkpoint("llama_bf16", tmp_path / "chat")
    (folder / "chat_template.jinja").write_text("{{ messages[0].role }} says {{ messages[0].content }}!")
    assert run(folder, *SAMPLING, "--chat", "--streaming", "--input_text", "Hello") == 0
    completion = LLM(folder, "cpu").generate([{"role": "user", "content": "Hello"}], **REQUEST)
    assert capsys.readouterr().out == completion.text + "\n"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--device", "tpu"], "unknown device 'tpu'"),
        (["--device", "cuda:99"], "there is no device cuda:99"),
        (["--max_output_len", "5000"], "4096 positions"),
        (["--streaming"], "one prompt"),
    ],
    ids=["device", "index", "length", "streaming"],
)
def test_a_wrong_call_exits_2_with_one_line(options, complaint, capsys):
    assert run(MODEL, *options, "--input_text", "Hello", "Hi") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line


@pytest.mark.parametrize(
    ("without", "options", "complaint"),
    [
        ("tokenizer*", [], "tokenizer.json: missing"),
        ("nothing", ["--top_p", "2"], "top_p is 2.0, but should be"),
    ],
    ids=["tokenizer", "request"],
)
def test_a_refusal_comes_before_the_weights(without, options, complaint, tmp_path, capsys):
    weightless = copy_checkpoint("llama_bf16", tmp_path / "model", without=["*.safetensors", without])
    assert run(weightless, *options, "--input_text", "Hello") == 2
    assert complaint in capsys.readouterr().err


def test_a_flag_is_not_abbreviated(capsys):
    with pytest.raises(SystemExit):
        run(MODEL, "--input_text", "Hello", "--temp", "1")
    assert "unrecognized arguments: --temp" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--help"], 0, "convert"),
        (["info"], 0, "sm121"),
        (
            ["run", "--engine_dir", ".", "--input_text", "a"],
            2,
            "torch is not installed; in stagebot's clone, run: pip install '.[engine]'",
        ),
    ],
    ids=["help", "info", "run"],
)
def test_without_torch(arguments, status, said):
    program = "import sys; sys.modules['torch'] = None; from engine.cli import main; sys.exit(main())"
    process = subprocess.run(
        [sys.executable, "-c", program, *arguments],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert process.returncode == status
    assert said in process.stdout + process.stderr
