"""Reads from git all that planning needs to know about one commit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, cached_property, partial
from typing import NamedTuple

from bot.forges.base import FetchedRepository
from bot.pipeline_notes import Notes, StageEntry
from bot.replies import refusals, stage_notes
from bot.service.context import Refusal
from bot.service.plan.touched_tests import RunScope, note_touched_tests
from pipelines.catalog.lint.check import check
from pipelines.catalog.lint.unselected_entries import check_new_entries, newly_unselected, unselected_entries
from pipelines.catalog.load import is_catalog_file, load_catalog, load_table, load_waivers, waiver_path
from pipelines.catalog.mapping.search import Mapper
from pipelines.catalog.model import Stage, StageTable
from pipelines.catalog.split_entries import split_catalog
from pipelines.catalog.stage_contents import Catalog
from pipelines.errors import InputError
from pipelines.git import CommitFiles, Git
from pipelines.planning.input_rules import InputRules
from pipelines.planning.required_stages import (
    JobSettings,
    RequiredStages,
    merge_stage_tables,
    removed_entries,
)
from pipelines.planning.touched_tests import TouchedTest, added_or_edited, newly_listed, unwaived
from pipelines.planning.trees import changed_paths
from pipelines.planning.waivers_in_force import WaiverChanges, merge_waivers
from pipelines.triage.edited_tests import TestEdits, edits_to_tests
from pipelines.worker.protocol.tests_root import entry_paths, repository_path
from pipelines.worker.workspace.borrowed_files import borrowed_digest


class BrokenBase(Refusal):
    """The base branch's stage table cannot be read, so the required stages are unknown."""


class Merge(NamedTuple):
    base: str
    head: str
    # If `base` is no longer the tip, the number of the run that it is kept from.
    kept_from: int | None = None


