"""Finds waivers that do nothing, or that cover more than their author probably meant."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date

from pipelines.catalog.files import Files
from pipelines.catalog.findings import CatalogError, did_you_mean, note, quoted, warning
from pipelines.catalog.formats.entries import split_markers
from pipelines.catalog.formats.text import read_text
from pipelines.catalog.gpu_names import GPU_SMS, known_gpu, sm_of
from pipelines.catalog.load import UPSTREAM_FOLDER
from pipelines.catalog.mapping.search import Mapper
from pipelines.catalog.model import Entry, Finding, Stage, Waiver
from pipelines.catalog.stage_names import gpu_word
from pipelines.catalog.waivers.applies_to_entry import named_id
from pipelines.catalog.waivers.applies_to_stage import in_scope, on_sm, scope_names
from pipelines.worker.protocol.matching import containers, covers, escape_id, normal_id, path_of

_MAX_SUGGESTIONS = 20
_MISTYPED_SM = re.compile(r"(?:sm|cc|compute)?[\W_]*(\d{1,2})\.?(\d)[af]?(?:[\W_]+(?:sm)?_?(\d{2,3})|(\+))?")


def check_waivers(mapper: Mapper, files: Files, *, today: date) -> Iterator[Finding]:
    if not mapper.catalog.waivers:
        return
    checker = _Checker(mapper, files)
    last = {replace(waiver, marker="SKIP", error=None): waiver for waiver in mapper.catalog.waivers}
    for waiver in mapper.catalog.waivers:
        if (winner := last[replace(waiver, marker="SKIP", error=None)]) is not waiver:
            yield warning(waiver.source, f"duplicate of line {winner.source.line}, which wins; remove one")
        if waiver.overdue(today):
            owner = f" (owner {waiver.owner})" if waiver.owner else ""
            problem = f"overdue: the waiver expired on {waiver.expires}{owner} and still applies"
            yield warning(waiver.source, f"{problem}; fix the test or move the date")
        finding = checker.check_model(waiver) or checker.check_scope(waiver) or checker.check_tests(waiver)
        if finding:
            yield finding


class _Checker:
    def __init__(self, mapper: Mapper, files: Files) -> None:
        self._mapper = mapper
        self._catalog = catalog = mapper.catalog
        self._stages = catalog.table.stages
        self._scopes = {name for stage in self._stages for name in scope_names(stage)}
        self._sms = {stage.platform.sm for stage in self._stages if stage.platform.sm is not None}
        self._entries = {entry.text: entry for entry in catalog.listed()}
        self._stages_of: dict[str, list[Stage]] = defaultdict(list)
        for stage in self._stages:
            for entry in catalog.entries(stage):
                self._stages_of[entry.text].append(stage)
        self._entries_of: dict[int, list[Entry]] = defaultdict(list)
        for entry in self._entries.values():
            for waiver in catalog.waivers_touching(entry):
                self._entries_of[id(waiver)].append(entry)
        self._qa_entries = _read_qa_entries(files)
        self._suggestions = 0

    def check_model(self, waiver: Waiver) -> Finding | None:
        if waiver.model is None or self._catalog.model_patterns(waiver) is not None:
            return None
        fix = did_you_mean(waiver.model, self._catalog.table.models) or "; add it under `models`"
        return warning(waiver.source, f"unknown model {quoted(waiver.model)}, so nothing is waived{fix}")

    def check_scope(self, waiver: Waiver) -> Finding | None:
        if waiver.sms is not None and not any(on_sm(waiver, sm) for sm in self._sms):
            name = "-".join(f"sm{sm}" for sm in dict.fromkeys(waiver.sms))
            if any(on_sm(waiver, sm) for sm in GPU_SMS.values()):
                return self._for_unused_gpu(waiver, f"no stage runs on {name}")
            stage_sms = ", ".join(f"sm{sm}" for sm in sorted(self._sms)) or "no GPU"
            problem = f"unknown scope {name}: no GPU has it"
            return warning(waiver.source, f"{problem}; the stages run on {stage_sms}")
        if (scope := waiver.scope) is None or scope.lower() in self._scopes:
            return None
        unknown = f"unknown scope {quoted(scope)}, so nothing is waived"
        if like := _MISTYPED_SM.fullmatch(scope.lower()):
            high = like[3] or (like[4] and max(GPU_SMS.values()))
            fix = f"sm{like[1]}{like[2]}" + (f"-sm{high}" if high else "")
            return warning(waiver.source, f"{unknown}; write full:{fix}/")
        words = {name for stage in self._stages for name in (gpu_word(stage.name), stage.name)}
        near = did_you_mean(scope, words, cutoff=0.8) if "-" in scope else ""
        if known_gpu(scope) and not near:
            by_sm = f"; full:sm{sm_of(scope)}/ would cover its whole SM" if sm_of(scope) in self._sms else ""
            return self._for_unused_gpu(waiver, f"no stage's name begins with {quoted(scope)}{by_sm}")
        return warning(waiver.source, unknown + did_you_mean(scope, words | set(GPU_SMS)))

    def _for_unused_gpu(self, waiver: Waiver, why: str) -> Finding:
        """Report a waiver for a real GPU that no stage uses.

        It may serve runs outside the bot, so it gets only a note, unless its test is not listed either.
        """
        # TensorRT-LLM tests such GPUs with other lists, and not all of those are in its repository.
        may_be_unlisted = waiver.scope is not None and waiver.source.path.startswith(UPSTREAM_FOLDER)
        finding = None if may_be_unlisted or self._listed_entry(waiver) else self._unmatched(waiver)
        return finding or note(waiver.source, f"the waiver applies nowhere here: {why}")

    def _listed_entry(self, waiver: Waiver) -> Entry | None:
        touched = self._entries_of[id(waiver)]
        return next((entry for entry in touched if self._mapper.touches(waiver, entry, entry.targets)), None)

    def check_tests(self, waiver: Waiver) -> Finding | None:
        for entry in self._entries_of[id(waiver)]:
            running = any(in_scope(waiver, stage) for stage in self._stages_of[entry.text])
            if running and self._mapper.touches(waiver, entry, entry.targets):
                return self._wider_than_its_id(waiver) or self._wider_than_upstream(waiver)
        if waiver.entry in self._qa_entries or not (listed := self._listed_entry(waiver)):
            return self._unmatched(waiver)
        names = ", ".join(stage.name for stage in self._stages_of[listed.text][:3])
        where = f"only outside its scope, in {names}" if names else f"in no stage ({listed.source})"
        return warning(waiver.source, f"the waiver matches nothing that runs: its test runs {where}")

    def _unmatched(self, waiver: Waiver) -> Finding | None:
        if waiver.entry in self._qa_entries:
            return None
        of_model = f" of the model {waiver.model}" if waiver.model else ""
        problem = f"the waiver matches no listed test{of_model}: {quoted(waiver.entry)}"
        return warning(waiver.source, problem + (self._suggest_fix(waiver.entry) or "; correct or remove it"))

    def _suggest_fix(self, pattern: str) -> str:
        root = f"{self._catalog.table.tests_root}/"
        if pattern.startswith(root):
            return f"; ids are relative to {root}, so write {quoted(pattern.removeprefix(root))}"
        if "*" in pattern or self._suggestions >= _MAX_SUGGESTIONS:
            return ""
        self._suggestions += 1
        path = path_of(pattern)
        if "/" not in path and self._mapper.test_finder.test_files(path) is None:
            hits = self._mapper.search(self._stages, [pattern])
            nodes = (container for hit in hits for node in hit.match.nodes for container in containers(node))
            if whole := next((one for one in nodes if one.endswith((f"::{pattern}", f"/{pattern}"))), None):
                return f"; a waiver needs the whole id, so write {quoted(whole)}"
        choices = [text for text in self._entries if text.startswith(path)]
        choices += [node for test in self._mapper.test_finder.tests_in(path) for node in containers(test.id)]
        if not choices:
            listed = {path_of(text) for text in self._entries}
            files = listed.union(self._mapper.test_finder.test_files(".") or ())
            return did_you_mean(path, files - {path}, cutoff=0.9)
        return did_you_mean(pattern, set(choices) - {pattern}, cutoff=0.9)

    def _wider_than_its_id(self, waiver: Waiver) -> Finding | None:
        if named_id(waiver.entry) or self._mapper.is_test_id(waiver.entry) is not True:
            return None
        problem = "a test has exactly this id, but `*` is a wildcard and may cover others too"
        return note(waiver.source, f"{problem}; to waive only that test, write {escape_id(waiver.entry)}")

    def _wider_than_upstream(self, waiver: Waiver) -> Finding | None:
        if "*" in waiver.entry or waiver.model is not None or len(set(waiver.sms or ())) > 1:
            return None
        pattern = normal_id(waiver.entry)
        # Under `unittest/`, TensorRT-LLM also lets a file, class or function cover its tests.
        if pattern.startswith("unittest/") and path_of(pattern).endswith(".py"):
            return None
        from_upstream = waiver.source.path.startswith(UPSTREAM_FOLDER)
        more = [
            entry
            for entry in self._entries_of[id(waiver)]
            if entry.text != waiver.entry
            and (from_upstream or any(covers(pattern, target) for target in entry.targets))
            and any(in_scope(waiver, stage) for stage in self._stages_of[entry.text])
        ]
        if not more:
            return None
        others = f" and {len(more) - 1} more" if len(more) > 1 else ""
        problem = "the waiver matches more than upstream, which needs the exact entry"
        return note(waiver.source, f"{problem}: it also reaches {quoted(more[0].text)}{others}")


def _read_qa_entries(files: Files) -> set[str]:
    """Read the entries of TensorRT-LLM's QA lists. No stage runs them, but they share the waiver file."""
    entries = set()
    for path in files.under(f"{UPSTREAM_FOLDER}/qa"):
        with suppress(CatalogError):
            for line in (read_text(files, path) or "").split("\n"):
                entries.add(split_markers(line.partition("#")[0].strip().removeprefix("- "))[0])
    return entries
