"""Combines a stage's `args` with an entry's own options."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from .entry_options import parse_options, targets_of
from .spec_and_report import EntrySpec
from .tests_root import UPSTREAM_TESTS_ROOT

# TensorRT-LLM's pipeline gives these to the pytest of its integration tests. That starts another pytest for
# each `unittest/` entry, which knows neither option, and gets the mark expression as `-m`.
UNITTEST_MARKS = "--unittest-markexpr"
PERF = "--perf"


def with_stage_args(
    entry: EntrySpec,
    args: Sequence[str],
    tests_root: str,
    declares: Callable[[EntrySpec, str], bool] = lambda entry, option: False,
) -> tuple[EntrySpec, tuple[str, ...]]:
    """Return the entry with the stage's `-k` and `-m` joined to its own, and the words for its pytest.

    `declares` says whether one of the entry's conftest files has an option.
    """
    of_stage, own = parse_options(EntrySpec(text="", options=tuple(args))), parse_options(entry)
    marks = [of_stage.marks]
    if tests_root == UPSTREAM_TESTS_ROOT:
        others, unittest_marks = _without_option(args, UNITTEST_MARKS)
        args = args if unittest_marks is None or declares(entry, UNITTEST_MARKS) else others
        if targets_of(entry)[0].partition("/")[0] == "unittest":
            marks.append(unittest_marks)
            args = [word for word in args if word != PERF or declares(entry, PERF)]
    options = (
        *entry.options,
        *_joined("-k", own.keyword, of_stage.keyword),
        *_joined("-m", own.marks, *marks),
    )
    return replace(entry, options=options), tuple(args)


def _joined(flag: str, own: str | None, *of_stage: str | None) -> tuple[str, ...]:
    """Return the option that selects what all the expressions do, or nothing if the stage has none."""
    if all(expression is None for expression in of_stage):
        return ()
    parts = [expression for expression in (own, *of_stage) if expression]
    # A conftest file may compare the text, so a single expression stays as it is.
    return flag, parts[0] if len(parts) == 1 else " and ".join(f"({part})" for part in parts)


def _without_option(args: Sequence[str], name: str) -> tuple[list[str], str | None]:
    """Return the other words, and the option's last value."""
    others, value = [], None
    words = iter(args)
    for word in words:
        option, equals, text = word.partition("=")
        if option == name:
            value = text if equals else next(words, "")
        else:
            others.append(word)
    return others, value
