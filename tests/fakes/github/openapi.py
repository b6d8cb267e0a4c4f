"""GitHub's published OpenAPI descriptions, as checks on what the fake and its clients say."""

import json
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

from jsonschema import Draft202012Validator

REST = "@octokit/openapi@24.0.0"
WEBHOOKS = "@octokit/openapi-webhooks@12.1.0"
# The version of the API that those packages describe.
API_VERSION = "2022-11-28"
_CACHE = Path(__file__).parents[3] / ".cache/openapi"


def _load(package):
    """Read a package's description of github.com, fetching it with npm the first time."""
    archive = _CACHE / (package.lstrip("@").replace("/", "-").replace("@", "-") + ".tgz")
    if not archive.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_CACHE) as folder:
            subprocess.run(["npm", "pack", "--loglevel=error", package], cwd=folder, check=True, timeout=600)
            (Path(folder) / archive.name).rename(archive)
    with tarfile.open(archive) as files:
        member = next(member for member in files if member.name == "package/generated/api.github.com.json")
        return json.load(files.extractfile(member), object_hook=_with_null)


def _with_null(schema):
    """Translate OpenAPI 3.0's `nullable` to JSON Schema."""
    return {"if": {"type": "null"}, "else": schema} if schema.get("nullable") is True else schema


class Description:
    """Each check returns a list of problems, which is empty if the message matches the description."""

    def __init__(self):
        self._rest, self._webhooks = _load(REST), _load(WEBHOOKS)
        self.operations = {
            operation["operationId"]: (method.upper(), path, operation)
            for path, methods in self._rest["paths"].items()
            for method, operation in methods.items()
        }

    def check_request(self, request):
        method, path, operation = self.operations[request.operation]
        problems = []
        if request.headers.get("x-github-api-version") != API_VERSION:
            problems.append(f"{request.method} {request.path} does not ask for the version {API_VERSION}")
        # A renamed repository's redirects lead to this form, which the description leaves out.
        described, given = (
            path.split("/"),
            re.sub(r"^/repositories/\d+", "/repos/owner/name", request.path).split("/"),
        )
        if described[-1] in ("{ref}", "{path}"):
            # These have slashes of their own.
            given = given[: len(described)]
        fits = len(described) == len(given) and all(
            wanted == part or wanted.startswith("{") for wanted, part in zip(described, given, strict=True)
        )
        if request.method != method or not fits:
            problems.append(f"{request.method} {request.path} is not {method} {path}")
        parameters = {p["name"]: p["schema"] for p in map(self._resolve, operation.get("parameters", []))}
        for name, value in request.query.items():
            schema = parameters.get(name, False)
            problems += _problems(self._rest, schema, int(value) if value.isdigit() else value, f"?{name}")
        if request.body:
            # GitHub ignores a misspelt field, so the description does not forbid one.
            schema = _json_schema(operation["requestBody"]) | {"additionalProperties": False}
            problems += _problems(self._rest, schema, request.json, request.operation)
        return problems

    def check_response(self, operation_id, status, body):
        responses = self.operations[operation_id][2]["responses"]
        if status in (204, 304):
            # Every GET can be conditional, although few operations list the 304.
            described = "204" in responses if status == 204 else self.operations[operation_id][0] == "GET"
            return [] if described and not body else [f"{operation_id} never answers {status} like this"]
        if str(status) in responses:
            schema = _json_schema(self._resolve(responses[str(status)]))
        elif status >= 300:
            # Operations list only some of their errors; the rest have the common form.
            schema = {
                "$ref": f"#/components/schemas/{'validation-error' if status == 422 else 'basic-error'}"
            }
        else:
            return [f"{operation_id} never answers {status}"]
        return _problems(self._rest, schema, body, f"{operation_id} {status}")

    def check_webhook(self, event, payload):
        name = "-".join([event, payload["action"]] if "action" in payload else [event]).replace("_", "-")
        if name == "pull-request-stacked":
            # So far only the REST description has it.
            return _problems(self._rest, {"$ref": f"#/components/schemas/webhook-{name}"}, payload, name)
        schema = _json_schema(self._webhooks["webhooks"][name]["post"]["requestBody"])
        return _problems(self._webhooks, schema, payload, name)

    def _resolve(self, item):
        if "$ref" not in item:
            return item
        _, _, kind, name = item["$ref"].split("/")
        return self._rest["components"][kind][name]


def _json_schema(message):
    return message["content"]["application/json"]["schema"]


def _problems(document, schema, value, where):
    validator = Draft202012Validator({"allOf": [schema], "components": document["components"]})
    return [f"{where} {error.json_path}: {error.message[-200:]}" for error in validator.iter_errors(value)]
