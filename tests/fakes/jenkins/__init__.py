"""A stateful Jenkins controller on loopback, written from Jenkins's documented behaviour."""

from tests.fakes.jenkins.controller import EAGER, FakeJenkins

__all__ = ["EAGER", "FakeJenkins"]
