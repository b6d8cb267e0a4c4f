"""The script that starts each of the worker's processes.

    start.py job SPEC OUTPUT WORKSPACE        run a job; the outputs that it needs lie beside OUTPUT
    start.py confine SPEC OUTPUT WORKSPACE    run a job in its sandbox or image
    start.py confined SPEC OUTPUT WORKSPACE   the part of that which runs inside
    start.py enter WORKSPACE [ARGUMENT...]    open a shell in a confined job's kept workspace
    start.py pytest REQUEST EVENTS            run entries, writing events to the descriptor EVENTS
    start.py expire WORKSPACE                 remove a kept workspace when its time is up

It loads the worker from its own folder, which is on no search path, under a name that no import statement can
spell. So neither the worker nor a package of the checkout can be taken for the other.
"""

import os
import sys

PACKAGE = "stagebot-worker"
# What the stage's interpreter must have.
OLDEST_PYTHON = (3, 10)
OLDEST_PYTEST = 8


def main(role: str, *arguments: str) -> int:
    # Python puts this folder first on the path, where the worker's modules would shadow others.
    if __file__.rpartition("/")[0] == sys.path[0]:
        del sys.path[0]

    from importlib import import_module
    from types import ModuleType

    package = sys.modules[PACKAGE] = ModuleType(PACKAGE)
    package.__path__ = [os.path.dirname(__file__)]  # noqa: PTH120
    if role == "pytest":
        # Before other modules keep their own references to the functions that it replaces.
        observer = import_module(f"{PACKAGE}.observing.in_process.observer")
        observer.install(f"{arguments[0].rpartition('/')[0]}/{observer.paths.OBSERVATIONS}")

    from pathlib import Path

    if role == "pytest":
        version = import_module("pytest").__version__
        if sys.version_info < OLDEST_PYTHON or int(version.partition(".")[0]) < OLDEST_PYTEST:
            sys.exit(
                f"error: jobs need Python {OLDEST_PYTHON[0]}.{OLDEST_PYTHON[1]} and pytest {OLDEST_PYTEST}, "
                f"or later; {sys.executable} is {sys.version.split()[0]} with pytest {version}"
            )
        request, events = arguments
        return int(import_module(f"{PACKAGE}.pytest_plugin.main").run_session(Path(request), int(events)))
    if role == "enter":
        return int(import_module(f"{PACKAGE}.sandbox.launcher").enter(Path(arguments[0]), *arguments[1:]))
    if role == "confine":
        import_module(f"{PACKAGE}.sandbox.launcher").run_confined(*map(Path, arguments))
    elif role in ("job", "confined"):
        import_module(f"{PACKAGE}.job").run_job(*map(Path, arguments), stops_with_input=role == "confined")
    else:
        import_module(f"{PACKAGE}.workspace.folder").expire(*map(Path, arguments))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
