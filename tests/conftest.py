import os

import pytest


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    """Keep a developer's own stagebot settings away from the tests."""
    for name in list(os.environ):
        if name.startswith("STAGEBOT_"):
            monkeypatch.delenv(name)
    # `make test` needs no bubblewrap. The sandbox's own tests turn it on.
    monkeypatch.setenv("STAGEBOT_SANDBOX", "off")
