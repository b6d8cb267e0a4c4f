"""From a command's words to a typed command."""

import re
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from bot.commands.definitions import DEFINITIONS, MAX_COUNT, CommandDefinition, Flag
from bot.commands.mistakes import Mistake
from bot.commands.model import (
    Command,
    HelpCommand,
    KillCommand,
    PlanCommand,
    ReusePipelineCommand,
    RunCommand,
    SkipCommand,
    StatusCommand,
    TerminalOptions,
)
from bot.commands.words import Word
from pipelines.planning.selection import Selection
from pipelines.suggest import nearest

_HELP_FLAGS = ("-h", "--help")
_FLAG = re.compile(r"--?[A-Za-z][^ ]*|--[A-Za-z-]+=.*", re.DOTALL)

# A flag's value has the type of the field that it sets.
Values = dict[str, Any]


def parse_comment(comment: str) -> Command | None:
    """Give a comment's command, or None when it has none. Raises `Mistake`."""
    # Imported here, so that a terminal's command does not wait for the Markdown parser.
    from bot.commands.comments import find_command

    words = find_command(comment)
    return None if words is None else _parse(words, terminal=False)[0]


def parse_arguments(arguments: Sequence[str]) -> tuple[Command, TerminalOptions]:
    """Read the words that a shell has split. Raises `Mistake`."""
    return _parse([Word(argument) for argument in arguments], terminal=True)


def _parse(words: Sequence[Word], *, terminal: bool) -> tuple[Command, TerminalOptions]:
    name = words[0].text.lower() if words else "help"
    if name in ("help", *_HELP_FLAGS):
        topic = words[1].text.lower() if len(words) > 1 else None
        return HelpCommand(topic if topic in DEFINITIONS else None), TerminalOptions()
    if name not in DEFINITIONS:
        raise Mistake("unknown_command", words[0].text, _likely_command(name))
    if any(not word.quoted and word.text.lower() in _HELP_FLAGS for word in words):
        return HelpCommand(name), TerminalOptions()

    definition = DEFINITIONS[name]
    values: Values = {}
    for written, following in _groups(words[1:]):
        if written is None:
            raise _stray(following[0], definition)
        flag = _flag(written, definition, terminal=terminal)
        values[flag.field] = _value(flag, following, values.get(flag.field), definition)
    for flag in definition.flags:
        if flag.required and flag.field not in values:
            raise Mistake("missing_flag", flag.name, f"{name} {flag.name} {flag.placeholder}")
    options = TerminalOptions(**_take(values, TerminalOptions))
    return _build(definition, values), options


def _groups(words: Sequence[Word]) -> list[tuple[str | None, list[str]]]:
    """Pair each flag with the words up to the next; words before any flag come under None."""
    groups: list[tuple[str | None, list[str]]] = []
    for word in words:
        if not word.quoted and _FLAG.fullmatch(word.text):
            name, equals, value = word.text.partition("=")
            groups.append((name, [value] if equals else []))
        elif groups:
            groups[-1][1].append(word.text)
        else:
            groups.append((None, [word.text]))
    return groups


def _spellings(definition: CommandDefinition, *, terminal: bool) -> dict[str, Flag]:
    flags = [flag for flag in definition.flags if terminal or not flag.terminal_only]
    return {name: flag for flag in flags for name in (flag.name, *flag.aliases)}


def _flag(written: str, definition: CommandDefinition, *, terminal: bool) -> Flag:
    known = _spellings(definition, terminal=terminal)
    name = written.lower()
    if name in known:
        return known[name]
    for other in DEFINITIONS.values():
        if name in _spellings(other, terminal=terminal):
            raise Mistake("foreign_flag", written, f"{other.name} {name}")
    glued = ["--" + part for part in name.split("--") if part]
    if len(glued) > 1 and all(part in known for part in glued):
        raise Mistake("unknown_flag", written, " ".join(glued))
    raise Mistake("unknown_flag", written, nearest(name, known))


def _value(flag: Flag, words: list[str], earlier: Any, definition: CommandDefinition) -> Any:
    if flag.kind == "none":
        if words and words[0].lower() in ("true", "false"):
            raise Mistake("unwanted_value", words[0], flag.name)
        if words:
            raise _stray(words[0], definition)
        return True
    if flag.kind == "number":
        if words and not re.fullmatch(r"#?[0-9]{1,9}", " ".join(words)):
            raise Mistake("not_a_number", " ".join(words), flag.name)
        return int(words[0].removeprefix("#")) if words else None
    if flag.kind == "count":
        if not re.fullmatch(r"[0-9]{1,9}", " ".join(words)) or not 1 <= int(words[0]) <= MAX_COUNT:
            raise Mistake("not_a_count", " ".join(words), flag.name)
        return int(words[0])
    if flag.kind == "list":
        # People write `\*` to keep Markdown from reading a star as emphasis.
        items = [item.strip() for item in ",".join(words).replace("\\", "").split(",") if item.strip()]
        if not items:
            raise Mistake("missing_value", flag.name, flag.placeholder)
        if flag.field == "backends":
            items = [item.lower() for item in items]
        return tuple(dict.fromkeys([*(earlier or ()), *items]))
    text = " ".join(words).strip()
    if not text:
        raise Mistake("missing_value", flag.name, flag.placeholder)
    return (
        tuple(dict.fromkeys([*(earlier or ()), text.replace("\\*", "*")])) if flag.kind == "texts" else text
    )


def _stray(word: str, definition: CommandDefinition) -> Mistake:
    if word.lower() in DEFINITIONS:
        return Mistake("stray_command", word, word.lower())
    return Mistake(
        "stray_word", word, nearest("--" + word, _spellings(definition, terminal=False), cutoff=0.7)
    )


def _likely_command(name: str) -> str | None:
    if name in _spellings(DEFINITIONS["run"], terminal=False):
        return f"run {name}"
    return nearest(name.lstrip("-"), DEFINITIONS) or next(
        (n for n in DEFINITIONS if name.startswith(n)), None
    )


def _take(values: Values, kind: type[Selection | TerminalOptions]) -> Values:
    return {field.name: values.pop(field.name) for field in fields(kind) if field.name in values}


def _build(definition: CommandDefinition, values: Values) -> Command:
    match definition.name:
        case "run":
            return _run(definition, values)
        case "plan":
            return PlanCommand(_run(definition, values))
        case "skip":
            return SkipCommand(**values)
        case "reuse-pipeline":
            return ReusePipelineCommand(**values)
        case "kill":
            return KillCommand()
        case _:
            return StatusCommand()


def _run(definition: CommandDefinition, values: Values) -> RunCommand:
    for one, other in (("reuse_from", "disable_reuse"), ("add_multi_gpu", "disable_multi_gpu")):
        if one in values and other in values:
            names = {flag.field: flag.name for flag in definition.flags}
            raise Mistake("conflict", names[one], names[other])
    if "debug" in values and (len(values.get("stage_list", ())) != 1 or "extra_stages" in values):
        raise Mistake("debug_needs_stage", "--debug")
    if "repeat" in values and not {"tests", "models"} & values.keys():
        raise Mistake("needs_flag", "--repeat", "--test")
    partial = tuple(flag.name for flag in definition.flags if flag.partial and flag.field in values)
    selection = Selection(**_take(values, Selection))
    return RunCommand(selection=selection, partial_flags=partial, **values)
