"""Limits how often an address may give a wrong token."""

import ipaddress
import math
from collections import Counter
from collections.abc import Callable
from datetime import datetime

from fastapi import HTTPException

MOST_PER_MINUTE = 10


class Guesses:
    """Counts by the clock's minutes, so it forgets by itself. Use it from the event loop only."""

    def __init__(self, clock: Callable[[], datetime]) -> None:
        self._clock = clock
        self._minute = 0.0
        self._wrong = Counter[str]()

    def judge(self, address: str, *, right: bool) -> bool:
        """Give `right` back. Past the limit even the right token is refused, or guessing could go on."""
        minute, second = divmod(self._clock().timestamp(), 60)
        if minute != self._minute:
            self._minute, self._wrong = minute, Counter()
        source = _source(address)
        if self._wrong[source] >= MOST_PER_MINUTE:
            wait = {"Retry-After": str(math.ceil(60 - second))}
            raise HTTPException(429, "Too many wrong tokens came from here. Try again in a minute.", wait)
        if not right:
            self._wrong[source] += 1
        return right


def _source(address: str) -> str:
    """One IPv6 subscriber has a whole /64."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or parsed.packed[:8].hex())
