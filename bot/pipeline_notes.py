"""What a pipeline stores beside its results, for its replies and its page.

These classes are stored as JSON. Their field names must stay, and a new field needs a default.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pipelines.catalog.load import OUR_WAIVERS
from pipelines.planning.required_stages import JobSettings
from pipelines.planning.verdict import LostTests

StopReason = Literal["superseded", "killed", "overridden", "closed", "pushed", "destroyed", "abandoned"]


class StageEntry(NamedTuple):
    stage: str
    entry: str


class PauseNote(NamedTuple):
    platform: str
    who: str
    reason: str
    until: str


@dataclass(frozen=True, kw_only=True)
class AuditTrail:
    """The files changed since a reusable result's commit, and the `inputs` rules that kept it reusable."""

    files: tuple[str, ...]
    rules: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class AuditMiss:
    """An entry that failed its audit, although its result from commit `since` counted as reusable."""

    entry: StageEntry
    since: str
    trail: AuditTrail


class RecordGap(NamedTuple):
    """The files that an entry read in its audit, and that its earlier record lacked."""

    entry: StageEntry
    files: tuple[str, ...]


class WrongRule(NamedTuple):
    """The line of an `inputs` rule that spares an entry from a module whose code it ran."""

    source: str
    module: str
    entry: str


@dataclass(frozen=True, kw_only=True)
class LeftOutTests:
    """Tests that a change touches, a stage that lists them, and why that stage is not in the run."""

    tests: tuple[str, ...] = ()
    stage: str = ""
    reason: Literal["post_merge", "on_request", "restricted", "no_machine"] = "on_request"
    # What the executor lacks, for `no_machine`.
    obstacle: str = ""


class QueuedPullRequest(NamedTuple):
    number: str
    head: str


@dataclass(frozen=True, kw_only=True)
class GroupNotes:
    """What a merge group holds, and what the overrides of its pull requests cover."""

    # From the front of the queue. The last is the group's own.
    pull_requests: tuple[QueuedPullRequest, ...]
    # The group's tree, by which it is recognized on the base branch.
    tree: str
    # The lines of `Notes.given_up`, and the lost tests, that overrides on those heads have accepted.
    accepted: tuple[str, ...] = ()
    # The entries that are left out because an override covers them, and their fingerprints.
    overridden: tuple[StageEntry, ...] = ()
    overridden_fingerprints: tuple[str, ...] = ()
    # The commit of the group directly ahead, unless this one was built at the front.
    parent: str | None = None
    # By failed test, the pull request ahead in the queue that broke it.
    broken_ahead: dict[str, str] = field(default_factory=dict)
    # By pull request ahead, the coverage and the stages that neither its group nor this one has proven.
    unproven_ahead: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def ahead(self) -> tuple[QueuedPullRequest, ...]:
        return self.pull_requests[:-1]


