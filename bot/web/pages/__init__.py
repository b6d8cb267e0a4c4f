"""The HTML pages, rendered from the answers of the JSON API."""

from bot.web.pages.app import mount_pages as mount_pages
