"""Spells CPU architectures one way, so that a platform's `cpu` can be compared with a machine's."""

ARCHITECTURES = ("x86_64", "aarch64", "ppc64le", "riscv64", "s390x")
_ALIASES = {
    **dict.fromkeys(("amd64", "x64", "x86", "x86-64"), "x86_64"),
    **dict.fromkeys(("arm", "arm64", "sbsa"), "aarch64"),
}


def architecture(name: str) -> str:
    """Return the name that `uname -m` prints on Linux, such as aarch64 for ARM64."""
    name = name.strip().lower()
    return _ALIASES.get(name, name)
