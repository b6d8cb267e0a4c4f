"""A stateful fake GitHub, on loopback over real HTTP, backed by real git repositories."""

from tests.fakes.github.hub import FakeGitHub
from tests.fakes.github.repository import PullRequest, Repository
from tests.fakes.github.webhooks import Delivery, Hook, signature

__all__ = ["Delivery", "FakeGitHub", "Hook", "PullRequest", "Repository", "signature"]
