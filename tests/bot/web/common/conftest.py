from tests.bot.service.conftest import bot, clock, door, executor, github, pr, repo  # noqa: F401
from tests.bot.web.pages.fixtures import api, client, live, scene  # noqa: F401
