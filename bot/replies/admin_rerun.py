"""What the bot says on a pull request when an administrator uses `stagebot admin rerun`."""

from bot.replies.markup import code
from bot.replies.opening_lines import ReplyStyle


def not_rerun(style: ReplyStyle, pipeline: int, *, who: str, reason: str) -> str:
    return (
        f"{code(who)}, on CI duty, asked for {style.pipeline(pipeline)} to run again, and it cannot. {reason}"
    )


def rerun(style: ReplyStyle, pipeline: int, *, who: str, new: int) -> str:
    return f"{code(who)}, on CI duty, had {style.pipeline(pipeline)} run again, as {style.pipeline(new)}."


def another_runs(style: ReplyStyle, pipeline: int) -> str:
    return f"{style.pipeline(pipeline)} is running, and a rerun would end it."


COMMAND_GONE = "Its command is no longer stored."
