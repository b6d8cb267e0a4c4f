"""Turns a commit's waiver file into what is stored for the waivers page."""

from collections import Counter
from dataclasses import replace

from bot.service.context import StoreContext
from bot.service.plan.revisions import Revision
from bot.store.models import Change, WaiverGrid
from bot.store.models.waivers import GridCell, WaiverFacts
from bot.store.waivers import current_waivers, store_waivers, waiver_key
from pipelines.catalog.load import load_waivers
from pipelines.catalog.mapping.search import Mapper
from pipelines.catalog.mapping.waiver_matrix import waiver_matrix
from pipelines.catalog.stage_contents import Catalog
from pipelines.catalog.waivers.applies_to_stage import sms_in_scope


def waiver_facts(catalog: Catalog) -> dict[str, WaiverFacts]:
    """Return every line of the waiver file, in order, by the key that it is stored under."""
    keys = [waiver_key(waiver) for waiver in catalog.waivers]
    left = Counter(keys)
    facts = {}
    for key, waiver in zip(keys, catalog.waivers, strict=True):
        left[key] -= 1
        # Of several lines with one subject, the last wins, so it keeps the subject's key and history.
        facts[f"{key}-{left[key]}" if left[key] else key] = WaiverFacts(
            line=waiver.source.line,
            text=waiver.text,
            entry=waiver.entry,
            marker=waiver.marker,
            reason=waiver.reason,
            owner=waiver.owner,
            expires=waiver.expires,
            model_patterns=catalog.model_patterns(waiver) or (),
            probed=(),
            unprobed=(),
            scope_sms=sms_in_scope(waiver, catalog.table.stages),
        )
    return facts


def grid_cells(mapper: Mapper) -> tuple[GridCell, ...]:
    table = mapper.catalog.table
    sms = sorted({stage.platform.sm for stage in table.stages if stage.list}, key=lambda sm: sm or 0)
    return tuple(
        GridCell(
            model=cell.model,
            sm=cell.sm,
            state=cell.state,
            stages=tuple(stage.name for stage in cell.stages),
            lines=tuple(waiver.source.line for waiver in cell.waivers),
        )
        for cell in waiver_matrix(mapper, list(table.models), sms, table.stages)
    )


def record_checkouts_waivers(
    context: StoreContext, change: Change, revision: Revision, *, full: bool
) -> None:
    """Store the waivers of a terminal's run. A checkout has no post-merge pipeline that would."""
    # The file's own lines, as `stagebot waivers` lists them, without those that only the base's tip has.
    catalog = replace(revision.catalog, waivers=tuple(load_waivers(revision.files)[0]))
    facts = waiver_facts(catalog)
    with context.database.read() as session:
        stored = {record.key: record.facts for record in current_waivers(session, change.id)}
    # The grid takes reading the test files, which a run of a few tests should not wait for.
    if not full and stored == facts:
        return
    grid = WaiverGrid(
        change_id=change.id,
        commit=revision.commit,
        seen_at=context.now(),
        models=dict(catalog.table.models),
        cells=grid_cells(Mapper(catalog, revision.files)),
    )
    with context.database.write() as session:
        store_waivers(session, grid, facts)
