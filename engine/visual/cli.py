"""`stagebot-engine visual`. Torch and diffusers are imported only once a command runs."""

import argparse
import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, FiniteFloat, PositiveInt, TypeAdapter, ValidationError

from engine.config.validation import explain
from engine.errors import EngineError
from engine.quant.algo_names import QuantAlgo
from engine.visual.config import ALGORITHMS, QuantConfig
from engine.visual.families import family_named
from engine.visual.saved_format import saved_algo

if TYPE_CHECKING:
    from engine.visual.generation import Request

# Options that have the same name in every pipeline that supports them, and their types.
_PIPELINE_OPTIONS = {
    "negative_prompt": str,
    "height": PositiveInt,
    "width": PositiveInt,
    "num_frames": PositiveInt,
    "num_inference_steps": PositiveInt,
    "guidance_scale": FiniteFloat,
}
_UNQUANTIZED = "none"


def add_parser(subparsers: Any) -> None:
    """Add the `visual` command and its subcommands."""
    visual = subparsers.add_parser("visual", help="images and videos from diffusers models, in FP8")
    commands = visual.add_subparsers(required=True, metavar="COMMAND")

    generate = _add_command(commands, "generate", "make an image or a video from a prompt")
    generate.add_argument("--prompt", required=True)
    generate.add_argument(
        "--output",
        required=True,
        type=_path,
        help="an image: .png, .jpg, .webp; a video: .mp4, .webp, .gif, .png",
    )
    generate.set_defaults(handler=partial(_run, _generate))

    compare = _add_command(commands, "compare", "report speed, memory and quality against bfloat16")
    compare.add_argument("--prompt", required=True, action="append", help="may be repeated")
    compare.add_argument(
        "--output_dir", required=True, type=_path, help="gets report.html, report.json and outputs"
    )
    compare.set_defaults(handler=partial(_run, _compare))


def _add_command(commands: Any, command: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(command, help=summary, description=summary)
    parser.add_argument("--model_dir", required=True, type=_path, help="a diffusers pipeline's folder")
    parser.add_argument(
        "--quant_algo",
        help=f"{ALGORITHMS[0]} (the default) or {ALGORITHMS[1]}; to generate, also {_UNQUANTIZED}",
        metavar="ALGO",
    )
    parser.add_argument(
        "--ignore",
        nargs="+",
        action="extend",
        default=[],
        metavar="PATTERN",
        help="modules to keep in bfloat16",
    )
    parser.add_argument("--device", help="cpu, cuda or cuda:N; the GPU if there is one")
    parser.add_argument(
        "--offload",
        choices=("model", "sequential"),
        help="keep components, or layers, on the CPU until they run",
    )
    parser.add_argument("--seed", type=_validated(Annotated[int, Field(ge=0, lt=1 << 64)]), default=0)
    parser.add_argument(
        "--two_stage", action="store_true", help="LTX-2: draft at half size, upsample and refine"
    )

    group = parser.add_argument_group("pipeline options", "Each defaults to the pipeline's own value.")
    for name, kind in _PIPELINE_OPTIONS.items():
        group.add_argument(f"--{name}", type=_validated(kind))
    group.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=JSON",
        help="any other of its arguments",
    )
    return parser


def _run(command: Callable[[argparse.Namespace], Path], args: argparse.Namespace) -> None:
    import torch

    from engine.runtime.devices import resolve_device

    args.device = resolve_device(args.device)
    try:
        print(command(args))
    except torch.OutOfMemoryError:
        raise EngineError("out of GPU memory; try a smaller size, or --offload model or sequential") from None


def _generate(args: argparse.Namespace) -> Path:
    from engine.visual import generation, loading, media

    fields = next(iter(loading.transformer_folders(args.model_dir).values()))
    request = _request(args, args.prompt)
    video = family_named(fields.get("_class_name", str)).video and request.options.get("num_frames") != 1
    media.check_output(args.output, video=video)
    config = _quant_config(args, saved_algo(fields))
    media.save(generation.generate(_load(args, config), request), args.output)
    return Path(args.output)


def _compare(args: argparse.Namespace) -> Path:
    from engine.visual import comparison, loading

    if any(map(saved_algo, loading.transformer_folders(args.model_dir).values())):
        raise EngineError(f"{args.model_dir}: is quantized already, so there is no bfloat16 to compare with")
    config = _quant_config(args, None)
    if config is None:
        raise EngineError(f"compare needs a --quant_algo other than {_UNQUANTIZED}")
    requests = [_request(args, prompt) for prompt in args.prompt]
    comparison.compare(partial(_load, args), config, requests, device=args.device, folder=args.output_dir)
    return Path(args.output_dir, "report.html")


def _load(args: argparse.Namespace, config: QuantConfig | None) -> Any:
    from engine.visual.loading import load_pipeline

    if args.offload is None:
        # The command runs no other thread on the GPU, so a CUDA graph is safe.
        return load_pipeline(args.model_dir, config, device=args.device, cuda_graph=True)
    if args.device.type != "cuda":
        raise EngineError("--offload needs a GPU to run on")
    pipeline = load_pipeline(args.model_dir, config)
    getattr(pipeline, f"enable_{args.offload}_cpu_offload")(device=args.device)
    return pipeline


def _quant_config(args: argparse.Namespace, stored_algo: QuantAlgo | None) -> QuantConfig | None:
    if args.quant_algo is None or args.quant_algo.strip().lower() != _UNQUANTIZED:
        return QuantConfig(args.quant_algo or stored_algo or ALGORITHMS[0], ignore=args.ignore)
    if stored_algo:
        raise EngineError(f"{args.model_dir}: is quantized already, as {stored_algo}")
    if args.ignore:
        raise EngineError(f"--ignore has no meaning with --quant_algo {_UNQUANTIZED}")
    return None


def _request(args: argparse.Namespace, prompt: str) -> "Request":
    from engine.visual import generation, loading

    options = {name: getattr(args, name) for name in _PIPELINE_OPTIONS if getattr(args, name) is not None}
    request = generation.Request(prompt, args.seed, options | dict(args.set), args.two_stage)
    generation.check_request(request, loading.pipeline_class(args.model_dir))
    return request


def _path(text: str) -> Path:
    # A shell does not expand the tilde in `--output=~/a.png`. Unlike pathlib's, this function never raises.
    return Path(os.path.expanduser(text))  # noqa: PTH111


def _validated(kind: Any) -> Callable[[str], Any]:
    """Return an argparse type that validates its text as the pydantic type `kind`."""

    def parse(text: str) -> Any:
        try:
            return TypeAdapter(kind).validate_python(text)
        except ValidationError as errors:
            raise argparse.ArgumentTypeError(explain(errors, "the value")) from None

    return parse


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    finite = _validated(FiniteFloat)
    try:
        return name.strip(), json.loads(value, parse_float=finite, parse_constant=finite)
    except (ValueError, RecursionError):
        raise argparse.ArgumentTypeError(
            f"""expected NAME=JSON, such as frame_rate=24 or 'prompt_2="a cat"', not {text[:80]!r}"""
        ) from None
