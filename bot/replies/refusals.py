"""The replies that refuse a command. Nothing has been started or stopped when one of these is sent."""

from collections.abc import Collection, Sequence

from bot.commands.commands_and_flags import MAX_COUNT
from bot.commands.errors import MAX_COMMENT, MAX_WORDS, CommandError
from bot.forges.base import RefusalReason
from bot.replies.markup import block, code, named, one_line, paragraphs, short
from bot.replies.opening_lines import ReplyStyle
from pipelines.catalog.load import STAGE_TABLE
from pipelines.planning.stage_selection import UnknownName

_MAX_PROBLEMS = 20
_MAX_CONFLICTS = 50


def refused(reason: str) -> str:
    return paragraphs(reason, "Nothing was started or stopped.")


def mistake(style: ReplyStyle, wrong: CommandError) -> str:
    word, likely = code(wrong.word, limit=80), wrong.likely or ""
    see_help = f"{style.command('help')} lists the commands and their flags."
    meant_flag = f"Did you mean {code(likely)}?" if likely else see_help
    meant_command = f"Did you mean {style.command(likely)}?" if likely else see_help
    return {
        "unknown_command": f"{word} is not a command. {meant_command}",
        "unknown_flag": f"{word} is not a flag. {meant_flag}",
        "foreign_flag": f"{word} belongs to another command. {meant_command}",
        "stray_word": f"{word} is neither a flag nor a flag's value. {meant_flag}",
        "stray_command": f"{word} is a command of its own. {meant_command}",
        "missing_value": f"{word} needs a value that is not empty, as in {code(f'{wrong.word} {likely}')}.",
        "unwanted_value": f"{code(likely)} takes no value, and got {word}.",
        "not_a_number": f"{code(likely)} takes a pipeline's number, and got {word}.",
        "not_a_count": f"{code(likely)} takes a number from 1 to {MAX_COUNT:,}, and got {word}.",
        "needs_flag": f"{word} needs {code(likely)}.",
        "missing_flag": f"{word} is required, with a reason: {style.command(likely)}.",
        "conflict": f"{word} and {code(likely)} contradict each other.",
        "debug_needs_stage": f"{word} needs exactly one stage, given in `--stage-list`.",
        "unclosed_quote": f"The quote in {word} is never closed.",
        "several_commands": "This comment holds several commands. Send one at a time.",
        "too_long": (
            f"The comment has over {MAX_COMMENT:,} characters, or its command over {MAX_WORDS:,} words."
        ),
        "indented": "The command is indented like a block of code. To give it, leave out the indent.",
        "under_quote": "The command continues the quote above it. To give it, put an empty line before it.",
        "between_backticks": (
            "The command stands between two backticks, so Markdown shows it as code. To give it, put an "
            "empty line before it."
        ),
        "in_open_fence": (
            "The code block above the command is still open. To close it, put three backticks on a line of "
            "their own."
        ),
        "in_email": (
            "The command seems to be part of an email that this comment repeats. To give it, send it in a "
            "comment of its own."
        ),
        "not_at_line_start": "A command must begin its line, with no bullet, emphasis or mention before it.",
    }[wrong.kind]


def unknown_name(wrong: UnknownName) -> str:
    likely = f" Did you mean {code(wrong.nearest)}?" if wrong.nearest else ""
    return f"No {wrong.kind} matches {code(wrong.word, limit=120)}.{likely}"


def empty_selection() -> str:
    return "That selection holds no test to run. `stagebot map` shows which stages run what."


def no_such_test(flag: str, value: str) -> str:
    return f"No selected stage has a test that matches {code(f'{flag} {value}')}. Try `stagebot map --tests`."


def debug_needs_one_stage(stages: Collection[str]) -> str:
    return f"`--debug` needs exactly one stage, and that pattern matches {named(stages)}."


def cannot_host(stage: str, obstacle: str) -> str:
    return f"{code(stage)} was asked for and cannot run: {obstacle}."


def no_rights(login: str) -> str:
    return (
        f"{code(login)} has no write permission here, so the command was not obeyed. Ask a maintainer to "
        "give it. Further commands from this account on this pull request get no reply."
    )


def restricted(login: str, what: str, setting: str) -> str:
    return f"{code(login)} may not use {what}: the setting `STAGEBOT_{setting.upper()}` names who may."


