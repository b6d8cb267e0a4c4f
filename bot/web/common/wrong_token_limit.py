"""Limits how often one IP address may send a wrong page token, by form or by header."""

import ipaddress
import math
from collections import Counter
from collections.abc import Callable
from datetime import datetime

from fastapi import HTTPException

MAX_PER_MINUTE = 10


class WrongTokenLimit:
    """Counts wrong tokens, starting again each minute. It has no lock, so use it from the event loop only."""

    def __init__(self, clock: Callable[[], datetime]) -> None:
        self._clock = clock
        self._minute = 0.0
        self._wrong = Counter[str]()

    def check(self, address: str, *, right: bool) -> bool:
        """Count a try and return `right`. Over the limit, raise 429 for the right token too."""
        minute, second = divmod(self._clock().timestamp(), 60)
        if minute != self._minute:
            self._minute, self._wrong = minute, Counter()
        subscriber = _subscriber(address)
        if self._wrong[subscriber] >= MAX_PER_MINUTE:
            wait = {"Retry-After": str(math.ceil(60 - second))}
            raise HTTPException(429, "Too many wrong tokens came from here. Try again in a minute.", wait)
        if not right:
            self._wrong[subscriber] += 1
        return right


def _subscriber(address: str) -> str:
    """Return the address, or for IPv6 its /64, because one subscriber has all of those addresses."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or parsed.packed[:8].hex())
