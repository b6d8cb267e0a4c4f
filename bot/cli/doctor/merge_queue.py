"""Checks that a branch's merge queue waits for stagebot, and that stagebot hears of its groups."""

from collections import defaultdict

from bot.cli.doctor.check_result import CheckResults, error, ok, unverified, warning
from bot.cli.doctor.required_status import required_checks
from bot.forges.base import ForgeError
from bot.forges.github.payloads import Installation, RepositoryDetails
from bot.forges.github.setup_reader import MergeQueueRule, SetupReader
from bot.settings import Settings
from pipelines.catalog.model import StageTable

# The most that GitHub allows.
_LONGEST_TIMEOUT = 360


def check(
    settings: Settings,
    reader: SetupReader,
    details: RepositoryDetails,
    installation: Installation | None,
    table: StageTable | None,
) -> CheckResults:
    """Check the queues of the default branch, of the branches that the settings name, and those in use."""
    name = details.full_name
    patterns = (*settings.branches, *settings.post_merge_patterns(details.default_branch))
    named = (pattern for pattern in patterns if "*" not in pattern)
    try:
        in_use = reader.branches_with_groups(name)
        branches = dict.fromkeys((details.default_branch, *named, *in_use))
        rules = {branch: reader.merge_queue(name, branch) for branch in branches}
    except ForgeError as problem:
        yield unverified(f"whether it has a merge queue: {problem}", "Look in the repository's rulesets.")
        return
    queued = [branch for branch, rule in rules.items() if rule or branch in in_use]
    if not queued:
        yield ok(f"no ruleset gives {details.default_branch} a merge queue, which is optional")
        return
    for branch in queued:
        yield from _required(settings, reader, name, branch)
        yield from _rule(branch, rules[branch], table)
    if installation is not None:
        yield from _app(installation)


def _required(settings: Settings, reader: SetupReader, repository: str, branch: str) -> CheckResults:
    context = settings.status_context
    required, unreadable = required_checks(reader, repository, branch)
    if not (settings.shadow or unreadable or any(one.context.lower() == context.lower() for one in required)):
        yield error(
            f"the merge queue of {branch} does not wait for `{context}`, so its groups land untested",
            f"Require the status `{context}` on {branch}.",
        )


def _rule(branch: str, rule: MergeQueueRule | None, table: StageTable | None) -> CheckResults:
    timeout_fix = f"Set its status check timeout to {_LONGEST_TIMEOUT} minutes; waiting for a GPU counts too."
    if rule is None:
        yield unverified(f"the settings of {branch}'s merge queue, since no ruleset holds them", timeout_fix)
        return
    minutes = rule.timeout_minutes
    too_short = minutes < _LONGEST_TIMEOUT and (table is None or minutes < _time_limit(table))
    if too_short:
        yield warning(
            f"the merge queue of {branch} drops an entry after {minutes} minutes, but a run may take longer",
            timeout_fix,
        )
    if rule.strategy == "HEADGREEN":
        yield warning(
            f"the merge queue of {branch} lands a failed entry if one behind it passes",
            'Turn on "Require all queue entries to pass required checks".',
        )
    elif not too_short:
        yield ok(f"the merge queue of {branch} waits {minutes} minutes for each entry's checks")


def _time_limit(table: StageTable) -> float:
    """Return the minutes that a run may take: builds, then other stages, then those with several GPUs."""
    longest: dict[tuple[bool, bool], float] = defaultdict(float)
    for stage in (stage for stage in table.stages if not stage.post_merge):
        phase = (stage.kind == "build", stage.multi_gpu)
        longest[phase] = max(longest[phase], stage.timeout_minutes)
    return sum(longest.values())


def _app(installation: Installation) -> CheckResults:
    wanted = {
        "the permission merge_queues (read)": "merge_queues" in installation.permissions,
        "the event merge_group": "merge_group" in installation.events,
    }
    if missing := [what for what, given in wanted.items() if not given]:
        source = "their pushes" if "push" in installation.events else "polling"
        yield warning(
            f"the App lacks {' and '.join(missing)}, so it learns of merge groups only from {source}",
            "Add that in the App's settings, under Permissions & events, and have the owner accept it.",
        )
    else:
        yield ok("the App gets merge_group events")
