"""From chosen stages to a plan: what runs, what is reused, and on which shard."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from pipelines.catalog.catalog import Catalog
from pipelines.catalog.model import Entry, Stage
from pipelines.planning.fingerprints import Fingerprint, fingerprint, stage_digest
from pipelines.planning.inputs import Inputs, Reach
from pipelines.planning.plan import History, Plan, PlannedEntry, PlannedShard, Why
from pipelines.planning.reuse import Audit, Reuse
from pipelines.planning.selection import Choice, builds_for
from pipelines.planning.shards import balance
from pipelines.worker.protocol import TestFilter

_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".pxd", ".rs", ".proto")


@dataclass(frozen=True, kw_only=True)
class StageRequest:
    """A chosen stage, with what is known of it before planning."""

    choice: Choice
    # The entries to consider, when not all of them; a filter narrows one to some of its tests.
    only: Sequence[tuple[Entry, TestFilter | None]] | None = None
    # The executor's digest of the software there.
    environment: str = ""
    obstacle: str | None = None
    error: str | None = None
    # Run it even where a result could be reused or a job adopted.
    afresh: bool = False
    repeat: int = 1


@dataclass
class _Draft:
    request: StageRequest
    builds: tuple[str, ...]
    entries: list[tuple[PlannedEntry, Reach]] = field(default_factory=list)


def plan(
    requests: Sequence[StageRequest], *, catalog: Catalog, inputs: Inputs, history: History, audit: Audit
) -> Plan:
    """Plan one commit. Every requested entry lands on exactly one shard, and no shard is empty."""
    producers = [request.choice.stage for request in requests if _gives_artifacts(request)]
    drafts = [_draft(request, producers, catalog, inputs) for request in requests]
    reuse = Reuse(history, inputs, {entry.fingerprint for d in drafts for entry, _ in d.entries}, audit)
    durations = history.durations()
    layout = {**history.layout()}

    shards: list[PlannedShard] = []
    asked: set[str] = set()
    for draft in drafts:
        request, stage = draft.request, draft.request.choice.stage
        platform = stage.platform.name
        for entry, reach in draft.entries:
            entry.seconds = durations.get((platform, entry.spec.text))
            if entry.action == "waived" or request.obstacle or request.error:
                continue
            if request.afresh:
                entry.why = Why("asked")
            else:
                reuse.settle(entry, reach, platform=platform, builds=bool(stage.artifacts))

        entries = [entry for entry, _ in draft.entries]
        dealt = _deal(entries, request.choice, layout.get(stage.name, {}))
        if stage.shards > 1:
            layout[stage.name] = dealt if request.only is None else {**layout.get(stage.name, {}), **dealt}
        # The sort is stable, so the rest keep the list's order.
        entries.sort(key=lambda entry: not reuse.failed_last_time(entry, platform))
        for shard in _cut(draft, entries, dealt):
            if not (shard.obstacle or shard.error):
                _mark_twins(shard, asked)
            shards.append(shard)
    return Plan(shards=sorted(shards, key=lambda shard: shard.phase), layout=layout)


def add_base_fingerprints(
    planned: Plan, base_inputs: Inputs, *, catalog: Catalog, changed: Sequence[str]
) -> None:
    """Give each build, and each entry that may fail, the fingerprint that it has on the merge base."""
    rebuilt = any(path.endswith(_COMPILED) for path in changed)
    for shard in planned.shards:
        if rebuilt and shard.stage.borrow:
            # The merge base would borrow what was built from the change, and be blamed for its faults.
            continue
        listed = {entry.text: entry for entry in catalog.entries(shard.stage)}
        for entry in shard.entries:
            if entry.action == "run" or not shard.phase:
                files = base_inputs.digest(base_inputs.reach(shard.stage, listed[entry.spec.text]))
                entry.base_fingerprint = str(Fingerprint.parse(entry.fingerprint).on(files))


def _gives_artifacts(request: StageRequest) -> bool:
    stage = request.choice.stage
    return stage.kind == "build" and bool(stage.artifacts) and not request.obstacle


def _draft(request: StageRequest, producers: Sequence[Stage], catalog: Catalog, inputs: Inputs) -> _Draft:
    stage = request.choice.stage
    # Leaving out the builds that only some runs have keeps a fingerprint the same under any flags.
    builds = [build for build in producers if builds_for(build, stage)]
    setting = stage_digest(
        stage, tests_root=catalog.table.tests_root, environment=request.environment, builds=builds
    )
    draft = _Draft(request, tuple(build.name for build in builds))
    listed = [(entry, None) for entry in catalog.entries(stage)] if request.only is None else request.only
    for entry, only in listed:
        spec = catalog.spec(stage, entry)
        if only is not None or request.repeat > 1:
            spec = replace(spec, only=only, repeat=request.repeat)
        reach = inputs.reach(stage, entry)
        planned = PlannedEntry(
            spec=spec,
            fingerprint=str(fingerprint(spec, files=inputs.digest(reach), stage=setting)),
            action="waived" if spec.waivers and catalog.wholly_waived(stage, entry) else "run",
        )
        draft.entries.append((planned, reach))
    return draft


def _deal(entries: Sequence[PlannedEntry], choice: Choice, earlier: Mapping[str, int]) -> dict[str, int]:
    stage = choice.stage
    if stage.shards == 1:
        return {entry.spec.text: 1 for entry in entries}
    typical = median([entry.seconds for entry in entries if entry.seconds is not None] or [1.0])
    seconds = {entry.spec.text: typical if entry.seconds is None else entry.seconds for entry in entries}
    if not choice.whole:
        # Someone who names a shard means the one that they saw, and runs of single shards must add up.
        return balance(seconds, shards=stage.shards, pinned=earlier, earlier=earlier)

    numbers = {name: number for number, name in enumerate(stage.shard_names, 1)}
    adopted = {entry.spec.text: numbers.get(entry.adopted.shard, 0) for entry in entries if entry.adopted}
    to_run = {entry.spec.text: seconds[entry.spec.text] for entry in entries if entry.action == "run"}
    running = balance(to_run, shards=stage.shards, pinned=adopted, earlier=earlier)
    return balance(seconds, shards=stage.shards, pinned={**earlier, **running}, earlier=earlier)


def _cut(draft: _Draft, entries: Sequence[PlannedEntry], dealt: Mapping[str, int]) -> list[PlannedShard]:
    request, stage = draft.request, draft.request.choice.stage
    by_shard: dict[int, list[PlannedEntry]] = defaultdict(list)
    for entry in entries:
        by_shard[dealt[entry.spec.text]].append(entry)
    numbers = sorted(request.choice.shards & by_shard.keys())
    if not entries and (request.error or request.obstacle):
        numbers = [min(request.choice.shards)]
    return [
        PlannedShard(
            name=stage.shard_name(number),
            stage=stage,
            entries=by_shard[number],
            asked=request.choice.asked,
            builds=draft.builds,
            obstacle=request.obstacle,
            error=request.error,
        )
        for number in numbers
    ]


def _mark_twins(shard: PlannedShard, asked: set[str]) -> None:
    for entry in shard.entries:
        if entry.needs_job:
            entry.twin = entry.fingerprint in asked
            asked.add(entry.fingerprint)
