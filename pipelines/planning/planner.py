"""Turns the selected stages into a plan: which entries run, which are reused, and on which shard."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from pipelines.catalog.model import Entry
from pipelines.catalog.stage_contents import Catalog
from pipelines.planning.fingerprints import Fingerprint, fingerprint, stage_digest
from pipelines.planning.input_rules import InputRules
from pipelines.planning.model import (
    BaseEntry,
    History,
    OpenFailure,
    Plan,
    PlannedEntry,
    PlannedShard,
    RunReason,
)
from pipelines.planning.open_failures import reopen, share_shards, with_other_parts
from pipelines.planning.reuse import Audit, ReuseDecider
from pipelines.planning.shards import balance
from pipelines.planning.stage_selection import SelectedStage
from pipelines.planning.trees import Tree, tree_digest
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
    # The digests of the variables that its jobs would get; None if only the jobs know them.
    variables: Mapping[str, str] | None = None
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
    entries: list[PlannedEntry] = field(default_factory=list)
    # By entry text.
    failures: dict[str, OpenFailure] = field(default_factory=dict)


def plan(
    requests: Sequence[StageRequest],
    *,
    catalog: Catalog,
    tree: Tree,
    rules: InputRules,
    history: History,
    audit: Audit,
) -> Plan:
    """Plan one commit. Every requested entry lands on exactly one shard, and no shard is empty."""
    builds = {r.selected.stage.name: r for r in requests if r.selected.stage.kind == "build"}
    files = tree_digest(tree)
    variables = {r.selected.stage.platform.name: r.variables for r in requests if r.variables is not None}
    reuse = ReuseDecider(history, rules, files=files, variables=variables)
    drafts = [_draft_with_failures(request, builds, catalog, files, history, reuse) for request in requests]
    reuse.look_up(
        (draft.request.selected.stage.platform.name, e.fingerprint) for draft in drafts for e in draft.entries
    )
    durations = history.durations()
    layout = {**history.layout()}

    shards: list[PlannedShard] = []
    scheduled: set[str] = set()
    for draft in drafts:
        request, stage = draft.request, draft.request.selected.stage
        _decide_reuse(draft, reuse, audit, durations)
        _add_failures_of_lone_parts(draft, reuse, catalog)
        entries = draft.entries
        groups = reopen(entries, draft.failures)
        for entry in entries:
            _settle(entry)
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
    return Plan(
        shards=sorted(shards, key=lambda shard: shard.phase),
        layout=layout,
        expects_same=reuse.expects_same,
        variables=reuse.variables,
    )


def with_merge_base(planned: Plan, base: Tree, *, catalog: Catalog, before: Catalog) -> Plan:
    """Add the merge base's fingerprints and entries. `before` is its catalog."""
    files = tree_digest(base)
    shards = []
    for shard in planned.shards:
        stage = shard.stage
        listed = {entry.text: entry for entry in catalog.entries(stage)}
        for entry in shard.entries:
            entry.base_fingerprint = str(Fingerprint.parse(entry.fingerprint).with_files(files))
        specs = {entry: before.spec(stage, entry) for entry in before.entries(stage)}
        head_specs = (catalog.spec(stage, entry) for entry in listed.values())
        if list(specs.values()) == list(head_specs):
            shards.append(shard)
            continue
        own = {entry.spec.text for entry in shard.entries}
        base_entries = tuple(
            BaseEntry(
                spec=spec,
                fingerprint=str(fingerprint(spec, files=files, stage=shard.stage_digest)),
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
    files: str,
    history: History,
    reuse: ReuseDecider,
) -> _Draft:
    """Draft a stage with its open failures. A partial run gains the entries that ran beside those."""
    stage = request.selected.stage
    draft = _draft(request, builds, catalog, files)
    request = draft.request
    listed = {entry.text for entry in catalog.entries(stage)}
    # A command with artifacts is exempt: its artifacts show that it passed.
    exempt = request.obstacle or request.error or (stage.artifacts and stage.run)
    for entry in () if exempt else draft.entries:
        whole = entry.action != "waived" and not entry.spec.is_narrowed
        if whole and (
            failure := history.open_failure(stage, entry.spec, entry.fingerprint, listed, reuse.is_unchanged)
        ):
            draft.failures[entry.spec.text] = with_other_parts(failure, entry.spec, catalog.entries(stage))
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
    return _draft_with_failures(replace(request, only=only), builds, catalog, files, history, reuse)


def _draft(request: StageRequest, builds: Mapping[str, StageRequest], catalog: Catalog, files: str) -> _Draft:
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
        spec = catalog.spec(stage, entry)
        if request.only is not None:
            spec = replace(spec, only=only, repeat=request.repeat)
        planned = PlannedEntry(
            spec=spec,
            fingerprint=str(fingerprint(spec, files=files, stage=digest)),
            whole=entry.whole if request.only is None and request.selected.whole else None,
            action="waived" if spec.waivers and catalog.wholly_waived(stage, entry) else "run",
        )
        draft.entries.append(planned)
    return draft


def _decide_reuse(
    draft: _Draft, reuse: ReuseDecider, audit: Audit, durations: Mapping[tuple[str, str], float]
) -> None:
    request, stage = draft.request, draft.request.selected.stage
    for entry in draft.entries:
        entry.seconds = durations.get((stage.platform.name, entry.spec.text))
        reuse.note_last_inputs(entry)
    if request.obstacle or request.error:
        return
    unwaived = [entry for entry in draft.entries if entry.action != "waived"]
    if request.force_run:
        for entry in unwaived:
            entry.why = RunReason("asked")
    else:
        reuse.decide(unwaived, stage, audit, reuse_skipped=request.reuse_skipped)


def _add_failures_of_lone_parts(draft: _Draft, reuse: ReuseDecider, catalog: Catalog) -> None:
    """A branch has no open failures. But a file that failed apart from its folder must get the same trial."""
    earlier: dict[tuple[str, ...], list[PlannedEntry]] = defaultdict(list)
    parts = (entry for entry in draft.entries if entry.spec.within and entry.action != "waived")
    for entry in parts if draft.request.only is None else ():
        is_new = entry.why and entry.why.kind == "failed" and entry.spec.text not in draft.failures
        if is_new and (failed := reuse.failure_without(entry, earlier[entry.spec.within])):
            failure = OpenFailure(failed.pipeline, (), None, (), (), is_unexplained=True)
            listed = catalog.entries(draft.request.selected.stage)
            draft.failures[entry.spec.text] = with_other_parts(failure, entry.spec, listed)
        earlier[entry.spec.within].append(entry)


def _settle(entry: PlannedEntry) -> None:
    """Give an entry the fingerprint of the result or job that answers it, and let an audit run alone."""
    answer = entry.evidence if entry.action == "reused" else entry.adopted
    if answer:
        entry.fingerprint = answer.fingerprint
    elif entry.evidence and not entry.grouped:
        entry.spec = replace(entry.spec, audited=True)


def _assign_shards(
    entries: Sequence[PlannedEntry], selected: SelectedStage, earlier: Mapping[str, int]
) -> dict[str, int]:
    """Return each entry's shard number."""
    if selected.stage.shards == 1:
        return {entry.spec.text: 1 for entry in entries}
    # The rest of a split folder usually has no test, so it joins one of the files instead of starting a job.
    files = sorted((entry for entry in entries if entry.spec.rest is None), key=lambda entry: entry.needs_job)
    hosts = {entry.spec.within: entry.spec.text for entry in files}
    guests = {
        entry.spec.text: hosts[entry.spec.within]
        for entry in entries
        if entry.spec.rest is not None and not entry.seconds and entry.spec.within in hosts
    }
    shard_of = _balance_entries(
        [entry for entry in entries if entry.spec.text not in guests], selected, earlier
    )
    kept = (
        {}
        if selected.whole
        else {guest: earlier[guest] for guest in guests if earlier.get(guest, 0) in shard_of.values()}
    )
    return shard_of | {guest: shard_of[host] for guest, host in guests.items()} | kept


def _balance_entries(
    entries: Sequence[PlannedEntry], selected: SelectedStage, earlier: Mapping[str, int]
) -> dict[str, int]:
    """Entries that run are balanced first; the others keep their shard."""
    stage = selected.stage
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