@dataclass(frozen=True, kw_only=True)
class Notes:
    # The flags that make the run partial.
    partial_flags: tuple[str, ...] = ()
    # The number of the full pipeline that this partial one stopped.
    ended_full: int | None = None
    # True if, after this partial run, a full one would reuse every result.
    nothing_left: bool = False
    # How many commits the tested commit is behind its base branch.
    behind: int = 0
    # The base branch's commit that the tested commit was merged into.
    merged_into: str | None = None
    # If that is no longer the base's tip, the number of the unfinished run that it was kept from.
    base_kept_from: int | None = None
    group: GroupNotes | None = None
    # Edits to how stages run, which apply at once, as (stage, key).
    stage_edits: tuple[tuple[str, str], ...] = ()
    # By the name of an edited stage's shard, how it runs on the merge base.
    settings_on_base: dict[str, JobSettings] = field(default_factory=dict)
    # Edits to the stage table that take effect only after the merge.
    deferred: tuple[str, ...] = ()
    # Relative to the repository's root.
    waiver_file: str = OUR_WAIVERS
    waivers_added: tuple[str, ...] = ()
    waivers_lifted: tuple[str, ...] = ()
    waivers_overdue: tuple[str, ...] = ()
    entries_removed: tuple[StageEntry, ...] = ()
    # Test files that the pull request edits or deletes, relative to the tests root. A move is no deletion.
    edited_files: tuple[str, ...] = ()
    deleted_files: tuple[str, ...] = ()
    # The path on the merge base of each test file that the pull request moves.
    moved_tests: dict[str, str] = field(default_factory=dict)
    # Ids of tests, classes and files. Removed ones have their ids on the merge base.
    tests_added: tuple[str, ...] = ()
    tests_edited: tuple[str, ...] = ()
    tests_removed: tuple[str, ...] = ()
    # Stages whose failed tests cannot be tried on the merge base.
    stages_without_base: tuple[str, ...] = ()
    lost: LostTests = field(default_factory=LostTests)
    # Of `lost.unexplained`, the tests that passed before jobs had a sandbox, and skip inside it.
    skipped_in_sandbox: tuple[str, ...] = ()
    # Who gave `--accept-lost-tests`.
    lost_accepted_by: str = ""
    # Stages not checked for lost tests: the merge base's machine failed, or the stage cannot run there.
    base_unavailable: tuple[str, ...] = ()
    base_broken: tuple[str, ...] = ()
    # Failures that do not block the gate, because the merge base has them too.
    tolerated: tuple[str, ...] = ()
    pauses: tuple[PauseNote, ...] = ()
    # For each test that passed only on a retry here, how often it has done so on that SM.
    flakes: dict[str, int] = field(default_factory=dict)
    # The test patterns of each model, to limit a suggested waiver to one model.
    models: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # On a branch, the commits since its last pipeline, each with its subject.
    suspects: tuple[str, ...] = ()
    # Tests in edited files that run on the merge base and are skipped here.
    now_skipped: tuple[str, ...] = ()
    # Touched tests (added, edited, unwaived or newly listed) that no stage of this run lists.
    tests_left_out: tuple[LeftOutTests, ...] = ()
    # Touched tests that this run lists but may yet skip, each group with another stage that lists it, if any.
    tests_to_confirm: tuple[LeftOutTests, ...] = ()
    # Touched tests that a waiver from before the change excuses, and those waivers.
    tests_waived: tuple[str, ...] = ()
    excusing_waivers: tuple[str, ...] = ()
    # Tests that no stage at all runs.
    new_tests_nowhere: tuple[str, ...] = ()
    edited_tests_nowhere: tuple[str, ...] = ()
    # Entries that no stage selects, as "file:line: entry".
    entries_nowhere: tuple[str, ...] = ()
    # Never written, but older pipelines have this in place of `tests_left_out`, and their pages show it.
    new_tests_after_merge: tuple[str, ...] = ()
    # By the commit of the audited result.
    audit_trails: dict[str, AuditTrail] = field(default_factory=dict)
    misses: tuple[AuditMiss, ...] = ()
    record_gaps: tuple[RecordGap, ...] = ()
    wrong_rules: tuple[WrongRule, ...] = ()
    stop_reason: StopReason | None = None
    # Depending on `stop_reason`: a pipeline's number, an administrator's name, or the pushed commit.
    stopped_by: str = ""

    @property
    def given_up(self) -> list[str]:
        """The test coverage that the pull request gives up, which needs an override."""
        removed = (f"{stage}: {entry}" for stage, entry in self.entries_removed)
        edits = (f"{stage}: edited {key}" for stage, key in self.stage_edits)
        return [*edits, *self.waivers_added, *removed, *self.now_skipped, *self.tolerated]

    @property
    def unproven_coverage(self) -> list[str]:
        """All that someone must accept before a pipeline that passed makes the gate green."""
        return [*self.given_up, *self.lost.unexplained, *self.base_unavailable]