@dataclass(frozen=True, kw_only=True)
class Revision:
    """A commit, with the catalog that is in force for it."""

    git: Git
    clone_url: str
    files: CommitFiles
    # It is on the base branch itself, and not proposed for merging into it.
    is_base: bool
    # None if there is no base branch, or if a base branch's commit is its own merge base.
    merge_base: CommitFiles | None
    behind: int
    changed: list[str]
    required: RequiredStages
    waivers: WaiverChanges
    catalog: Catalog
    # The merge base's lists and waivers under the table in force; None if the change edits no catalog file.
    catalog_before: Catalog | None
    # Why a stage cannot pass on this commit, by the stage's name.
    errors: dict[str, str]
    # Absolute interpreter paths that only the pull request names. Starting one would run its author's code.
    unvetted: frozenset[str]
    # The base branch's tip, or else the commit itself if it is on that branch.
    trusted_commit: str | None
    # The files that the change adds. The `inputs` rules are older than they are.
    added: tuple[str, ...]
    # Set if the commit is a pull request's head merged into its base.
    merge: Merge | None = None

    @property
    def commit(self) -> str:
        return self.files.commit

    @property
    def head(self) -> str:
        """The commit that is reported on."""
        return self.merge.head if self.merge else self.commit

    @property
    def merge_parents(self) -> tuple[str, ...]:
        """The commit's parents if the bot made it, and nothing if the forge has it."""
        parents = (self.merge.base, self.merge.head) if self.merge else ()
        return () if self.commit in parents else parents

    @cached_property
    def rules(self) -> InputRules:
        return InputRules.of(self.catalog.table, self.files.tree, added=self.added)

    @cached_property
    def parts(self) -> Catalog:
        """The catalog as it is planned: with its folder entries split by file."""
        return split_catalog(self.catalog, self.files)

    def compared_with(self, parent: str) -> "Revision":
        """Return the commit as a change to `parent`, with the same stages, waivers and inputs."""
        files = self.git.files(parent)
        changed = changed_paths(files.tree, self.files.tree)
        before = load_catalog(files, self.catalog.table) if any(map(is_catalog_file, changed)) else None
        required = replace(self.required, unedited=self._stages_edited_since(files))
        return replace(self, merge_base=files, changed=changed, catalog_before=before, required=required)

    def _stages_edited_since(self, parent: CommitFiles) -> dict[str, Stage]:
        """Return the edited stages that differ in `parent`, as it has them."""
        if not self.required.unedited:
            return {}
        base = _read_table(self.git.files(self.trusted_commit or ""), on_base=True)
        table = _required_stages(_read_table(parent), base, merge_base=self.merge_base, trusted=False).table
        edited = {
            stage.name: stage for stage in self.catalog.table.stages if stage.name in self.required.unedited
        }
        return {stage.name: stage for stage in table.stages if edited.get(stage.name, stage) != stage}

    @cached_property
    def borrowed(self) -> Callable[[tuple[str, ...]], str]:
        """Digests the files that `borrow` patterns match. It is cached, so fingerprints and jobs agree."""
        return cache(partial(borrowed_digest, self.git.run, self.git.path))

    @cached_property
    def moved_tests(self) -> Mapping[str, str]:
        """The old path of each test file that the change moves, by its new path. Both are as in test ids."""
        if self.merge_base is None or all(
            self._repository_path(path) in self.files.tree for path in self._changed_tests
        ):
            return {}
        paths = {self._repository_path(path): path for path in self._changed_tests}
        renames = self.git.renames(self.merge_base.commit, self.commit)
        return {paths[new]: paths[old] for new, old in renames.items() if new in paths and old in paths}

    @cached_property
    def test_edits(self) -> TestEdits:
        if self.merge_base is None:
            return TestEdits((), ())
        return edits_to_tests(
            head=self.files,
            merge_base=self.merge_base,
            tests_root=self.catalog.table.tests_root,
            changed=self._rewritten_tests,
            moved=self.moved_tests,
        )

    @cached_property
    def touched_tests(self) -> list[TouchedTest]:
        """The tests that the change adds, edits, unwaives or newly lists."""
        if self.merge_base is None:
            return []
        mapper, before = Mapper(self.catalog, self.files), self.catalog_before
        changed, edited = self._changed_tests, self.test_edits.edited
        touched = added_or_edited(mapper, merge_base=self.merge_base, changed=changed, edited=edited)
        if before is not None:
            touched += unwaived(mapper, before=before)
            touched += newly_listed(self.catalog, before=before, new_stages=self.required.added)
        return touched

    def _unselected_entries(self) -> tuple[str, ...]:
        """Return the entries that no stage selects, except those that the merge base has too."""
        if self.catalog_before is not None:
            found = newly_unselected(self.catalog, before=self.catalog_before)
        else:
            found = unselected_entries(self.catalog) if self.merge_base is None else []
        return tuple(f"{unselected.entry.source}: {unselected.entry.text}" for unselected in found)

    @cached_property
    def _changed_tests(self) -> list[str]:
        return entry_paths(self.catalog.table.tests_root, self.changed)

    @cached_property
    def _rewritten_tests(self) -> list[str]:
        """The test files whose content is new: not the deleted ones, nor those that only moved."""
        before, now = self.merge_base.tree if self.merge_base else {}, self.files.tree
        return [
            path
            for path in self._changed_tests
            if now.get(self._repository_path(path))
            not in (None, before.get(self._repository_path(self.moved_tests.get(path, path))))
        ]

    def _repository_path(self, test_path: str) -> str:
        return repository_path(self.catalog.table.tests_root, test_path)

    def notes(self, today: date, scope: RunScope | None = None) -> Notes:
        """Return what the replies say about the commit. Without a `scope`, assume a run without flags."""
        moved_away = set(self.moved_tests.values())
        old_tree = self.merge_base.tree if self.merge_base else {}
        deleted = tuple(
            path
            for path in self._changed_tests
            if self._repository_path(path) not in self.files.tree and path not in moved_away
        )
        notes = Notes(
            waiver_file=waiver_path(self.files),
            waivers_overdue=tuple(waiver.text for waiver in self.catalog.waivers if waiver.overdue(today)),
            models=dict(self.catalog.table.models),
            tests_added=self.test_edits.added,
            tests_edited=self.test_edits.edited,
            moved_tests=dict(self.moved_tests),
            tests_removed=(*self.test_edits.removed, *(path for path in deleted if path.endswith(".py"))),
            edited_files=tuple(
                path
                for path in self._rewritten_tests
                if path in self.moved_tests or self._repository_path(path) in old_tree
            ),
            deleted_files=deleted,
            entries_nowhere=self._unselected_entries(),
            merged_into=self.merge.base if self.merge else None,
            base_kept_from=self.merge.kept_from if self.merge else None,
        )
        notes = note_touched_tests(
            notes, self.touched_tests, scope or RunScope(), added_waivers=self.waivers.added
        )
        if self.is_base or self.merge_base is None:
            return notes
        before = self.catalog_before
        removed = removed_entries(merge_base=before, head=self.catalog) if before else []
        return replace(
            notes,
            behind=self.behind,
            deferred=self.required.deferred,
            stage_edits=self.required.edits,
            settings_on_base={
                shard: JobSettings.of(stage)
                for stage in self.required.unedited.values()
                for shard in stage.shard_names
            },
            waivers_added=tuple(waiver.text for waiver in self.waivers.added),
            waivers_lifted=tuple(waiver.text for waiver in self.waivers.lifted),
            entries_removed=tuple(StageEntry(*pair) for pair in removed),
        )


