"""The commands, as types."""

from dataclasses import dataclass, field

from pipelines.planning.selection import Selection


@dataclass(frozen=True, kw_only=True)
class Run:
    selection: Selection = field(default_factory=Selection)
    # The only pipeline whose results may be reused.
    reuse_from: int | None = None
    disable_reuse: bool = False
    disable_fail_fast: bool = False
    accept_lost_tests: bool = False
    detailed_log: bool = False
    high_priority: bool = False
    debug: bool = False
    repeat: int | None = None
    commit: str | None = None
    # The flags given that make it a partial run, which never sets the gate.
    partial_flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    run: Run


@dataclass(frozen=True, kw_only=True)
class Skip:
    reason: str
    commit: str | None = None


@dataclass(frozen=True, kw_only=True)
class ReusePipeline:
    reason: str = ""
    commit: str | None = None


@dataclass(frozen=True)
class Kill:
    pass


@dataclass(frozen=True)
class Status:
    pass


@dataclass(frozen=True)
class Help:
    # The command whose flags to explain; None for all of them.
    topic: str | None = None


Command = Run | Plan | Skip | ReusePipeline | Kill | Status | Help


@dataclass(frozen=True, kw_only=True)
class TerminalOptions:
    """The flags that only a terminal has."""

    base: str | None = None
    json: bool = False
    junit: str | None = None
