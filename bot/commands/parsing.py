"""Parses a command's words into its dataclass, and validates the flags."""

import re
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from bot.commands import model
from bot.commands.commands_and_flags import DEFINITIONS, MAX_COUNT, CommandDefinition, Flag
from bot.commands.errors import CommandError
from bot.commands.find_in_comment import find_command
from bot.commands.split_words import Word
from pipelines.planning.stage_selection import Selection
from pipelines.suggest import nearest

_HELP_FLAGS = ("-h", "--help")
_FLAG = re.compile(r"--?[A-Za-z][^ ]*|--[A-Za-z-]+=.*", re.DOTALL)

# Flag values by field name. Each has the type of its field.
Values = dict[str, Any]


def parse_comment(comment: str) -> model.Command | None:
    """Return a comment's command, or None if it has none. Raise `CommandError` if it is malformed."""
    words = find_command(comment)
    return None if words is None else _parse(words, terminal=False)[0]


def parse_arguments(arguments: Sequence[str]) -> tuple[model.Command, model.TerminalOptions]:
    """Parse a terminal's command line. Raise `CommandError` if it is malformed."""
    return _parse([Word(argument) for argument in arguments], terminal=True)


def _parse(words: Sequence[Word], *, terminal: bool) -> tuple[model.Command, model.TerminalOptions]:
    name = words[0].text.lower() if words else "help"
    if name in ("help", *_HELP_FLAGS):
        topic = words[1].text.lower() if len(words) > 1 else None
        return model.HelpCommand(topic if topic in DEFINITIONS else None), model.TerminalOptions()
    if name not in DEFINITIONS:
        raise CommandError("unknown_command", words[0].text, _likely_command(name))
    if any(not word.quoted and word.text.lower() in _HELP_FLAGS for word in words):
        return model.HelpCommand(name), model.TerminalOptions()

    definition = DEFINITIONS[name]
    values: Values = {}
    for written, following in _group_by_flag(words[1:]):
        if written is None:
            raise _stray_word_error(following[0], definition)
        flag = _find_flag(written, definition, terminal=terminal)
        values[flag.field] = _parse_value(flag, following, values.get(flag.field), definition)
    for flag in definition.flags:
        if flag.required and flag.field not in values:
            raise CommandError("missing_flag", flag.name, f"{name} {flag.name} {flag.placeholder}")
    options = model.TerminalOptions(**_pop_fields(values, model.TerminalOptions))
    return _build(definition, values), options


def _group_by_flag(words: Sequence[Word]) -> list[tuple[str | None, list[str]]]:
    """Pair each flag with the words that follow it. Words before the first flag are paired with None."""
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


def _flags_by_name(definition: CommandDefinition, *, terminal: bool) -> dict[str, Flag]:
    flags = [flag for flag in definition.flags if terminal or not flag.terminal_only]
    return {name: flag for flag in flags for name in (flag.name, *flag.aliases)}


def _find_flag(written: str, definition: CommandDefinition, *, terminal: bool) -> Flag:
    known = _flags_by_name(definition, terminal=terminal)
    name = written.lower()
    if name in known:
        return known[name]
    for other in DEFINITIONS.values():
        if name in _flags_by_name(other, terminal=terminal):
            raise CommandError("foreign_flag", written, f"{other.name} {name}")
    joined = ["--" + part for part in name.split("--") if part]
    if len(joined) > 1 and all(part in known for part in joined):
        raise CommandError("unknown_flag", written, " ".join(joined))
    raise CommandError("unknown_flag", written, nearest(name, known))


def _parse_value(flag: Flag, words: list[str], earlier: Any, definition: CommandDefinition) -> Any:
    if flag.kind == "none":
        if words and words[0].lower() in ("true", "false"):
            raise CommandError("unwanted_value", words[0], flag.name)
        if words:
            raise _stray_word_error(words[0], definition)
        return True
    if flag.kind == "number":
        if words and not re.fullmatch(r"#?[0-9]{1,9}", " ".join(words)):
            raise CommandError("not_a_number", " ".join(words), flag.name)
        return int(words[0].removeprefix("#")) if words else None
    if flag.kind == "count":
        if not re.fullmatch(r"[0-9]{1,9}", " ".join(words)) or not 1 <= int(words[0]) <= MAX_COUNT:
            raise CommandError("not_a_count", " ".join(words), flag.name)
        return int(words[0])
    if flag.kind == "list":
        # People write `\*` to keep Markdown from reading a star as emphasis.
        items = [item.strip() for item in ",".join(words).replace("\\", "").split(",") if item.strip()]
        if not items:
            raise CommandError("missing_value", flag.name, flag.placeholder)
        if flag.field == "backends":
            items = [item.lower() for item in items]
        return tuple(dict.fromkeys([*(earlier or ()), *items]))
    text = " ".join(words).strip()
    if not text:
        raise CommandError("missing_value", flag.name, flag.placeholder)
    if flag.kind == "texts":
        return tuple(dict.fromkeys([*(earlier or ()), text.replace("\\*", "*")]))
    return text


def _stray_word_error(word: str, definition: CommandDefinition) -> CommandError:
    if word.lower() in DEFINITIONS:
        return CommandError("stray_command", word, word.lower())
    return CommandError(
        "stray_word", word, nearest("--" + word, _flags_by_name(definition, terminal=False), cutoff=0.7)
    )


def _likely_command(name: str) -> str | None:
    if name in _flags_by_name(DEFINITIONS["run"], terminal=False):
        return f"run {name}"
    return nearest(name.lstrip("-"), DEFINITIONS) or next(
        (n for n in DEFINITIONS if name.startswith(n)), None
    )


def _pop_fields(values: Values, kind: type[Selection | model.TerminalOptions]) -> Values:
    return {field.name: values.pop(field.name) for field in fields(kind) if field.name in values}


def _build(definition: CommandDefinition, values: Values) -> model.Command:
    match definition.name:
        case "run":
            return _build_run(definition, values)
        case "plan":
            return model.PlanCommand(_build_run(definition, values))
        case "skip":
            return model.SkipCommand(**values)
        case "reuse-pipeline":
            return model.ReusePipelineCommand(**values)
        case "kill":
            return model.KillCommand()
        case "status":
            return model.StatusCommand()
    raise NotImplementedError(f"the command {definition.name} is defined, but not built")


def _build_run(definition: CommandDefinition, values: Values) -> model.RunCommand:
    for one, other in (
        ("reuse_from", "disable_reuse"),
        ("add_multi_gpu", "disable_multi_gpu"),
        ("once", "repeat"),
    ):
        if one in values and other in values:
            names = {flag.field: flag.name for flag in definition.flags}
            raise CommandError("conflict", names[one], names[other])
    if "debug" in values and (len(values.get("stage_list", ())) != 1 or "extra_stages" in values):
        raise CommandError("debug_needs_stage", "--debug")
    if "repeat" in values and not {"tests", "models"} & values.keys():
        raise CommandError("needs_flag", "--repeat", "--test")
    if "once" in values and "tests" not in values:
        raise CommandError("needs_flag", "--once", "--test")
    partial = tuple(flag.name for flag in definition.flags if flag.partial and flag.field in values)
    selection = Selection(**_pop_fields(values, Selection))
    return model.RunCommand(selection=selection, partial_flags=partial, **values)
