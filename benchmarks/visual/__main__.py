"""Row-wise FP8 beside bfloat16 and torchao, on one GPU with 80 GB: `python -m benchmarks.visual [PART...]`.

Needs `pip install torchao`. Prints Markdown tables as it goes, and exits with 1 if a target is missed.
"""

import argparse
import gc
import importlib.metadata
import importlib.util
import sys

import torch

from benchmarks.visual import denoising, launches, layers

PARTS = {
    "launches": launches.run,
    "flux": denoising.run_flux,
    "layers": layers.run,
    "flux-compiled": denoising.run_flux_compiled,
    "wan": denoising.run_wan,
    "flux-host": denoising.run_flux_host,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        parser.error("this benchmark needs an NVIDIA GPU")
    if importlib.util.find_spec("torchao") is None:
        parser.error("this benchmark needs torchao: pip install torchao")

    # A run that is cut short keeps what it has measured.
    sys.stdout.reconfigure(line_buffering=True)
    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("torch", "torchao", "diffusers"))
    print(torch.cuda.get_device_name(), *versions, sep=", ")
    missed = False
    for part in parts:
        torch.manual_seed(0)
        with torch.no_grad():
            targets = PARTS[part]()
        for name, measured, needed in targets:
            met = measured >= needed
            missed |= not met
            print(f"\n{name}: {measured:.3f}, needs {needed:.3f}: {'met' if met else 'MISSED'}")
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
