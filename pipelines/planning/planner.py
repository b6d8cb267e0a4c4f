"""Turns the selected stages into a plan: which entries run, which are reused, and on which shard."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from pipelines.catalog.model import Entry, Stage
from pipelines.catalog.stage_contents import Catalog
from pipelines.planning.fingerprints import Fingerprint, fingerprint, stage_digest
from pipelines.planning.input_rules import EntryInputs, Inputs
from pipelines.planning.model import (
    BaseEntry,
    History,
    OpenFailure,
    Plan,
    PlannedEntry,
    PlannedShard,
    RunReason,
)
from pipelines.planning.open_failures import reopen, share_shards
from pipelines.planning.reuse import Audit, ReuseDecider
from pipelines.planning.shards import balance
from pipelines.planning.stage_selection import SelectedStage
from pipelines.worker.protocol.spec_and_report import TestFilter

_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".pxd", ".rs", ".proto")


@dataclass(frozen=True, kw_only=True)
class StageRequest:
    """A selected stage, with the options for planning it."""

    selected: SelectedStage
    # If set, plan only these entries. A filter reduces an entry to some of its tests.
    only: Sequence[tuple[Entry, TestFilter | None]] | None = None
    # The executor's digest of the software that the stage would run on.
    environment: str = ""
    # See PlannedShard for these two.
    obstacle: str | None = None
    error: str | None = None
    # Run every entry, even if it has a reusable result or a running job.
    force_run: bool = False
    repeat: int = 1
    # Reuse even an entry whose tests all skipped.
    reuse_skipped: bool = False


@dataclass
class _Draft:
    """A stage's entries with their fingerprints, before reuse is decided and shards are assigned."""

    request: StageRequest
    builds: tuple[str, ...]
    stage_digest: str
    entries: list[tuple[PlannedEntry, EntryInputs]] = field(default_factory=list)
    # By entry text.
    failures: dict[str, OpenFailure] = field(default_factory=dict)


def plan(
    requests: Sequence[StageRequest], *, catalog: Catalog, inputs: Inputs, history: History, audit: Audit
) -> Plan:
    """Plan one commit. Every requested entry lands on exactly one shard, and no shard is empty."""
    builds = {r.selected.stage.name: r for r in requests if r.selected.stage.kind == "build"}
    drafts = [_draft_with_failures(request, builds, catalog, inputs, history) for request in requests]
    fingerprints = {entry.fingerprint for draft in drafts for entry, _ in draft.entries}
    reuse = ReuseDecider(history, inputs, fingerprints, audit)
    durations = history.durations()
    layout = {**history.layout()}

    shards: list[PlannedShard] = []
    scheduled: set[str] = set()
    for draft in drafts:
        request, stage = draft.request, draft.request.selected.stage
        _decide_reuse(draft, reuse, durations)
        entries = [entry for entry, _ in draft.entries]
        groups = reopen(entries, draft.failures)
        if request.only is not None and len(request.selected.shards) == 1:
            # Tests selected for a single shard run in one job, so that they can affect each other.
            shard_of = dict.fromkeys((entry.spec.text for entry in entries), min(request.selected.shards))
        else:
            earlier = layout.get(stage.name, {})
            shard_of = _assign_shards(entries, request.selected, earlier)
            share_shards(shard_of, groups)
            if stage.shards > 1:
                layout[stage.name] = shard_of if request.only is None else {**earlier, **shard_of}
        for shard in _make_shards(draft, entries, shard_of):
            if not (shard.obstacle or shard.error):
                _mark_duplicates(shard, scheduled)
            shards.append(shard)
    return Plan(shards=sorted(shards, key=lambda shard: shard.phase), layout=layout)


def with_merge_base(planned: Plan, base_inputs: Inputs, *, catalog: Catalog, before: Catalog | None) -> Plan:
    """Add the merge base's fingerprints and entries. `before` is its catalog, if the change edits it."""

    def files(stage: Stage, entry: Entry) -> str:
        return base_inputs.digest(base_inputs.of_entry(stage, entry))

    shards = []
    for shard in planned.shards:
        stage = shard.stage
        listed = {entry.text: entry for entry in catalog.entries(stage)}
        for entry in shard.entries:
            base_files = files(stage, listed[entry.spec.text])
            entry.base_fingerprint = str(Fingerprint.parse(entry.fingerprint).with_files(base_files))
        specs = {entry: before.spec(stage, entry) for entry in before.entries(stage)} if before else {}
        head_specs = (catalog.spec(stage, entry) for entry in listed.values())
        if before is None or list(specs.values()) == list(head_specs):
            shards.append(shard)
            continue
        own = {entry.spec.text for entry in shard.entries}
        base_entries = tuple(
            BaseEntry(
                spec=spec,
                fingerprint=str(fingerprint(spec, files=files(stage, entry), stage=shard.stage_digest)),
                unlisted=entry.text not in listed,
            )
            for entry, spec in specs.items()
            if (entry.text in own or entry.text not in listed) and not before.wholly_waived(stage, entry)
        )
        shards.append(replace(shard, base_entries=base_entries))
    return replace(planned, shards=shards)


def stages_with_changed_binaries(planned: Plan, *, changed: Sequence[str]) -> tuple[str, ...]:
    """Return the stages with `borrow`, if the change edits compiled code.

    A job for the merge base would borrow binaries built from the change, and so share its bugs.
    """
    if not any(path.endswith(_COMPILED) for path in changed):
        return ()
    return tuple(dict.fromkeys(shard.stage.name for shard in planned.shards if shard.stage.borrow))


