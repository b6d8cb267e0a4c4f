"""Checks that the default branch requires the gate's status before a merge."""

from bot.cli.doctor.check_result import CheckResult, error, ok, unverified, warning
from bot.forges.base import ForgeError
from bot.forges.github.payloads import RepositoryDetails
from bot.forges.github.setup_reader import RequiredCheck, SetupReader
from bot.replies.check_runs import check_names
from bot.settings import Settings


def required_checks(
    reader: SetupReader, repository: str, branch: str
) -> tuple[list[RequiredCheck], ForgeError | None]:
    """Return the checks that a branch requires, and the error if some of its rules could not be read."""
    required: list[RequiredCheck] = []
    unreadable: ForgeError | None = None
    for read_checks in (reader.checks_by_protection, reader.checks_by_rulesets):
        try:
            required += read_checks(repository, branch)
        except ForgeError as problem:
            unreadable = problem
    return required, unreadable


def check(
    settings: Settings, reader: SetupReader, details: RepositoryDetails, *, app_id: int | None
) -> CheckResult:
    context, branch = settings.status_context, details.default_branch
    required, unreadable = required_checks(reader, details.full_name, branch)
    sources = {one.app_id for one in required if one.context.lower() == context.lower()}
    fix = f"In the repository's rulesets or branch protection, require the status `{context}` on {branch}."
    if settings.shadow and sources:
        return warning(
            f"{branch} requires `{context}`, which a shadow never sets",
            "Unless the other bot sets that status, stop requiring it, or unset STAGEBOT_SHADOW.",
        )
    if settings.shadow:
        return ok(f"as a shadow, it writes nothing and stops no merge into {branch}")
    if reports := [one.context for one in required if one.context.lower() in check_names(context.lower())]:
        return warning(
            f"{branch} requires `{reports[0]}`, which only reports, and which not every commit gets",
            f"Require the status `{context}` instead.",
        )
    if not sources and unreadable:
        return unverified(f"whether {branch} requires `{context}`: {unreadable}", fix)
    if not sources:
        return warning(f"{branch} does not require `{context}`, so the gate stops no merge", fix)
    if others := sources - {None, app_id}:
        return error(
            f"{branch} takes `{context}` only from the App with id {others.pop()}, so no run can satisfy it",
            "Change the required check's source to this bot's App, or to any source.",
        )
    source = "from this App alone" if sources != {None} else "which anyone with write permission can set"
    return ok(f"{branch} requires `{context}`, {source}")
