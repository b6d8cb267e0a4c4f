#!/usr/bin/env bash
# Installs the built wheel into an empty folder, and uses both of its commands from outside the checkout.
set -euo pipefail

checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python -m pip install --quiet --disable-pip-version-check --no-index --no-deps --no-compile \
  --target "$scratch/site" dist/*.whl
cd "$scratch"
export PYTHONPATH=$scratch/site

python - "$checkout" <<'PYTHON'
import sys
from pathlib import Path

import engine.cli

checkout, site = Path(sys.argv[1]), Path("site").resolve()
if not Path(engine.cli.__file__).resolve().is_relative_to(site):
    sys.exit(f"the engine came from {engine.cli.__file__}, not from the wheel")
# An editable install of the checkout would quietly supply any module that the wheel lacks.
for package in ("bot", "pipelines", "engine"):
    for source in (checkout / package).rglob("*.py"):
        if not (site / source.relative_to(checkout)).is_file():
            sys.exit(f"the wheel lacks {source.relative_to(checkout)}")
PYTHON

model=$checkout/tests/engine/checkpoints/nemotron_fp8_kv
python site/bin/stagebot-engine run --engine_dir "$model" --device cpu --max_output_len 8 --input_text Hello |
  grep -a '^Output'
