"""Which of the bot's environment variables a job may see."""

import re
from collections.abc import Collection, Mapping

from pipelines.worker.find_secrets import CREDENTIAL_NAME, PASS_ENV, pass_env_setting

# The bot's settings, and variables that point at the pytest run or repository that started the bot.
_NEVER = re.compile(
    r"(STAGEBOT|PYTEST)_.*|GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|NAMESPACE|PREFIX|IMPLICIT_WORK_TREE"
    r"|(ALTERNATE_)?OBJECT_DIRECTOR(Y|IES)|(GRAFT|SHALLOW)_FILE|QUARANTINE_PATH|REPLACE_REF_BASE"
    r"|CONFIG(_PARAMETERS|_COUNT|_KEY_\d+|_VALUE_\d+)?)",
    re.IGNORECASE,
)
_URL_WITH_PASSWORD = re.compile(r"://[^/@\s:]*:[^/@\s]+@")


def holds_secret(text: str, secrets: Collection[str]) -> bool:
    return any(secret.strip() in text for secret in secrets if secret.strip())


def job_variables(
    variables: Mapping[str, str], *, secrets: Collection[str], pass_env: Collection[str] | None
) -> dict[str, str]:
    """Return the variables that a job may see. With `pass_env`, unlisted credentials are dropped too."""

    def allowed(name: str, value: str) -> bool:
        if _NEVER.fullmatch(name) or holds_secret(value, secrets):
            return False
        if pass_env is None or name in pass_env:
            return True
        return not CREDENTIAL_NAME.search(name) and not _URL_WITH_PASSWORD.search(value)

    kept = {name: value for name, value in variables.items() if allowed(name, value)}
    # The worker needs PASS_ENV to know which values to mask. It hides it from the job's commands.
    return kept | ({PASS_ENV: listed} if (listed := pass_env_setting(variables)) else {})
