"""The pages and the JSON API. They only read."""

from bot.web.pages.app import mount_pages as mount_pages
