"""Checks that the bot can sign in to GitHub and has the permissions that it needs in each repository."""

from dataclasses import replace

from bot.cli.common import github_settings
from bot.cli.doctor import merge_queue, required_status, stuck, webhooks
from bot.cli.doctor.check_result import CheckResult, CheckResults, error, ok, unverified, warning
from bot.cli.doctor.stages import CHECK_FIX, Tables
from bot.forges.base import ForgeError
from bot.forges.github.payloads import App, RepositoryDetails
from bot.forges.github.setup_reader import PERMISSIONS, Account, SetupReader, missing_permissions
from bot.replies.markup import count
from bot.settings import Settings
from pipelines.catalog.formats.stage_table import parse_table
from pipelines.catalog.formats.text import decode
from pipelines.catalog.load import STAGE_TABLE
from pipelines.catalog.model import StageTable
from pipelines.errors import InputError

_UNREACHABLE = "See that STAGEBOT_GITHUB_API_URL can be reached from here. On Enterprise it ends in /api/v3."


def check(settings: Settings, tables: Tables) -> CheckResults:
    """Check GitHub, and add each repository's stage table to `tables`."""
    if not settings.uses_github:
        yield ok("not set up, so it was not asked; the terminal's commands do not need it")
        return
    yield from stuck.check(settings)
    try:
        reader = SetupReader(github_settings.make_forge(settings).client)
    except InputError:
        yield unverified("it was not asked", "Correct its settings first; see above.")
        return
    try:
        bot = reader.app() if settings.github_app_id else reader.account()
    except ForgeError as problem:
        yield _not_signed_in(problem, as_app=bool(settings.github_app_id))
        return
    if isinstance(bot, App):
        yield ok(f"the key is that of the App {bot.slug}")
        yield from webhooks.check_app(settings, reader, bot)
    else:
        yield ok(f"the token is {bot.login}'s; check runs are off, since only an App can write them")
    for name in settings.repositories:
        try:
            for finding in _repository(settings, reader, bot, name, tables):
                yield replace(finding, message=f"{name}: {finding.message}")
        except ForgeError as problem:
            yield _failed(f"{name}: the rest was not checked", problem, _UNREACHABLE)
            # GitHub is unreachable or rate-limited, so the remaining repositories would fail too.
            if problem.status is None or problem.retry_after:
                if rest := settings.repositories[settings.repositories.index(name) + 1 :]:
                    yield unverified(f"{', '.join(rest)}: not asked", "Run this again once GitHub answers.")
                return


def _failed(what: str, problem: ForgeError, fix: str) -> CheckResult:
    if problem.retry_after:
        fix = f"Run this again in {problem.retry_after:.0f} seconds, when GitHub's rate limit is over."
    return error(f"{what}: {problem}", fix)


def _not_signed_in(problem: ForgeError, *, as_app: bool) -> CheckResult:
    fix = _UNREACHABLE
    if problem.status == 401 and as_app:
        fix = "See that the App's id and key belong together, and that this machine's clock is right."
    elif problem.status in (401, 403):
        fix = "Make a new token for the bot's account, and set STAGEBOT_GITHUB_TOKEN to it."
    return _failed("cannot sign in", problem, fix)


def _repository(
    settings: Settings, reader: SetupReader, bot: App | Account, name: str, tables: Tables
) -> CheckResults:
    installation = None
    try:
        if isinstance(bot, App):
            installation = reader.installation(name)
            if installation.suspended_at:
                yield error(
                    "the App is suspended", "Unsuspend it in the owner's settings, under GitHub Apps."
                )
                return
            yield _app_permissions(bot, installation.permissions)
            yield from webhooks.check_installation(bot, installation)
            yield from _commit_comments(settings, installation.permissions)
            yield _check_runs(bot, installation.permissions)
        details = reader.repository(name)
    except ForgeError as problem:
        if not problem.refused:
            raise
        give = (
            f"install {bot.slug} on it" if isinstance(bot, App) else f"give {bot.login} and its token access"
        )
        yield error(f"cannot be seen: {problem}", f"Correct STAGEBOT_REPOSITORIES, or {give}.")
        return
    if details.full_name != name:
        yield warning(
            f"it is now {details.full_name}, and is served for as long as GitHub redirects the old name",
            "Put the new name into STAGEBOT_REPOSITORIES. Its results and gates then start afresh.",
        )
    if details.archived:
        yield error("it is archived, so it takes no comment or status", "Unarchive it, or stop serving it.")
    if isinstance(bot, Account):
        yield _account_permissions(reader, bot, details)
        yield from webhooks.check_repository(settings, reader, name)
    yield _fetching(reader, details)
    yield _stage_table(reader, details, tables)
    yield required_status.check(settings, reader, details, app_id=bot.id if isinstance(bot, App) else None)
    yield from merge_queue.check(settings, reader, details, installation, tables.get(details.full_name))


