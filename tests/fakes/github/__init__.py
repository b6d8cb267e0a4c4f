"""A stateful fake GitHub, on loopback over real HTTP, backed by real git repositories."""

from tests.fakes.github.hub import FakeGitHub, Fault
from tests.fakes.github.repository import PullRequest, Repository
from tests.fakes.github.webhooks import Delivery, Hook, signature

__all__ = ["Delivery", "FakeGitHub", "Fault", "Hook", "PullRequest", "Repository", "signature"]