def outsider_code() -> str:
    return (
        "This pull request's author has no write permission, and its code would run as the bot's own user. "
        "An administrator can allow that with `STAGEBOT_RUN_OUTSIDERS=true`."
    )


def closed() -> str:
    return "This pull request is closed."


def head_moved(style: ReplyStyle, command: str, *, known: str | None, head: str, outsider: bool) -> str:
    """Refuse a command because the head may have been pushed after the commenter last looked."""
    then = f"was {short(known)}" if known else "is not known"
    why = "The author has no write permission" if outsider else "An override is for the commit that you saw"
    text = (
        f"The head is now {short(head)}; the head at the time of the comment {then}. {why}, so please "
        f"review {short(head)} and name it: {style.command(f'{command} --commit {head}')}."
    )
    return f"{text} For the earlier one: {style.command(f'{command} --commit {known}')}." if known else text


def unknown_commit(commit: str, head: str) -> str:
    given = code(commit, limit=80)
    return f"{given} matches no single commit of this pull request, whose head is {short(head)}."


def needs_full_sha(commit: str) -> str:
    return (
        f"Please give {code(commit)} in full. The author has no write permission, the commit was not known "
        "before the comment, and another commit can be made to match a short SHA."
    )


def unknown_pipeline(style: ReplyStyle, number: int) -> str:
    return f"{style.pipeline(number)} is not a run of this pull request or of its base branch."


def no_table() -> str:
    return (
        f"This repository has no `{STAGE_TABLE}`, or git ignores it. Run `stagebot init` in a checkout: it "
        "writes one from the tests that pytest finds."
    )


def bad_input(problems: Sequence[str], *, on_base: bool = False) -> str:
    lines = [one_line(problem) for problem in problems[:_MAX_PROBLEMS]]
    more = f"And {len(problems) - _MAX_PROBLEMS:,} more." if len(problems) > _MAX_PROBLEMS else None
    place = " on the base branch" if on_base else ""
    return paragraphs(f"This has to be fixed{place} first:", block(lines), more)


def conflict(paths: Sequence[str], *, head: str, branch: str, base: str) -> str:
    more = f"And {len(paths) - _MAX_CONFLICTS:,} more." if len(paths) > _MAX_CONFLICTS else None
    return paragraphs(
        f"{short(head)} conflicts with {code(branch)} at {short(base)}, so there is no merge to test. "
        "Merge or rebase, and resolve the conflicts in these files:",
        block(one_line(path) for path in paths[:_MAX_CONFLICTS]),
        more,
    )


def nothing_to_reuse(style: ReplyStyle, why: str) -> str:
    return (
        f"`reuse-pipeline` needs an earlier full pipeline that passed, and {why}. Use {style.command('run')}."
    )


def only_vouched(style: ReplyStyle, stages: Collection[str]) -> str:
    return (
        "On this branch `reuse-pipeline` needs every stage proven unchanged, and these are not: "
        f"{named(stages)}. {style.command('run')} runs only what is missing."
    )


def gave_up(error: str) -> str:
    return f"The command could not be carried out, after several tries: {code(error)}. Please give it again."


NONE_PASSED = "this pull request has none"
PASSED_ELSEWHERE = "the one that did was run against another base branch"
PASS_VOIDED = "a result of the one that did has been voided"


def dirty_submodules(paths: Sequence[str]) -> str:
    return (
        f"There are uncommitted changes inside a submodule, and no job would see them: {named(paths)}. "
        "Commit or stash them there, or leave them out with `--commit HEAD`."
    )


def objection(kind: RefusalReason, url: str | None) -> str:
    why = {
        "edited": "its text was edited, and anyone with write permission can edit another person's text",
        "maybe_edited": "its review's webhook did not arrive, so the bot cannot tell who wrote the text",
        "too_old": "it was found too late, after more than `STAGEBOT_CATCH_UP_MINUTES`",
    }[kind]
    return f"{_command_at(url)} was not obeyed: {why}. Please give it again in a new comment."


def overtaken(url: str | None) -> str:
    return (
        f"{_command_at(url)} was not obeyed: it arrived after a later command, which it could undo. "
        "Give it again if you still want it."
    )


def _command_at(url: str | None) -> str:
    return f"[This command]({url})" if url else "A command"
