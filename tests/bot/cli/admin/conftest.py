from tests.bot.service.conftest import bot, clock, executor, github, pr, repo, webhook_server

__all__ = ["bot", "clock", "executor", "github", "pr", "repo", "webhook_server"]
