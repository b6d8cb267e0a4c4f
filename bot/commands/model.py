"""A dataclass for each parsed command."""

from dataclasses import dataclass, field

from pipelines.planning.stage_selection import Selection


@dataclass(frozen=True, kw_only=True)
class RunCommand:
    selection: Selection = field(default_factory=Selection)
    # The only pipeline whose results may be reused.
    reuse_from: int | None = None
    disable_reuse: bool = False
    disable_fail_fast: bool = False
    accept_lost_tests: bool = False
    detailed_log: bool = False
    high_priority: bool = False
    debug: bool = False
    once: bool = False
    repeat: int | None = None
    merge: bool = False
    commit: str | None = None
    # The flags given that make it a partial run, which never sets the gate.
    partial_flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class PlanCommand:
    run: RunCommand


@dataclass(frozen=True, kw_only=True)
class SkipCommand:
    reason: str
    commit: str | None = None


@dataclass(frozen=True, kw_only=True)
class ReusePipelineCommand:
    reason: str = ""
    commit: str | None = None


@dataclass(frozen=True)
class KillCommand:
    pass


@dataclass(frozen=True)
class StatusCommand:
    pass


@dataclass(frozen=True)
class HelpCommand:
    # The command whose flags to explain; None for all of them.
    topic: str | None = None


Command = (
    RunCommand | PlanCommand | SkipCommand | ReusePipelineCommand | KillCommand | StatusCommand | HelpCommand
)


@dataclass(frozen=True, kw_only=True)
class TerminalOptions:
    """The flags that only a terminal has."""

    base: str | None = None
    json: bool = False
    junit: str | None = None
