"""Row-wise FP8 beside bfloat16 and torchao, on one GPU: `python -m benchmarks.visual [layers] [flux] [wan]`.

Needs `pip install torchao`. Prints Markdown tables, and exits with 1 if a target is missed.
"""

import argparse
import sys

import torch
import torchao

from benchmarks.visual import layers, steps

PARTS = {"layers": layers.run, "flux": steps.run_flux, "wan": steps.run_wan}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        parser.error("this benchmark needs an NVIDIA GPU")

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, torchao {torchao.__version__}")
    torch.manual_seed(0)
    with torch.no_grad():
        targets = [target for part in parts for target in PARTS[part]()]
    print("\n| Target | Measured | Needed | |\n|---|---|---|---|")
    for name, measured, needed in targets:
        print(f"| {name} | {measured:.3f} | {needed:.3f} | {'met' if measured >= needed else 'MISSED'} |")
    return int(any(measured < needed for _, measured, needed in targets))


if __name__ == "__main__":
    sys.exit(main())
