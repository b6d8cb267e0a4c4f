"""Finds patterns under `models`, `multi_gpu_paths` and `trigger_paths` that match nothing.

Only `stagebot check` runs this. A pipeline does not, because finding a model's tests means parsing them.
"""

from collections.abc import Iterator

from pipelines.catalog.files import Files
from pipelines.catalog.findings import quoted, warning
from pipelines.catalog.mapping.search import Mapper
from pipelines.catalog.model import Finding
from pipelines.catalog.path_patterns import matching_paths
from pipelines.catalog.stage_contents import Catalog
from pipelines.catalog.waivers.applies_to_entry import wholly_in_model


def check_patterns(catalog: Catalog, files: Files) -> Iterator[Finding]:
    table, mapper = catalog.table, Mapper(catalog, files)
    listed = [stage for stage in table.stages if stage.list]
    targets = [target for stage in listed for entry in catalog.entries(stage) for target in entry.targets]
    for name, source in table.model_sources.items():
        for pattern in table.models[name]:
            # Most patterns match the lists' own text, and then no test needs to be parsed.
            if any(wholly_in_model(target, [pattern]) for target in targets):
                continue
            if all(hit.match.unlikely for hit in mapper.search(listed, [""], (pattern,))):
                problem = f"the pattern {quoted(pattern)} of the model {name} matches no listed test"
                yield warning(source, f"{problem}; it must match a whole id, as `*llama*` does")
    triggers = [("multi_gpu_paths", table.multi_gpu_source, table.multi_gpu_paths)]
    triggers += [("trigger_paths", stage.source, stage.trigger_paths) for stage in table.stages]
    wanted = [(key, source, pattern) for key, source, patterns in triggers for pattern in patterns]
    paths = files.under("") if wanted else ()
    for key, source, pattern in wanted:
        if not matching_paths([pattern.removeprefix("!")], paths):
            yield warning(source, f"{quoted(pattern)} under {key} matches no file; correct or remove it")
