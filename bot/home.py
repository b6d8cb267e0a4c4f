"""The check of the home folder."""

from bot.settings import home_problem

__all__ = ["home_problem"]
