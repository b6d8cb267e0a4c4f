"""Finds the credentials in environment variables."""

import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

PASS_ENV = "STAGEBOT_PASS_ENV"
CREDENTIAL_NAME = re.compile(
    r"SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|ASKPASS|KUBECONFIG|NETRC|CONNECTION_STRING"
    r"|(TOKEN|KEY)S?(_|$)|(^|_)(PASS|PAT|AUTH|AUTHORIZATION|COOKIE|JWT|DSN|CREDS|WEBHOOK)(_|$)|._PWD$",
    re.IGNORECASE,
)

# These hold the names of credentials, not their values.
_NOT_SECRET = (PASS_ENV, "STAGEBOT_JENKINS_CREDENTIAL")
_URL_LOGIN = re.compile(r"(https?)?://([^\s/:@]*)(?::([^\s/]*))?@", re.IGNORECASE)
_JSON_FIELD = re.compile(r'"(\w+)"\s*:\s*"([^"]+)"')
# A URL's user name of 12 characters or more is treated as a token.
_SHORTEST_TOKEN = 12


def pass_env_setting(variables: Mapping[str, str]) -> str:
    """Return the value of PASS_ENV. Like every setting, its name may be in any letter case."""
    return " ".join(value for name, value in variables.items() if name.upper() == PASS_ENV)


def credentials_in(variables: Mapping[str, str]) -> list[str]:
    """Return the logins in URLs, and the values of variables named like credentials or in PASS_ENV."""
    passed = re.findall(r"\w+", pass_env_setting(variables))
    found = []
    for name, value in variables.items():
        secret = name in passed or (CREDENTIAL_NAME.search(name) and name.upper() not in _NOT_SECRET)
        # The path of a key file or a socket is no secret, and hiding it would garble tracebacks.
        if secret and not (value.startswith("/") and os.path.lexists(value)):
            found.append(value)
            # A test may parse a JSON value and print one field, so secret fields are hidden on their own.
            fields = _JSON_FIELD.findall(value)
            found += [text.replace("\\n", "\n") for field, text in fields if CREDENTIAL_NAME.search(field)]
        found += logins_in(value)
    return found


def logins_in(text: str) -> list[str]:
    """Return the passwords and tokens in a text's URLs, both as written and percent-decoded."""
    found = []
    for web, user, password in _URL_LOGIN.findall(text):
        if password:
            found.append(password)
        if web and len(user) >= max(_SHORTEST_TOKEN, len(password)):
            found.append(user)
    return [*found, *map(unquote, found)]
