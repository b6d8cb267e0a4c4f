"""What is known of the programs that a test starts. Any other may look for any file."""

import posixpath
import re
from collections.abc import Sequence

# Python, torch and Triton start these to examine the machine and to compile kernels.
_TOOLCHAIN = {
    *("uname", "file", "ldconfig", "lscpu", "nvidia-smi"),
    *("ptxas", "ptxas-blackwell", "cuobjdump", "nvdisasm", "nvcc", "gcc", "g++", "cc"),
}
# These look only for the files that their arguments name.
_FILTERS = {
    *("cat", "cmp", "cut", "diff", "grep", "head", "less", "more", "sed", "sort", "tail", "tee", "tr", "wc"),
    *("echo", "printf", "true", "false", "exit", "sleep", "test", "["),
}
_SHELLS = ("sh", "bash")
_WORD = re.compile(r"[^\s'\"=:;,|&<>()$*]+")
_MAX_WORDS = 200


def is_toolchain(program: str) -> bool:
    return posixpath.basename(program) in _TOOLCHAIN


def is_filter(program: str, arguments: Sequence[str]) -> bool:
    """Return whether a command looks for no other files than those that it spells out."""
    name = posixpath.basename(program)
    if name not in _SHELLS or len(arguments) != 2 or arguments[0] != "-c":
        return name in _FILTERS and len(_WORD.findall(" ".join(arguments))) < _MAX_WORDS
    script = arguments[1]
    commands = filter(None, map(str.split, re.split(r"[;|&]", script)))
    is_spelled_out = not re.search(r"[$`\\(){}~'\"*?]|\[\S", script)
    return is_spelled_out and all(is_filter(first, others) for first, *others in commands)


def words_in(command: str) -> list[str]:
    """List what may be a path or a program's name."""
    return list(dict.fromkeys(_WORD.findall(command)))[:_MAX_WORDS]
