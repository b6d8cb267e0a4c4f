import errno
import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

from engine.cli import main
from engine.visual import load_pipeline
from tests.engine.visual.tiny import PER_TENSOR
from tests.engine.visual.tiny_pipelines import OPTIONS


@pytest.fixture
def visual(pipeline_folder):
    """Run a `visual` command on a family's tiny pipeline, and return its exit status."""

    def run(command, family, *arguments):
        options = []
        for name, value in OPTIONS[family].items():
            own_flag = name in ("height", "width", "num_frames", "num_inference_steps")
            options += [f"--{name}", value] if own_flag else ["--set", f"{name}={json.dumps(value)}"]
        words = [
            "visual",
            command,
            "--model_dir",
            pipeline_folder(family),
            "--device",
            "cpu",
            *options,
            *arguments,
        ]
        return main([str(word) for word in words])

    return run


def test_generate_writes_a_flux1_image_that_follows_its_arguments(visual, device, tmp_path, capsys):
    def image(*arguments):
        path = tmp_path / "new" / "cat.PNG"
        assert (
            visual("generate", "flux1", "--prompt", "a cat", "--output", path, "--device", device, *arguments)
            == 0
        )
        assert capsys.readouterr().out.splitlines()[-1] == str(path)
        with Image.open(path) as file:
            assert (file.format, file.size) == ("PNG", (32, 32))
            return file.tobytes()

    first = image()

    assert image() == first
    changes = [
        ("--seed", 1),
        ("--prompt", "a boat"),
        ("--quant_algo", "none"),
        ("--ignore", "transformer_blocks"),
    ]
    assert all(image(*change) != first for change in changes)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["cat.PNG"]


def test_generate_takes_a_quantized_flux1_as_it_is(visual, pipeline_folder, tmp_path, capsys):
    load_pipeline(pipeline_folder("flux1"), PER_TENSOR).save_pretrained(tmp_path / "fp8")
    stored = ("--prompt", "a cat", "--model_dir", tmp_path / "fp8")

    assert visual("generate", "flux1", *stored, "--output", tmp_path / "a.png") == 0
    assert (
        visual(
            "generate", "flux1", "--prompt", "a cat", "--quant_algo", "fp8", "--output", tmp_path / "b.png"
        )
        == 0
    )

    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
    assert visual("compare", "flux1", *stored, "--output_dir", tmp_path) == 2
    assert "quantized already" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".webp", ".gif", ".png"])
def test_generate_writes_a_wan_video(visual, tmp_path, suffix):
    assert visual("generate", "wan", "--prompt", "a boat", "--output", tmp_path / f"boat{suffix}") == 0

    with Image.open(tmp_path / f"boat{suffix}") as video:
        assert (video.n_frames, video.size) == (5, (32, 32))


def test_generate_writes_ltx2_to_mp4_with_sound(visual, tmp_path):
    av = pytest.importorskip("av")

    assert (
        visual("generate", "ltx2", "--prompt", "a boat", "--two_stage", "--output", tmp_path / "boat.mp4")
        == 0
    )

    with av.open(tmp_path / "boat.mp4") as file:
        video, audio = file.streams.video[0], file.streams.audio[0]
        assert (video.frames, video.width, video.average_rate, audio.rate) == (9, 64, 24, 24000)


WRONG_CALLS = {
    "algo": (("--quant_algo", "FP7"), "quant_algo is 'FP7'"),
    "pattern": (("--ignore", "nothing"), "'nothing' matches no module"),
    "suffix": (("--output", "cat.mp4"), "an image is written as .png"),
    "long_name": (("--output", "c" * 300 + ".png"), "cannot write there"),
    "folder": (("--model_dir", "absent"), "absent: no such folder"),
    "no_pipeline": (("--model_dir", "."), "model_index.json"),
    "option": (("--num_frames", 5), "FluxPipeline has no option 'num_frames'"),
    "several": (("--set", "num_images_per_prompt=2"), "no option 'num_images_per_prompt'"),
    "value": (("--set", "max_sequence_length=9999"), "cannot be greater than 512"),
    "kind": (("--set", 'guidance_scale="high"'), "guidance_scale='high'"),
    "too_small": (("--height", 1), "FluxPipeline failed with height=1"),
    "no_steps": (("--set", "num_inference_steps=0"), "num_inference_steps=0"),
    "two_stage": (("--two_stage",), "two stages are for LTX-2"),
    "offload": (("--offload", "model"), "--offload needs a GPU"),
}


