"""`visual compare`: generates each prompt in bfloat16 and quantized, and writes a report."""

import gc
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jinja2
import torch

from engine.atomic_write import atomic_write
from engine.visual.config import QuantConfig
from engine.visual.generation import Request, generate
from engine.visual.media import prepare_folder, save, side_by_side
from engine.visual.metrics import TimedRun, measure, quality

_REPORT_VERSION = 1
# Enough to load every kernel that the timed run will use.
_WARM_UP_STEPS = 2

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>{{ quant_algo }} against bfloat16</title>
<style>
  body { font: 16px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
  table { border-collapse: collapse } img { max-width: 100% } figure { margin: 1rem 0 }
  th, td { padding: .2rem .8rem; border-bottom: 1px solid #ccc; text-align: right }
  th:first-child { text-align: left }
</style>
<h1>{{ quant_algo }} against bfloat16</h1>
<p>{{ model }} on {{ device }}, torch {{ torch }}. Each time is of one generation, after a warm-up.
{% if ignore %}Also left in bfloat16: {{ ignore | join(", ") }}.{% endif %}</p>
{% for row in results %}
<h2>{{ row.prompt }}</h2>
<p>Seed {{ row.seed }}{% for name, value in row.options.items() %}, {{ name }}={{ value }}{% endfor %}</p>
<figure><img src="{{ row.files.side_by_side }}" alt="Both results">
<figcaption>Left: <a href="{{ row.files.bfloat16 }}">bfloat16</a>.
Right: <a href="{{ row.files.quantized }}">quantized</a>.</figcaption></figure>
<table>
<tr><th><th>bfloat16<th>Quantized<th>Ratio
{% for label, key, unit in costs if row.bfloat16[key] is not none %}
<tr><th>{{ label }}<td>{{ "%.3f" % (row.bfloat16[key] / unit) }}<td>{{ "%.3f" % (row.quantized[key] / unit) }}
<td>{{ "%.2f" % (row.bfloat16[key] / row.quantized[key]) }}
{% endfor %}
</table>
<p>Cosine of the transformer's first prediction:
{{ "not a number" if row.quality.cosine is none else "%.5f" % row.quality.cosine }}.
PSNR: {{ "equal pixels" if row.quality.psnr_db is none else "%.1f dB" % row.quality.psnr_db }}.
Mean pixel error: {{ "%.2f" % row.quality.mean_pixel_error }} of 255.</p>
{% endfor %}
</html>
"""
_COSTS = (
    ("Whole generation, s", "seconds", 1),
    ("In the transformer, s", "transformer_seconds", 1),
    ("Transformer's parameters, GB", "parameter_bytes", 1e9),
    ("Peak GPU memory, GB", "peak_gpu_bytes", 1e9),
)


def compare(
    load: Callable[[QuantConfig | None], Any],
    config: QuantConfig,
    requests: Sequence[Request],
    *,
    device: torch.device,
    folder: Path,
) -> None:
    """Write `report.html`, `report.json` and the outputs into `folder`.

    `load` returns the pipeline for a config, or in bfloat16 for None. Only one is in memory at a time.
    """
    prepare_folder(folder)
    # Run the quantized model first, so that a wrong config fails at once.
    model, quantized = _run_all(load(config), requests, device)
    gc.collect()
    _, baseline = _run_all(load(None), requests, device)

    rows = zip(requests, baseline, quantized, strict=True)
    report = {
        "version": _REPORT_VERSION,
        "model": model,
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else str(device),
        "torch": str(torch.__version__),
        "quant_algo": str(config.quant_algo),
        "ignore": list(config.ignore),
        "results": [_result(number, *row, folder) for number, row in enumerate(rows, start=1)],
    }
    template = jinja2.Template(_PAGE, autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(report, costs=_COSTS)
    for name, text in (("report.json", json.dumps(report, indent=2) + "\n"), ("report.html", page)):
        with atomic_write(folder / name) as draft:
            draft.write_text(text, encoding="utf-8")


def _run_all(pipeline: Any, requests: Sequence[Request], device: torch.device) -> tuple[str, list[TimedRun]]:
    first = requests[0]
    generate(pipeline, replace(first, options={**first.options, "num_inference_steps": _WARM_UP_STEPS}))
    return str(pipeline.name_or_path), [measure(pipeline, request, device) for request in requests]


def _result(
    number: int, request: Request, baseline: TimedRun, quantized: TimedRun, folder: Path
) -> dict[str, Any]:
    suffix = ".webp" if len(baseline.media.frames) > 1 else ".png"
    outputs = {
        "bfloat16": baseline.media,
        "quantized": quantized.media,
        "side_by_side": side_by_side(baseline.media, quantized.media),
    }
    files = {name: f"{number}-{name}{suffix}" for name in outputs}
    for name, media in outputs.items():
        save(media, folder / files[name])
    return asdict(request) | {
        "files": files,
        "bfloat16": baseline.cost,
        "quantized": quantized.cost,
        "quality": quality(baseline, quantized),
    }
