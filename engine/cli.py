"""The `stagebot-engine` command. Handlers import torch themselves, so that `--help` works without it."""

import argparse
import json
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.errors import EngineError
from engine.kernels.support import SMS, describe_table
from engine.quant.algo_names import QuantAlgo
from engine.runtime.sampling_params import DEFAULT_NEW_TOKENS, REASONING_EFFORTS, SamplingParams
from engine.visual import cli as visual_cli

if TYPE_CHECKING:
    from engine import LLM, Completion, Delta

_DTYPES = ("bfloat16", "float16", "float32")
_DEVICE = "cpu, cuda or cuda:N (default: the GPU, if there is one)"
_IGNORE_GENERATION_CONFIG = "take only the end-of-text tokens from generation_config.json"
_PLAN_OPTIONS = {
    "quantize_activations": "round activations as the checkpoint says (the default, but for MXFP4: W4A8)",
    "fp8_kv_cache": "keep the cache in FP8 (default: if the checkpoint has scales for it)",
    "use_custom_cublas_mm": "send dense linears straight to cuBLAS (default: from SM 100)",
}


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    # Turn SIGTERM into an exception, so that a half-written output is removed.
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        args.handler(args)
        return 0
    except EngineError as error:
        print(f"error: {error}", file=sys.stderr)
    except ModuleNotFoundError as error:
        extra = "visual" if args.command == "visual" else "engine"
        print(
            f"error: {error.name} is not installed; in stagebot's clone, run: pip install '.[{extra}]'",
            file=sys.stderr,
        )
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes stdout again at exit, which would raise a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 2


class _Parser(argparse.ArgumentParser):
    """Refuses abbreviated flags, which could become ambiguous when a flag is added."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)


class _Version(argparse.Action):
    """Looks the version up only for `--version`: a checkout that is not installed has none."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"{parser.prog} {version('stagebot')}")
        parser.exit()


