"""The help text, for comments and for the terminal, built from the commands' definitions."""

import textwrap
from collections.abc import Mapping

from bot.commands.commands_and_flags import DEFINITIONS, CommandDefinition, Flag
from bot.replies.markup import bullets, code, paragraphs, table
from bot.replies.opening_lines import ReplyStyle

_PARTIAL = "Flags marked (partial) make a partial run, which never sets the gate."
_MAP = "To find the stage that runs a test, use `stagebot map --tests PATTERN` in a checkout."
_DIFFERENCES = (
    "Results are reused for each entry whose inputs are unchanged, across commits too, and a new run adopts "
    "the running jobs that it needs.",
    "A wrong flag, stage, GPU type or backend is answered before anything starts or stops.",
    "A stage named without its shard number means all its shards.",
    "State and status always agree. INCOMPLETE means that nothing failed but a stage could not run.",
    "`reuse-pipeline` needs an earlier full pipeline that passed, and says what is only vouched for.",
    "A command may begin any line of a comment. In code or a quote it is ignored.",
    (
        "`plan`, `status`, `--commit`, `--test`, `--repeat` and `--model` are new. Settings, not labels, "
        "limit who may do what."
    ),
)


def comment_help(style: ReplyStyle, topic: str | None) -> str:
    if topic is not None:
        definition = DEFINITIONS[topic]
        return paragraphs(f"{style.command(topic)}: {definition.help}", _flag_table(definition))
    rows = [(style.command(_usage(definition)), definition.help) for definition in DEFINITIONS.values()]
    return paragraphs(
        "**stagebot** runs this pull request's tests when someone with write permission asks.",
        table(("Command", "Does"), rows),
        _flag_table(DEFINITIONS["run"]),
        "Where it differs from TensorRT-LLM's bot:",
        bullets(_DIFFERENCES),
        _MAP,
    )


def terminal_help(topic: str | None, other_commands: Mapping[str, str]) -> str:
    if topic is not None:
        flags = DEFINITIONS[topic].flags
        return paragraphs(
            f"usage: stagebot {topic}{' [FLAGS]' if flags else ''}",
            DEFINITIONS[topic].help,
            _columns({_flag_usage(flag): _flag_help(flag) for flag in flags}),
            _PARTIAL if any(flag.partial for flag in flags) else None,
        )
    commands = {name: definition.help for name, definition in DEFINITIONS.items()}
    differences = (
        textwrap.fill(line, 100, initial_indent="  - ", subsequent_indent="    ") for line in _DIFFERENCES
    )
    return paragraphs(
        "usage: stagebot COMMAND [FLAGS]     (stagebot COMMAND --help lists the flags)",
        _columns({**commands, **other_commands, "--version": "Print the version."}),
        "Where it differs from TensorRT-LLM's bot:\n" + "\n".join(differences),
        _MAP,
    )


def _usage(definition: CommandDefinition) -> str:
    flags = [flag for flag in definition.flags if not flag.terminal_only]
    if len(flags) > 2:
        return f"{definition.name} [FLAGS]"
    return " ".join(
        [definition.name, *(_flag_usage(f) if f.required else f"[{_flag_usage(f)}]" for f in flags)]
    )


def _flag_table(definition: CommandDefinition) -> str | None:
    flags = [flag for flag in definition.flags if not flag.terminal_only]
    rows = [(code(_flag_usage(flag)), _flag_help(flag)) for flag in flags]
    legend = _PARTIAL if any(flag.partial for flag in flags) else None
    return paragraphs(table((f"Flag of `{definition.name}`", "Does"), rows), legend) if flags else None


def _flag_usage(flag: Flag) -> str:
    return f"{', '.join((flag.name, *flag.aliases))} {flag.placeholder}".strip()


def _flag_help(flag: Flag) -> str:
    return f"(partial) {flag.help}" if flag.partial else flag.help


def _columns(rows: Mapping[str, str]) -> str:
    width = max(map(len, rows), default=0)
    return "\n".join(f"  {name:{width}}  {text}" for name, text in rows.items())
