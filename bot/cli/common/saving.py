"""Replaces a user's file in one step, so that a failure leaves the old one whole."""

import os
import shutil
from pathlib import Path

from pipelines.errors import InputError


def save(path: Path, data: bytes) -> None:
    # Writing through a link keeps it a link.
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as problem:
        raise InputError(f"{path}: cannot be written: {problem.strerror}") from None