def _parser() -> _Parser:
    parser = _Parser(prog="stagebot-engine", description="A quantized inference engine.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)

    convert = commands.add_parser(
        "convert", help="check a published checkpoint, cast it, and optionally quantize it"
    )
    convert.add_argument("--model_dir", required=True, help="a Hugging Face folder or hub name")
    convert.add_argument("--output_dir", required=True, type=Path)
    convert.add_argument(
        "--dtype", choices=_DTYPES, help="of all that is not quantized (default: the model's)"
    )
    convert.add_argument(
        "--quant_algo", help=f"quantize a plain checkpoint: {QuantAlgo.FP8_PER_CHANNEL_PER_TOKEN}"
    )
    convert.add_argument(
        "--exclude_modules", nargs="+", default=[], metavar="GLOB", help="leave these unquantized"
    )
    convert.set_defaults(handler=_convert)

    build = commands.add_parser("build", help="choose the kernels for an SM, and repack the weights for them")
    build.add_argument("--checkpoint_dir", required=True)
    build.add_argument("--output_dir", required=True, type=Path)
    build.add_argument("--sm", type=int, help=f"one of {', '.join(map(str, SMS))} (default: the GPU present)")
    for name, text in _PLAN_OPTIONS.items():
        build.add_argument(f"--{name}", action=argparse.BooleanOptionalAction, help=text)
    build.set_defaults(handler=_build)

    run = commands.add_parser("run", help="generate text")
    run.add_argument("--engine_dir", required=True, help="an engine, a checkpoint or a hub name")
    run.add_argument("--tokenizer_dir", help="default: the engine's folder")
    run.add_argument("--input_text", required=True, nargs="+", help="several prompts run as one batch")
    run.add_argument(
        "--max_output_len", dest="max_new_tokens", type=int, help=f"default: {DEFAULT_NEW_TOKENS}"
    )
    run.add_argument("--chat", action="store_true", help="wrap each prompt in the chat template")
    run.add_argument(
        "--streaming", action="store_true", help="print one prompt's answer as it comes, the rest to stderr"
    )
    run.add_argument(
        "--temperature", type=float, help="default: greedy, or 1 with --top_k, --top_p or --min_p"
    )
    run.add_argument("--top_k", type=int)
    run.add_argument("--top_p", type=float)
    run.add_argument("--min_p", type=float)
    run.add_argument("--repetition_penalty", type=float, help="default: the model's")
    run.add_argument("--seed", type=int)
    run.add_argument("--stop", nargs="+", metavar="TEXT", help="end the answer before any of these")
    run.add_argument("--reasoning_effort", choices=REASONING_EFFORTS, help="for the chat template")
    run.add_argument("--tools", type=json.loads, metavar="JSON", help="a list of tools for the chat template")
    run.add_argument("--ignore_generation_config", action="store_true", help=_IGNORE_GENERATION_CONFIG)
    run.add_argument("--device", help=_DEVICE)
    run.add_argument(
        "--tensor_parallel", action="store_true", help="share the model among torchrun's processes"
    )
    run.set_defaults(handler=_run)

    serve = commands.add_parser("serve", help="answer OpenAI's API over HTTP")
    serve.add_argument("model", help="an engine, a checkpoint or a hub name")
    serve.add_argument("--host", default="127.0.0.1", help="any but loopback needs a key in ENGINE_API_KEY")
    serve.add_argument("--port", type=int, default=8000, help="default: 8000; 0 takes a free one")
    serve.add_argument("--dtype", choices=_DTYPES, help="default: the model's")
    serve.add_argument("--device", help=_DEVICE)
    serve.add_argument("--tokenizer_dir", help="default: the model's folder")
    serve.add_argument("--served_model_name", help="the name in requests (default: the model, as given)")
    serve.add_argument("--kv_cache_gb", type=float, help="default: all that the device can spare")
    serve.add_argument("--random_weights", action="store_true", help="for measuring; needs only config.json")
    serve.add_argument("--ignore_generation_config", action="store_true", help=_IGNORE_GENERATION_CONFIG)
    serve.set_defaults(handler=_serve)

    info = commands.add_parser("info", help="show which kernel serves which feature on each SM")
    info.set_defaults(handler=lambda _: print(describe_table()))
    visual_cli.add_parser(commands)
    return parser


def _convert(args: argparse.Namespace) -> None:
    from engine.checkpoints.convert import convert

    exclude = tuple(args.exclude_modules)
    convert(args.model_dir, args.output_dir, dtype=args.dtype, quant_algo=args.quant_algo, exclude=exclude)
    print(f"Wrote the checkpoint to {args.output_dir}")


def _build(args: argparse.Namespace) -> None:
    from engine.runtime.build import build
    from engine.runtime.kernel_plan import PlanOptions

    options = PlanOptions(**{name: getattr(args, name) for name in _PLAN_OPTIONS})
    plan = build(args.checkpoint_dir, args.output_dir, sm=args.sm, options=options)
    print(f"{plan.describe()}\nWrote the engine to {args.output_dir}")


def _run(args: argparse.Namespace) -> None:
    from engine.runtime.llm import LLM
    from engine.runtime.prompts import Prompt

    if args.streaming and (len(args.input_text) > 1 or args.tensor_parallel):
        raise EngineError("--streaming takes one prompt, in one process")
    options = {name: value for name, value in vars(args).items() if name in SamplingParams.model_fields}
    # Check the options and the tokenizer first, since loading the weights takes minutes.
    if (variables := SamplingParams.parse(options).template_variables()) and not args.chat:
        raise EngineError(f"--{min(variables)} needs --chat")
    llm = LLM(
        args.engine_dir,
        args.device,
        tokenizer=args.tokenizer_dir or args.engine_dir,
        tensor_parallel=args.tensor_parallel,
        ignore_generation_config=args.ignore_generation_config,
    )
    # Every process must run the model, but only rank 0 prints.
    prints = not args.tensor_parallel or os.environ.get("RANK", "0") == "0"
    prompts: list[Prompt] = [
        [{"role": "user", "content": text}] if args.chat else text for text in args.input_text
    ]
    if prints:
        _print_fallbacks(llm)
    if args.streaming:
        _print_stream(llm.stream_deltas(prompts[0], **options))
        return
    completions = llm.generate(prompts, **options)
    for index, (text, completion) in enumerate(zip(args.input_text, completions, strict=True)):
        if prints:
            _print_completion(f"[Text {index}]", text, completion)


def _serve(args: argparse.Namespace) -> None:
    from engine.runtime.llm import LLM
    from engine.server.serve import serve

    def load() -> LLM:
        llm = LLM(
            args.model,
            args.device,
            args.dtype,
            tokenizer=args.tokenizer_dir,
            kv_cache_gb=args.kv_cache_gb,
            random_weights=args.random_weights,
            ignore_generation_config=args.ignore_generation_config,
        )
        _print_fallbacks(llm)
        return llm

    serve(load, args.served_model_name or args.model, args.host, args.port)


def _print_fallbacks(llm: "LLM") -> None:
    for fallback in llm.plan.fallbacks:
        print(f"Fallback: {fallback}", file=sys.stderr)


def _print_completion(label: str, prompt: str, completion: "Completion") -> None:
    print(f'Input {label}: "{prompt}"')
    if completion.reasoning:
        print(f'Reasoning {label}: "{completion.reasoning}"')
    for call in completion.tool_calls:
        print(f"Tool call {label}: {call.name}({call.arguments})")
    print(f'Output {label}: "{completion.text}"')
    if completion.reasoning and not completion.text and completion.finish_reason == "length":
        print(f"{label} was cut off before its answer; raise --max_output_len", file=sys.stderr)


def _print_stream(deltas: Iterable["Delta"]) -> None:
    """Only the answer goes to stdout, so that it can be piped."""
    is_reasoning = False
    for delta in deltas:
        print(delta.reasoning, end="", file=sys.stderr, flush=True)
        is_reasoning |= bool(delta.reasoning)
        if is_reasoning and (delta.text or delta.tool_calls):
            print(file=sys.stderr)
            is_reasoning = False
        for call in delta.tool_calls:
            print(f"Tool call: {call.name}({call.arguments})", file=sys.stderr)
        print(delta.text, end="", flush=True)
    if is_reasoning:
        print("\nThe reply ended in its reasoning; raise --max_output_len", file=sys.stderr)
    print()


if __name__ == "__main__":
    sys.exit(main())
