"""Which environment variables are inputs of a test, and how their values are stored."""

import hashlib
import re
from collections.abc import Mapping

# These name one login, build, machine or device. They differ from run to run, and never count.
_INCIDENTAL = re.compile(
    r"_|PWD|OLDPWD|SHLVL|HOSTNAME|COLUMNS|LINES|PS\d|WINDOWID|STY|TMUX.*|SSH_.*|GPG_.*|XAUTHORITY|DBUS_.*"
    r"|XDG_(SESSION_.*|SEAT|VTNR|RUNTIME_DIR)|.*_SESSION(_ID)?|(GNOME_TERMINAL|KONSOLE|KITTY|VSCODE|WSL)_.*"
    r"|MAKELEVEL|MAKEFLAGS|MFLAGS|MAKE_TERM(OUT|ERR)|SUDO_.*"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_.*|NOTIFY_SOCKET|WATCHDOG_.*|KUBERNETES_.*"
    r"|BUILD_(NUMBER|ID|TAG|URL|DISPLAY_NAME)|(JENKINS|HUDSON|JOB|RUN|STAGE)_(.*URL|.*COOKIE|.*NAME|HOME)"
    r"|NODE_(NAME|LABELS)|EXECUTOR_NUMBER|WORKSPACE(_TMP)?|GITHUB_(RUN_.*|SHA)|(SLURMD?|SRUN|STAGEBOT|PYTEST|CI_JOB_MARK)_.*"
    r"|(CUDA|NVIDIA)_VISIBLE_DEVICES"
)
# Native code reads these, which Python never sees. They always count.
_NATIVE = re.compile(
    r"PATH|LANG|TZ|PYTHON.*|(LD|LC|GLIBC|MALLOC|CUDA|CUBLAS(LT)?|CUDNN|CUFFT|NVIDIA|NCCL|NVSHMEM|UCX|OMPI|GLOO"
    r"|OMP|GOMP|KMP|MKL|OPENBLAS|ONEDNN|DNNL|ATEN|TORCH|PYTORCH|TRITON|TRT|TRTLLM|TLLM|XLA|TF|TOKENIZERS)_.*"
)


def variable_digests(variables: Mapping[str, str]) -> dict[str, str]:
    """Return a digest of each variable that can count. No value is stored, since any may be a secret."""
    return {
        name: hashlib.sha256(repr((name, value)).encode()).hexdigest()[:16]
        for name, value in sorted(variables.items())
        if can_count(name)
    }


def can_count(name: str) -> bool:
    return name.isprintable() and not _INCIDENTAL.fullmatch(name)


def steers_native_code(name: str) -> bool:
    return _NATIVE.fullmatch(name) is not None
