from tests.bot.service.conftest import bot, clock, door, executor, github, pr, repo

__all__ = ["bot", "clock", "door", "executor", "github", "pr", "repo"]