@pytest.mark.parametrize("fault", WRONG_CALLS)
def test_a_wrong_flux1_call_exits_2_and_keeps_the_old_output(visual, tmp_path, monkeypatch, capsys, fault):
    arguments, message = WRONG_CALLS[fault]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cat.png").write_text("old")

    assert visual("generate", "flux1", "--prompt", "a cat", "--output", "cat.png", *arguments) == 2

    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("setting", ["frame_rate=0", "frame_rat=24"])
def test_a_wrong_ltx2_option_is_refused_before_the_model_loads(
    visual, tmp_path, monkeypatch, capsys, setting
):
    monkeypatch.setattr("engine.visual.loading.load_pipeline", lambda *_, **__: pytest.fail("it loaded"))

    assert (
        visual("generate", "ltx2", "--prompt", "a cat", "--output", tmp_path / "a.gif", "--set", setting) == 2
    )
    assert "frame_rat" in capsys.readouterr().err


@pytest.mark.parametrize(
    "option", ["--guidance_scale=nan", "--set=guidance_scale=NaN", "--set=sigmas=[1e999]"]
)
def test_a_number_must_be_finite(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["visual", "generate", "--model_dir=m", "--prompt=a cat", "--output=cat.png", option])

    assert "should be a finite number" in capsys.readouterr().err


def test_a_tilde_in_flux1s_output_is_the_home_folder(visual, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    assert visual("generate", "flux1", "--prompt", "a cat", "--output=~/cat.png") == 0
    assert (tmp_path / "home/cat.png").is_file()


def test_a_full_disk_keeps_flux1s_old_output(visual, tmp_path, monkeypatch, capsys):
    def fill(_image, path, **_):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Image.Image, "save", fill)
    (tmp_path / "cat.png").write_text("old")

    assert visual("generate", "flux1", "--prompt", "a cat", "--output", tmp_path / "cat.png") == 2

    assert "cat.png: cannot write there: No space left" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_flux1_out_of_memory_suggests_offload(visual, tmp_path, monkeypatch, capsys):
    def exhaust(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("engine.visual.rowwise_linear.rowwise_matmul", exhaust)

    assert visual("generate", "flux1", "--prompt", "a cat", "--output", tmp_path / "cat.png") == 2
    assert "--offload" in capsys.readouterr().err


@pytest.mark.parametrize("family", ["flux1", "wan", "cosmos3"])
def test_compare_reports_speed_memory_and_quality(visual, family, device, tmp_path):
    prompts = ("--prompt", "a cat", "--prompt", "<script>a boat")

    assert visual("compare", family, *prompts, "--output_dir", tmp_path, "--device", device) == 0

    report = json.loads((tmp_path / "report.json").read_text())
    assert report["version"] == 1
    assert [result["prompt"] for result in report["results"]] == ["a cat", "<script>a boat"]
    result = report["results"][1]
    before, after, quality = result["bfloat16"], result["quantized"], result["quality"]
    assert 0 < after["transformer_seconds"] < after["seconds"]
    assert after["transformer_calls"] == before["transformer_calls"] >= 2
    assert after["parameter_bytes"] < 0.8 * before["parameter_bytes"]
    assert (after["peak_gpu_bytes"] is None) == (device == "cpu")
    assert 0.99 < quality["cosine"] < 1

    left, right, both = (frames(tmp_path / name) for name in result["files"].values())
    assert np.array_equal(both, np.concatenate([left, right], axis=2))
    assert quality["mean_pixel_error"] == pytest.approx(np.abs(left - right).mean())
    assert quality["psnr_db"] == pytest.approx(20 * np.log10(255 / np.sqrt(np.square(left - right).mean())))
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;a boat" in page and f"{quality['psnr_db']:.1f} dB" in page
    assert all(name in page for name in result["files"].values())


@pytest.mark.gpu
def test_offload_lowers_the_peak_memory_of_flux1(visual, tmp_path):
    def peak(*arguments):
        assert (
            visual(
                "compare",
                "flux1",
                "--prompt",
                "a cat",
                "--output_dir",
                tmp_path,
                "--device",
                "cuda",
                *arguments,
            )
            == 0
        )
        return json.loads((tmp_path / "report.json").read_text())["results"][0]["quantized"]["peak_gpu_bytes"]

    assert peak("--offload", "sequential") < peak()


def frames(path):
    with Image.open(path) as file:
        return np.stack(
            [np.asarray(frame.convert("RGB"), dtype=np.float64) for frame in ImageSequence.Iterator(file)]
        )
