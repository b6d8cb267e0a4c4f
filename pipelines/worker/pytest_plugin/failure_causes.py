"""Recognizes the failures whose cause shows in the error: a timeout, a broken CUDA context, or no memory."""

import contextlib
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from ..protocol.spec_and_report import Cause

# How pytest-timeout's `signal` method fails a test.
_PYTEST_TIMEOUT = re.compile(r"Failed: Timeout \(?>[\d.]+s")
# The out-of-memory messages that torch, CUDA and cuBLAS raise as a plain RuntimeError.
_NO_MEMORY = re.compile(r"CUDA (error: )?out of memory|can't allocate memory|CUBLAS_STATUS_ALLOC_FAILED")


def cause_of(errors: Iterable[str]) -> Cause:
    """Return the cause that a test's error messages name. The bot looks into an `unknown` one later."""
    return "timeout" if any(map(_PYTEST_TIMEOUT.match, errors)) else "unknown"


def cuda_error() -> str | None:
    """Return the error that has broken this process's CUDA context, or None.

    Call it after passing tests too: kernels run asynchronously, so a fault would surface in the next test.
    """
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    try:
        if cuda is not None and cuda.is_initialized():
            cuda.synchronize()
    except RuntimeError as error:
        return f"{type(error).__name__}: {error}"
    except AttributeError:
        # A test has left a mock of torch in `sys.modules`.
        pass
    return None


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether the error, or one that it was raised from, is a failed allocation."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
            return True
        if isinstance(error, RuntimeError) and any(
            isinstance(text, str) and _NO_MEMORY.search(text) for text in error.args
        ):
            return True
        error = error.__cause__
    return False


def volunteer_for_oom_killer() -> None:
    """Have Linux kill this process and its children before the worker, or stagebot itself."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
