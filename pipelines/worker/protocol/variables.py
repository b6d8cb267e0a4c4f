"""Which environment variables are inputs of a test, and how their values are stored."""

import hashlib
import re
from collections.abc import Mapping

# These name one login, build, machine or device. They differ from run to run, and never count.
_INCIDENTAL = re.compile(
    r"_|PWD|OLDPWD|SHLVL|HOSTNAME|PS[1-4]|WINDOWID|STY|TMUX(_PANE)?|GPG_(TTY|AGENT_INFO)|XAUTHORITY"
    r"|SSH_(AUTH_SOCK|AGENT_PID|CLIENT|CONNECTION|TTY)|DBUS_SESSION_BUS_ADDRESS|I?TERM_SESSION_ID|WT_SESSION"
    r"|XDG_(SESSION_.*|SEAT|VTNR|RUNTIME_DIR)|(GNOME_TERMINAL|KONSOLE|KITTY|VSCODE|WSL)_.*"
    r"|MAKELEVEL|MAKEFLAGS|MFLAGS|MAKE_TERM(OUT|ERR)|SUDO_COMMAND"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|NOTIFY_SOCKET|WATCHDOG_PID"
    r"|BUILD_(NUMBER|ID|TAG|URL|DISPLAY_NAME)|(JENKINS|HUDSON)_(.*_)?COOKIE|RUN_.*DISPLAY_URL"
    r"|NODE_(NAME|LABELS)|EXECUTOR_NUMBER|WORKSPACE(_TMP)?|GITHUB_(RUN_.*|SHA)"
    r"|GIT_(PREVIOUS_(SUCCESSFUL_)?)?COMMIT"
    r"|(SLURMD?|SRUN|STAGEBOT|PYTEST|CI_JOB_MARK)_.*|(CUDA|NVIDIA)_VISIBLE_DEVICES"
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
