from tests.bot.service.conftest import bot, clock, executor, github, pr, repo, webhook_server  # noqa: F401
from tests.bot.web.pages.browsing import browser, open_site, readers  # noqa: F401
from tests.bot.web.pages.fixtures import api, client, live, scene  # noqa: F401
