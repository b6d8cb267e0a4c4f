"""Notices that a test has left its process unfit for the next one."""

import contextlib
import re
import sys
from pathlib import Path

# How torch, CUDA and cuBLAS say it when they raise a plain RuntimeError.
_NO_MEMORY = re.compile(r"CUDA (error: )?out of memory|can't allocate memory|CUBLAS_STATUS_ALLOC_FAILED")


def cuda_error() -> str | None:
    """Give the error that every later CUDA call of this process would raise, if there is one.

    A test that passed is probed too: kernels run asynchronously, so its fault would surface in the next test.
    """
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    try:
        if cuda is not None and cuda.is_initialized():
            cuda.synchronize()
    except RuntimeError as error:
        return f"{type(error).__name__}: {error}"
    except AttributeError:
        # A test has left a stand-in for torch behind.
        pass
    return None


def is_out_of_memory(error: BaseException | None) -> bool:
    """Say whether the error, or one that it was raised from, is a failed allocation."""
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
