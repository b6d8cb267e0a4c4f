"""The commands that read a repository's test lists. They need neither the web stack nor the database."""

import atexit
import gc
from collections.abc import Sequence
from importlib import import_module

SUMMARIES = {
    "init": "write test_lists/ from the repository's tests and this machine's GPUs",
    "map": "show which stages run a test, or which entries a stage runs",
    "waivers": "list, explain, compare, add and remove waivers",
    "check": "lint the stage table, the lists and the waivers",
    "import": "write stages.yml from a TensorRT-LLM checkout",
}


def main(command: str, argv: Sequence[str]) -> int:
    """Run one of the commands and give its exit status. Raises InputError for a wrong call or file."""
    # Reading makes a great many objects and no garbage. Looking for some, now and at exit, only takes time.
    collecting = gc.isenabled()
    gc.disable()
    atexit.register(gc.freeze)
    try:
        status: int = import_module(f"{__name__}.{command}_command").main(argv)
    finally:
        if collecting:
            gc.enable()
    return status
