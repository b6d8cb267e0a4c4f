"""Decides which pages of the KV cache each request holds, and finds pages that it can reuse.

A full page is named by a hash of its tokens and of all that precede them. Requests with the same prefix share
it, and it stays findable after its last holder has left, until its memory is needed.
"""

from array import array
from collections import Counter, OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256

from engine.runtime.request import Request

# A group of layers, and the hash of a prefix that ends with a page.
PageName = tuple[int, bytes]


@dataclass
class _Holding:
    # The request's row in the page tables.
    row: int
    # For each group, its last pages up to `end`. A sliding window has let go of the earlier ones.
    pages: list[deque[int]]
    end: int
    # The hash of each prefix whose page has been named.
    hashes: list[bytes] = field(default_factory=list)


class BlockManager:
    def __init__(self, windows: Sequence[int], page_size: int, rows: int, *, reuse_prefixes: bool) -> None:
        """`windows` has each group's sliding window, or 0 for none. There are no pages until `add_pages`."""
        self._windows, self._page_size, self._reuse_prefixes = windows, page_size, reuse_prefixes
        self._free_rows = list(range(rows, 0, -1))
        self._holdings: dict[Request, _Holding] = {}
        self._holders = Counter[int]()
        # The pages without a holder, in the order of their reuse: unnamed ones, then the longest unused.
        self._free: OrderedDict[int, None] = OrderedDict()
        self._named: dict[PageName, int] = {}
        self._names: dict[int, PageName] = {}
        self._new_entries: dict[tuple[int, int, int], int] = {}
        self.pages = 0

    @property
    def free_pages(self) -> int:
        return len(self._free)

    @property
    def has_free_row(self) -> bool:
        return bool(self._free_rows)

    def row(self, request: Request) -> int:
        return self._holdings[request].row

    def add_pages(self, total: int) -> None:
        for page in range(self.pages + 1, total + 1):
            self._make_free(page)
        self.pages = total

    def pages_for(self, length: int, step_tokens: int) -> int:
        """Return the most pages that `length` tokens hold at once, if `step_tokens` are added at a time."""
        whole = self._page_count(length)
        return sum(min(whole, self._page_count(w + step_tokens) + 1) if w else whole for w in self._windows)

    def admit(self, request: Request) -> int:
        """Give the request a row and the pages of its longest cached prefix. Return that prefix's length."""
        hashes: list[bytes] = []
        if self._reuse_prefixes:
            # The last token must be computed in any case, for its logits.
            self._extend_hashes(hashes, request.ids, (len(request.ids) - 1) // self._page_size)
        end = self._longest_cached(hashes)
        holding = _Holding(self._free_rows.pop(), [deque() for _ in self._windows], end, hashes[:end])
        for group, window in enumerate(self._windows):
            for index in range(self._first_visible(end * self._page_size, window), end):
                self._hold(holding, group, index, self._named[group, hashes[index]])
        self._holdings[request] = holding
        return end * self._page_size

    def slide_and_count_missing(self, request: Request, count: int) -> int:
        """Let go of the pages behind the request's windows. Return how many more `count` new tokens need."""
        holding = self._holdings[request]
        for window, pages in zip(self._windows, holding.pages, strict=True):
            while window and holding.end - len(pages) < self._first_visible(request.computed, window):
                self._let_go(pages.popleft())
        return (self._page_count(request.computed + count) - holding.end) * len(self._windows)

    def extend(self, request: Request, count: int) -> None:
        """Hold pages for the request's next `count` tokens. The missing ones must be free."""
        holding, length = self._holdings[request], request.computed + count
        while holding.end * self._page_size < length:
            for group in range(len(self._windows)):
                page = next(iter(self._free))
                if page in self._names:
                    del self._named[self._names.pop(page)]
                self._hold(holding, group, holding.end, page)
            holding.end += 1
        # A page may be named before it is filled: in each layer, all of a step's writes precede its reads.
        full = min(length, len(request.ids)) // self._page_size
        if self._reuse_prefixes and full > len(holding.hashes):
            self._name_pages(holding, request.ids, full)

    def release(self, request: Request) -> None:
        holding = self._holdings.pop(request)
        self._free_rows.append(holding.row)
        # Last pages first, since a prefix is of no use without its beginning.
        while any(holding.pages):
            for pages in filter(None, holding.pages):
                self._let_go(pages.pop())

    def forget_prefixes(self) -> None:
        self._named.clear()
        self._names.clear()

    def take_new_entries(self) -> dict[tuple[int, int, int], int]:
        """Return the page tables' changes since the last call, for `PagedCache.assign`."""
        entries, self._new_entries = self._new_entries, {}
        return entries

    def _longest_cached(self, hashes: list[bytes]) -> int:
        """Return the most pages after which every group has all the pages that the next token sees."""
        # A window needs only its last pages, so a longer prefix may do where a shorter one does not.
        longest, last_missing = 0, [-1] * len(self._windows)
        for index, digest in enumerate(hashes):
            last_missing = [
                old if (g, digest) in self._named else index for g, old in enumerate(last_missing)
            ]
            firsts = (self._first_visible((index + 1) * self._page_size, window) for window in self._windows)
            if all(missing < first for missing, first in zip(last_missing, firsts, strict=True)):
                longest = index + 1
        return longest

    def _name_pages(self, holding: _Holding, ids: list[int], full: int) -> None:
        start = len(holding.hashes)
        self._extend_hashes(holding.hashes, ids, full)
        for group, pages in enumerate(holding.pages):
            for index in range(max(start, holding.end - len(pages)), full):
                name, page = (group, holding.hashes[index]), pages[index - holding.end]
                if name not in self._named:
                    self._named[name], self._names[page] = page, name

    def _extend_hashes(self, hashes: list[bytes], ids: list[int], count: int) -> None:
        for start in range(len(hashes) * self._page_size, count * self._page_size, self._page_size):
            tokens = array("i", ids[start : start + self._page_size])
            hashes.append(sha256((hashes[-1] if hashes else b"") + tokens.tobytes()).digest())

    def _hold(self, holding: _Holding, group: int, index: int, page: int) -> None:
        self._free.pop(page, None)
        self._holders[page] += 1
        holding.pages[group].append(page)
        self._new_entries[group, holding.row, index] = page

    def _let_go(self, page: int) -> None:
        self._holders[page] -= 1
        if not self._holders[page]:
            self._make_free(page)

    def _make_free(self, page: int) -> None:
        self._free[page] = None
        self._free.move_to_end(page, last=page in self._names)

    def _page_count(self, tokens: int) -> int:
        return -(-tokens // self._page_size)

    def _first_visible(self, position: int, window: int) -> int:
        """Return the index of the first page that the token at `position` attends to."""
        return max(position - window + 1, 0) // self._page_size if window else 0
