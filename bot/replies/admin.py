"""What is said on a pull request about the orders of whoever is on CI duty."""

from bot.replies.markup import code
from bot.replies.voice import Voice


def not_rerun(voice: Voice, pipeline: int, *, who: str, reason: str) -> str:
    return (
        f"{code(who)}, on CI duty, asked for {voice.pipeline(pipeline)} to run again, and it cannot. {reason}"
    )


def rerun(voice: Voice, pipeline: int, *, who: str, new: int) -> str:
    return f"{code(who)}, on CI duty, had {voice.pipeline(pipeline)} run again, as {voice.pipeline(new)}."


def another_runs(voice: Voice, pipeline: int) -> str:
    return f"{voice.pipeline(pipeline)} is running, and a rerun would end it."


COMMAND_GONE = "Its command is no longer stored."
