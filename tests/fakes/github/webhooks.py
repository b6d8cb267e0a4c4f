"""Signing webhooks, and delivering them at once, late, twice or never."""

import functools
import hmac
import json
import uuid
from collections import deque
from dataclasses import dataclass, field, replace
from urllib.parse import urlencode

_EVENTS = ("issue_comment", "pull_request", "pull_request_review", "pull_request_review_comment", "push")


def signature(secret, body):
    return "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()


def action(method):
    """Change the state under the lock, then deliver the webhooks outside it, since the bot calls back."""

    @functools.wraps(method)
    def act(self, *arguments, **options):
        with self.github.lock:
            result = method(self, *arguments, **options)
        self.github.flush_webhooks()
        return result

    return act


@dataclass(frozen=True)
class Delivery:
    event: str
    payload: dict = field(repr=False)
    id: str = field(default_factory=lambda: str(uuid.uuid4()))


@dataclass(kw_only=True)
class Hook:
    """A webhook as GitHub's settings show it. Where deliveries really go is `Webhooks.deliver`."""

    url: str = "https://ci.example.org/webhook"
    events: list = field(default_factory=lambda: list(_EVENTS))
    has_secret: bool = True
    active: bool = True
    # The HTTP status of each delivery, oldest first; 0 means no response.
    answers: list = field(default_factory=lambda: [202])


class Webhooks:
    def __init__(self):
        self.secret = "webhook-secret-of-the-fake"
        # Called with the headers and body of each webhook. While it is None, they are lost.
        self.deliver = None
        # Send form bodies, as a repository's hook does by default.
        self.form_encoded = False
        # Every webhook so far, delivered or not.
        self.deliveries = []
        self._waiting = deque()
        self._held = False

    def queue_webhook(self, event, payload):
        delivery = Delivery(event, payload)
        self.deliveries.append(delivery)
        self._waiting.append(delivery)

    def flush_webhooks(self):
        """Deliver what waits, unless it is held.

        Every action of a test ends with this. Webhooks about the bot's own comments wait until then, so
        that `deliver` is never called from within one of the bot's requests.
        """
        while not self._held:
            try:
                delivery = self._waiting.popleft()
            except IndexError:
                return
            self.redeliver(delivery, new_id=False)

    def hold_webhooks(self):
        self._held = True

    def release_webhooks(self, *, reverse=False):
        """End a hold, and deliver what was held."""
        if reverse:
            self._waiting.reverse()
        self._held = False
        self.flush_webhooks()

    def drop_webhooks(self):
        """End a hold, and lose what was held."""
        self._waiting.clear()
        self._held = False

    def redeliver(self, delivery, *, new_id=True):
        if self.deliver is not None:
            self.deliver(*self.encode(replace(delivery, id=str(uuid.uuid4())) if new_id else delivery))

    def encode(self, delivery):
        """Return a delivery's headers and body."""
        text, content_type = json.dumps(delivery.payload, ensure_ascii=False), "application/json"
        if self.form_encoded:
            text, content_type = urlencode({"payload": text}), "application/x-www-form-urlencoded"
        body = text.encode()
        headers = {
            "Content-Type": content_type,
            "X-GitHub-Event": delivery.event,
            "X-GitHub-Delivery": delivery.id,
            "X-Hub-Signature-256": signature(self.secret, body),
        }
        return headers, body
