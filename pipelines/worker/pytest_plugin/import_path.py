"""Makes pytest and its child processes import the job's checkout, and no other copy of the code."""

import os
import sys
from pathlib import Path

from ..protocol.pytest_messages import PytestRequest
from ..workspace.folder import python_path, source_folder
from ..workspace.site_hook import redirect


def put_checkout_first(request: PytestRequest) -> None:
    checkout = Path.cwd()
    roots = [str(checkout)]
    source = source_folder(checkout)
    if source and not (request.set_up_at and _installed_since(source, request.set_up_at)):
        roots.append(str(source))
    # The job's own environment has redirected already, but a wrapper or the set-up's interpreter has not.
    leading = list(dict.fromkeys([*roots, *redirect(request.working_tree, str(checkout))]))
    os.environ["PYTHONPATH"] = python_path(leading, os.environ)
    sys.path[:0] = leading


def _installed_since(source: Path, moment: float) -> bool:
    """Return whether the set-up installed a package of `src/`. That copy may contain built files."""
    names = {package.name for package in source.iterdir()} - {"__pycache__"}
    places = (Path(folder, name) for name in names for folder in sys.path if folder != str(source))
    return any(place.exists() and place.stat().st_ctime >= moment for place in places)