def _as_text(permissions: dict[str, str]) -> str:
    return ", ".join(f"{name} ({level})" for name, level in permissions.items())


def _app_permissions(app: App, granted: dict[str, str]) -> CheckResult:
    if not (missing := missing_permissions(granted)):
        return ok("the App has the permissions that it needs")
    fix = "The repository's owner must accept the App's new permissions, in its settings under GitHub Apps."
    if not_requested := missing_permissions(app.permissions):
        fix = f"Add {_as_text(not_requested)} in the App's settings, under Permissions & events. {fix}"
    return error(f"the App lacks {_as_text(missing)}", fix)


def _check_runs(app: App, granted: dict[str, str]) -> CheckResult:
    if granted.get("checks") == "write":
        return ok("each pipeline gets a check run")
    if app.permissions.get("checks") == "write":
        return ok("check runs are off until the repository's owner accepts the permission checks (write)")
    return ok("check runs are off; give the App the permission checks (write) to get them")


def _commit_comments(settings: Settings, granted: dict[str, str]) -> CheckResults:
    tests_pushes = bool(settings.post_merge_patterns("the default branch"))
    if tests_pushes and not settings.failure_issue and granted.get("contents") == "read":
        yield unverified(
            "that post-merge failures can be reported on their commits, which may need contents (write)",
            "Set STAGEBOT_FAILURE_ISSUE, to have them reported on an issue instead.",
        )


def _account_permissions(reader: SetupReader, account: Account, details: RepositoryDetails) -> CheckResult:
    if details.can_push is False:
        return error(f"{account.login} may not set statuses", "Give the account the Write role.")
    enough = {"repo"} if details.private else {"repo", "public_repo"}
    if account.scopes is not None and not account.scopes & enough:
        return error("the token lacks the scope repo", "Add it to the token, in the account's settings.")
    try:
        reader.try_reading(details.full_name, login=account.login)
    except ForgeError as problem:
        if not problem.refused:
            raise
        return error(
            f"the token may not read all that it must: {problem}",
            f"Give it {_as_text(PERMISSIONS)}.",
        )
    if account.scopes is None or details.can_push is None:
        return unverified(
            "the token can read; whether it may write, GitHub does not tell",
            f"See in the token's settings that it has {_as_text(PERMISSIONS)}.",
        )
    return ok(f"{account.login} may write, and the token's scopes allow it")


def _fetching(reader: SetupReader, details: RepositoryDetails) -> CheckResult:
    try:
        reader.try_fetching(details)
    except ForgeError as problem:
        return error(str(problem), "See that the bot may read contents, and that git can reach that address.")
    return ok(f"git can fetch {details.clone_url}")


def _stage_table(reader: SetupReader, details: RepositoryDetails, tables: Tables) -> CheckResult:
    branch = details.default_branch
    try:
        data = reader.file(details.full_name, STAGE_TABLE)
    except ForgeError as problem:
        return unverified(f"the stage table of {branch}: {problem}", CHECK_FIX)
    if data is None:
        return error(
            f"{branch} has no {STAGE_TABLE}", "Run `stagebot init` in a checkout, and merge its files."
        )
    try:
        table = tables[details.full_name] = parse_table(decode(data, STAGE_TABLE), STAGE_TABLE)
    except InputError as problem:
        return error(f"on {branch}, {problem}", CHECK_FIX)
    return _working_tree_only(table, branch) or ok(f"{branch} has {count(len(table.stages), 'stage')}")


def _working_tree_only(table: StageTable, branch: str) -> CheckResult | None:
    """Warn of a stage that needs uncommitted files, which `stagebot run` has but the service does not."""
    for stage in table.stages:
        inside = stage.python and "/" in stage.python and not stage.python.startswith("/")
        if not stage.setup and (inside or stage.borrow):
            needed = stage.python if inside else stage.borrow[0]
            return warning(
                f"on {branch}, {stage.name} needs {needed} from a working tree, and the service has none",
                "Give the stage table a `setup` command that makes it.",
            )
    return None