def read_revision(
    fetched: FetchedRepository,
    commit: str,
    *,
    is_base: bool,
    trusted: bool,
    today: date,
    merge: Merge | None = None,
) -> Revision:
    """Read a commit, or raise `Refusal` if its catalog has errors.

    The base's stage table applies, except to a commit of the base branch itself. If the base has none, a
    `trusted` commit, whose author owns the machine, uses its own. If the commit is a `merge` into an older
    commit of the base, that one stands for the base in all but the waivers.
    """
    git = Git(fetched.path)
    files = git.files(commit)
    tip = merge.base if merge else fetched.branch_tip
    ancestor = tip and (git.merge_base(tip, commit) or tip)
    if ancestor == commit:
        merge_base = None if is_base else files
    else:
        merge_base = git.files(ancestor) if ancestor else None
    changed = changed_paths(merge_base.tree, files.tree) if merge_base and merge_base is not files else []
    base = None if is_base or tip is None else merge_base if tip == ancestor else git.files(tip)

    # The base's is read first, since a merge inherits its errors.
    base_table, head_table = _read_table(base, on_base=True), _read_table(files)
    required = _required_stages(head_table, base_table, merge_base=merge_base, trusted=trusted or is_base)
    own = load_catalog(files, required.table)
    waivers = WaiverChanges(in_force=own.waivers)
    errors = {}
    if base is not None and merge_base is not None:
        newest = git.files(fetched.branch_tip) if fetched.branch_tip and fetched.branch_tip != tip else base
        in_base, in_merge_base = tuple(load_waivers(newest)[0]), tuple(load_waivers(merge_base)[0])
        waivers = merge_waivers(base=in_base, merge_base=in_merge_base, head=own.waivers)
        errors = _missing_lists(own, base_table, merge_base=merge_base) if base_table else {}

    checked = replace(
        own.table, stages=tuple(stage for stage in own.table.stages if stage.name not in errors)
    )
    findings = check(replace(own, table=checked) if errors else own, files, today=today)
    before = None
    if merge_base is not None and any(map(is_catalog_file, changed)):
        before = load_catalog(merge_base, required.table)
        findings += check_new_entries(own, before=before, proposed=head_table or required.table)
    if problems := [str(finding) for finding in findings if finding.severity == "error"]:
        raise Refusal(refusals.bad_input(problems))

    return Revision(
        git=git,
        clone_url=fetched.clone_url,
        files=files,
        is_base=is_base,
        merge_base=merge_base,
        behind=len(git.commits(reachable_from=base.commit, but_not_from=commit)) if base else 0,
        changed=changed,
        required=required,
        waivers=waivers,
        catalog=own if waivers.in_force == own.waivers else replace(own, waivers=waivers.in_force),
        catalog_before=before,
        errors=errors,
        unvetted=frozenset() if trusted or is_base else _unvetted(required.table, base_table),
        trusted_commit=commit if is_base else fetched.branch_tip,
        added=tuple(path for path in changed if merge_base and not is_base and path not in merge_base.tree),
        merge=merge,
    )


def _read_table(files: CommitFiles | None, *, on_base: bool = False) -> StageTable | None:
    try:
        return load_table(files) if files else None
    except InputError as error:
        reply = refusals.bad_input(str(error).splitlines(), on_base=on_base)
        raise (BrokenBase(reply) if on_base else Refusal(reply)) from None


def _unvetted(table: StageTable, base_table: StageTable | None) -> frozenset[str]:
    named = frozenset(stage.python for stage in table.stages if stage.python and stage.python.startswith("/"))
    return named - {stage.python for stage in base_table.stages} if base_table else named


def _required_stages(
    head: StageTable | None, base: StageTable | None, *, merge_base: CommitFiles | None, trusted: bool
) -> RequiredStages:
    if base is not None:
        try:
            earlier = _read_table(merge_base)
        except Refusal:
            earlier = None
        return merge_stage_tables(base=base, merge_base=earlier, head=head)
    if head is None:
        raise BrokenBase(refusals.no_table())
    if trusted:
        return RequiredStages(table=head)
    empty = StageTable(tests_root=head.tests_root, platforms={}, stages=())
    return merge_stage_tables(base=empty, merge_base=None, head=head)


def _missing_lists(head: Catalog, base_table: StageTable, *, merge_base: CommitFiles) -> dict[str, str]:
    """Return an error for each of the base's stages whose list the head lacks."""
    without_list = [stage for stage in head.table.stages if stage.list and stage.list not in head.lists]
    if not without_list:
        return {}
    of_base = {stage.name for stage in base_table.stages}
    merge_base_lists = load_catalog(merge_base, head.table).lists
    return {
        stage.name: stage_notes.list_missing(stage.list, removed=stage.list in merge_base_lists)
        for stage in without_list
        if stage.list and stage.name in of_base
    }
