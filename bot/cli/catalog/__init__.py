"""The commands that read a repository's test lists. They need neither the web stack nor the database."""

from collections.abc import Sequence
from importlib import import_module

SUMMARIES = {
    "map": "show which stages run a test, or which entries a stage runs",
    "waivers": "list, explain, compare, add and remove waivers",
    "check": "lint the stage table, the lists and the waivers",
    "import": "write stages.yml from a TensorRT-LLM checkout",
}


def main(command: str, argv: Sequence[str]) -> int:
    """Run one of the commands and give its exit status. Raises InputError for a wrong call or file."""
    status: int = import_module(f"{__name__}.{command}_command").main(argv)
    return status