def _draft_with_failures(
    request: StageRequest,
    builds: Mapping[str, StageRequest],
    catalog: Catalog,
    inputs: Inputs,
    history: History,
) -> _Draft:
    """Draft a stage with its open failures. A partial run gains the entries that ran beside those."""
    stage = request.selected.stage
    draft = _draft(request, builds, catalog, inputs)
    request = draft.request
    listed = {entry.text for entry in catalog.entries(stage)}
    # A command with artifacts is exempt: its artifacts show that it passed.
    exempt = request.obstacle or request.error or (stage.artifacts and stage.run)
    for entry, _ in () if exempt else draft.entries:
        whole = entry.action != "waived" and not entry.spec.is_narrowed
        if whole and (failure := history.open_failure(stage, entry.spec, entry.fingerprint, listed)):
            draft.failures[entry.spec.text] = failure
    if request.only is None:
        return draft
    picked = {entry.text: only for entry, only in request.only}
    others = {text for failure in draft.failures.values() for text in (*failure.before, *failure.after)}
    only = [
        (entry, None if entry.text in others else picked[entry.text])
        for entry in catalog.entries(stage)
        if entry.text in others or entry.text in picked
    ]
    if {entry.text: one for entry, one in only} == picked:
        return draft
    return _draft_with_failures(replace(request, only=only), builds, catalog, inputs, history)


def _draft(
    request: StageRequest, builds: Mapping[str, StageRequest], catalog: Catalog, inputs: Inputs
) -> _Draft:
    stage = request.selected.stage
    needed = [builds[build.name] for build in catalog.table.builds_for(stage) if build.name in builds]
    # A stage that names no builds may not need them all, so it runs without those that cannot run.
    for build in needed if stage.needs and not request.obstacle else ():
        if build.obstacle:
            request = replace(request, obstacle=f"it needs {build.selected.stage.name}, and {build.obstacle}")
    running = [build.selected.stage for build in needed if not build.obstacle]
    producers = [build for build in running if build.artifacts]
    digest = stage_digest(
        stage, tests_root=catalog.table.tests_root, environment=request.environment, builds=producers
    )
    draft = _Draft(request, tuple(build.name for build in running), digest)
    listed = [(entry, None) for entry in catalog.entries(stage)] if request.only is None else request.only
    for entry, only in listed:
        spec = replace(catalog.spec(stage, entry), only=only, repeat=request.repeat)
        entry_inputs = inputs.of_entry(stage, entry)
        planned = PlannedEntry(
            spec=spec,
            fingerprint=str(fingerprint(spec, files=inputs.digest(entry_inputs), stage=digest)),
            action="waived" if spec.waivers and catalog.wholly_waived(stage, entry) else "run",
        )
        draft.entries.append((planned, entry_inputs))
    return draft


def _decide_reuse(draft: _Draft, reuse: ReuseDecider, durations: Mapping[tuple[str, str], float]) -> None:
    request, stage = draft.request, draft.request.selected.stage
    for entry, entry_inputs in draft.entries:
        entry.seconds = durations.get((stage.platform.name, entry.spec.text))
        if entry.action == "waived" or request.obstacle or request.error:
            continue
        if request.force_run:
            entry.why = RunReason("asked")
        else:
            reuse.decide(entry, entry_inputs, stage, reuse_skipped=request.reuse_skipped)


def _assign_shards(
    entries: Sequence[PlannedEntry], selected: SelectedStage, earlier: Mapping[str, int]
) -> dict[str, int]:
    """Return each entry's shard number. Entries that run are balanced first; the rest keep their shard."""
    stage = selected.stage
    if stage.shards == 1:
        return {entry.spec.text: 1 for entry in entries}
    typical = median([entry.seconds for entry in entries if entry.seconds is not None] or [1.0])
    seconds = {entry.spec.text: typical if entry.seconds is None else entry.seconds for entry in entries}
    if not selected.whole:
        # Keep the last layout: a shard's name must mean what the user saw, and runs of single shards must
        # together cover the stage.
        return balance(seconds, shards=stage.shards, pinned=earlier, earlier=earlier)

    numbers = {name: number for number, name in enumerate(stage.shard_names, 1)}
    adopted = {entry.spec.text: numbers.get(entry.adopted.shard, 0) for entry in entries if entry.adopted}
    to_run = {entry.spec.text: seconds[entry.spec.text] for entry in entries if entry.action == "run"}
    running = balance(to_run, shards=stage.shards, pinned=adopted, earlier=earlier)
    return balance(seconds, shards=stage.shards, pinned={**earlier, **running}, earlier=earlier)


def _make_shards(
    draft: _Draft, entries: Sequence[PlannedEntry], shard_of: Mapping[str, int]
) -> list[PlannedShard]:
    request, stage = draft.request, draft.request.selected.stage
    by_shard: dict[int, list[PlannedEntry]] = defaultdict(list)
    for entry in entries:
        by_shard[shard_of[entry.spec.text]].append(entry)
    numbers = sorted(request.selected.shards & by_shard.keys())
    if not entries and (request.error or request.obstacle):
        numbers = [min(request.selected.shards)]
    return [
        PlannedShard(
            name=stage.shard_name(number),
            stage=stage,
            entries=by_shard[number],
            asked=request.selected.asked,
            builds=draft.builds,
            stage_digest=draft.stage_digest,
            obstacle=request.obstacle,
            error=request.error,
        )
        for number in numbers
    ]


def _mark_duplicates(shard: PlannedShard, scheduled: set[str]) -> None:
    """Mark the entries whose fingerprints an earlier shard already runs, and add the rest to `scheduled`."""
    for entry in shard.entries:
        if entry.needs_job:
            entry.is_duplicate = entry.fingerprint in scheduled and not entry.grouped
            scheduled.add(entry.fingerprint)
