"""Parses the stage table's keys that shape a job: a stage's `env` and `args`, and a platform's `mounts`."""

import posixpath
import re
import shlex

from pipelines.catalog.findings import quoted
from pipelines.catalog.formats.yaml_nodes import YamlNode

_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_OPTION_AND_MORE = re.compile(r"--?[\w-]+\s")
# Linux refuses to start a program with a variable or an argument of 128 KiB.
_MAX_WORD_LENGTH = 16_384


def parse_env(node: YamlNode, what: str) -> dict[str, str]:
    """Return the variables, with their values exactly as written."""
    variables = {}
    for name, value in node.mapping(what).items():
        if not _VARIABLE_NAME.fullmatch(name):
            raise value.invalid(f"{what}: {quoted(name)} is no variable name; use letters, digits and `_`")
        if name == "CUDA_VISIBLE_DEVICES":
            raise value.invalid(f"{what} cannot set {name}: the executor picks a job's GPUs; use `gpus`")
        variables[name] = _word(value, f"{what}: the value of {name}")
    return variables


def parse_args(node: YamlNode, what: str) -> tuple[str, ...]:
    """Return the words for pytest. A single string is split as a shell would split it."""
    if isinstance(node.value, str):
        try:
            words = shlex.split(_word(node, what))
        except ValueError:
            raise node.invalid(f"{what} has a quote that is never closed") from None
    else:
        words = [_argument(item, what) for item in node.sequence(what)]
    if words and not words[0].startswith("-"):
        problem = f"{what} holds options for pytest, and {quoted(words[0])} is none"
        raise node.invalid(f"{problem}; tests belong in the stage's list")
    return tuple(words)


def parse_mounts(node: YamlNode, what: str) -> tuple[str, ...]:
    folders = []
    for text in node.texts(what):
        folder = "/" + posixpath.normpath(text).lstrip("/")
        if not text.startswith("/") or folder == "/" or ":" in text or "," in text or not text.isprintable():
            rule = "the absolute path of a folder below /, such as /data/models, without `:` or `,`"
            raise node.invalid(f"{what}: {quoted(text)} must be {rule}")
        folders.append(folder)
    return tuple(dict.fromkeys(folders))


def _argument(node: YamlNode, what: str) -> str:
    word = _word(node, f"each item of {what}")
    if _OPTION_AND_MORE.match(word):
        option, value = word.split(maxsplit=1) if len(word.split()) > 1 else (word.strip(), "")
        fix = f"[{quoted(option)}, {quoted(value)}]"
        raise node.invalid(f"each item of {what} is one word for pytest; write {quoted(word)} as {fix}")
    return word


def _word(node: YamlNode, what: str) -> str:
    if not isinstance(node.value, str):
        raise node.invalid(f'{what} must be a text; write "" for an empty one, and quote one that holds `: `')
    if "\0" in node.value:
        raise node.invalid(f"{what} cannot hold the character \\0")
    if len(node.value) > _MAX_WORD_LENGTH:
        raise node.invalid(f"{what} is longer than {_MAX_WORD_LENGTH:,} characters")
    return node.value
