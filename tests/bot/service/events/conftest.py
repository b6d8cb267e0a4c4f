from tests.bot.databases import replicas

__all__ = ["replicas"]
