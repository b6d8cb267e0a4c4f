"""Tells from the stack who is reading something, and for what."""

from __future__ import annotations

import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType, FrameType

_STANDARD_LIBRARY = (stat.__file__.rpartition("/")[0] + "/", "<frozen ")
# These search for modules, for packages' metadata, or for the files in which coverage.py keeps its counts.
_searchers = [
    *("importlib._bootstrap", "importlib/metadata", "importlib_metadata/"),
    *("/workspace/site_hook.py", "/_stagebot_site.py"),
    *("-packages/coverage/data.py", "-packages/coverage/sqldata.py"),
]
# These parts of pytest use the paths, the functions and the lazy globs that a test gives them.
_HELPERS = tuple(
    f"/_pytest/{name}.py"
    for name in (
        "_py/path",
        "monkeypatch",
        "pytester",
        "mark/structures",
        "fixtures",
        "raises",
        "python_api",
        "recwarn",
    )
)
# The standard library's functions that use `stat` only to learn what is at a path.
_EXISTENCE_CHECKS = {
    *("exists", "lexists", "isfile", "isdir", "islink", "ismount", "is_file", "is_dir", "is_symlink"),
    *("realpath", "_joinrealpath", "resolve", "samefile", "_access_check"),
}
_DESCRIBING_THE_COMMIT = {"rev-parse", "describe", "config", "show", "symbolic-ref"}
# A cache for `is_search`, since `importlib.metadata` may probe every installed file.
_searches: dict[tuple[str, tuple[str, ...]], bool] = {}


def frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def caller_file(frame: FrameType | None) -> str:
    """Return the file of the nearest caller outside the standard library, or of a search for modules."""
    while frame:
        code, frame = frame.f_code, frame.f_back
        file = code.co_filename
        is_standard = file.startswith(_STANDARD_LIBRARY) and "-packages/" not in file
        if not is_standard or code.co_name == "_fill_cache" or "/importlib/metadata" in file:
            return file
    return ""


def is_search(frame: FrameType | None, *, in_pytest: tuple[str, ...] = ("/_pytest/",)) -> bool:
    """Return whether an import, or one of these parts of pytest, is looking for files."""
    file = caller_file(frame)
    if (file, in_pytest) not in _searches:
        searches = any(searcher in file for searcher in (*_searchers, *in_pytest))
        _searches[file, in_pytest] = searches and not file.endswith(_HELPERS)
    return _searches[file, in_pytest]


def add_searcher(folder: str) -> None:
    _searchers.append(f"{folder}/")
    _searches.clear()


def is_loading_module(frame: FrameType | None) -> bool:
    caller = frame and frame.f_back and frame.f_back.f_code
    return bool(
        caller and caller.co_name == "get_code" and caller.co_filename.startswith("<frozen importlib")
    )


def checks_existence(frame: FrameType | None) -> bool:
    """Any other caller of `stat` may use the file's size."""
    codes = (one.f_code for one in (frame, frame and frame.f_back) if one)
    files = (code.co_filename for code in codes if code.co_name in _EXISTENCE_CHECKS)
    return any(file.startswith(_STANDARD_LIBRARY) or "-packages/" in file for file in files)


def uses_stat(code: CodeType) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, type(code)))
    return "stat" in code.co_names or any(map(uses_stat, inner))


def defines_tests(module: CodeType) -> bool:
    """Tell a test file from a module that is only named like one, such as `ab_test.py`."""
    return any("Test" in name or name.startswith(("test", "pytest", "unittest")) for name in module.co_names)


def labels_a_report(frame: FrameType | None, words: list[str]) -> bool:
    """Return whether a plugin is asking which commit this is, as pytest-benchmark does at every start."""
    program, *arguments = words
    asks = program == "hg" or (program == "git" and not _DESCRIBING_THE_COMMIT.isdisjoint(arguments[:1]))
    return asks and "-packages/" in caller_file(frame)


def variables_sought(frame: FrameType | None) -> str:
    """Return a pattern for the variables that the caller lists the environment for.

    Many packages, such as tqdm, look for their own settings while they are imported.
    """
    package = caller_file(frame).partition("-packages/")[2].partition("/")[0]
    module = next((one for one in frames(frame) if one.f_code.co_name == "<module>"), None)
    if package and module and module.f_globals.get("__name__") != "__main__":
        return f"{package.upper()}_*" if f"-packages/{package}/" in module.f_code.co_filename else "*"
    return "*"
