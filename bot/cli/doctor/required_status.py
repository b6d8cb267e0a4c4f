"""Checks that the default branch requires the gate's status before a merge."""

from bot.cli.doctor.check_result import CheckResult, error, ok, unverified, warning
from bot.forges.base import ForgeError
from bot.forges.github.payloads import RepositoryDetails
from bot.forges.github.setup_reader import RequiredCheck, SetupReader
from bot.settings import Settings


def check(
    settings: Settings, reader: SetupReader, details: RepositoryDetails, *, app_id: int | None
) -> CheckResult:
    context, branch = settings.status_context, details.default_branch
    required: list[RequiredCheck] = []
    unreadable: ForgeError | None = None
    for read_checks in (reader.checks_by_protection, reader.checks_by_rulesets):
        try:
            required += read_checks(details.full_name, branch)
        except ForgeError as problem:
            unreadable = problem
    sources = {one.app_id for one in required if one.context.lower() == context.lower()}
    fix = f"In the repository's rulesets or branch protection, require the status `{context}` on {branch}."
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
