"""Checks the Jenkins account, the job, and that each platform has an agent."""

import functools
from typing import Any
from urllib.parse import quote

from bot.cli.doctor.check_result import CheckResult, CheckResults, error, ok, unverified, warning
from bot.cli.doctor.stages import Tables, check_support
from bot.cli.jenkins import jenkins_client
from bot.settings import Settings
from pipelines.catalog.model import Stage
from pipelines.executors.base import Executor
from pipelines.executors.jenkins.http_client import JenkinsClient, JenkinsError
from pipelines.executors.jenkins.job_definition import AGENTS, JOB, PARAMETERS, declared_names

_JOB_TREE = "buildable,property[parameterDefinitions[name,defaultParameterValue[value]]]"
_INSTALL = "Run `stagebot jenkins install`."


def check(settings: Settings, executor: Executor, tables: Tables) -> CheckResults:
    client = jenkins_client(settings)
    try:
        client.read("queue/", "items[id]")
        yield ok(f"Jenkins at {client.url} accepts {settings.jenkins_user}")
        job = _read_job(client)
        yield _check_job(settings.jenkins_job, job)
        yield from _agents(client, executor, tables, allowed=_allowed_agents(job or {}))
    except JenkinsError as problem:
        fixes: dict[int | None, str] = {
            401: "Correct STAGEBOT_JENKINS_USER or STAGEBOT_JENKINS_TOKEN.",
            403: "Give the account Overall/Read, and Job/Read, Build and Cancel.",
        }
        otherwise = "See that STAGEBOT_JENKINS_URL is the address of Jenkins's front page, and that it is up."
        yield error(str(problem), fixes.get(problem.status, otherwise))
        return
    credential = f", the credential {settings.jenkins_credential}" if settings.jenkins_credential else ""
    yield unverified(
        f"the right to build and cancel{credential}, the plugins, and the agents' software",
        "Only a build shows them. docs/operate/jenkins.md lists what is needed.",
    )


def _read_job(client: JenkinsClient) -> dict[str, Any] | None:
    try:
        return client.read(client.job, _JOB_TREE)
    except JenkinsError as problem:
        if problem.status == 404:
            return None
        raise


def _check_job(name: str, job: dict[str, Any] | None) -> CheckResult:
    if job is None:
        return error(f"there is no job {name} that this account can see", _INSTALL)
    declared = declared_names(job)
    if JOB not in declared:
        return error(f"{name} is not stagebot's job", f"Set STAGEBOT_JENKINS_JOB to a free name. {_INSTALL}")
    if declared != list(PARAMETERS):
        return error(f"the job {name} has the parameters of another release", _INSTALL)
    if job.get("buildable") is False:
        return error(f"the job {name} is disabled", "Enable it in Jenkins.")
    return ok(f"the job {name} has this release's parameters")


def _allowed_agents(job: dict[str, Any]) -> str:
    """Return the label that `stagebot jenkins install --agents` stored in the job."""
    declared = (one for part in job.get("property", []) for one in part.get("parameterDefinitions", []))
    defaults = {one["name"]: (one.get("defaultParameterValue") or {}).get("value") for one in declared}
    return str(defaults.get(AGENTS) or "")


def _agents(client: JenkinsClient, executor: Executor, tables: Tables, *, allowed: str) -> CheckResults:
    @functools.cache
    def lack_of_agents(label: str | None) -> str | None:
        # The same label expression as the Jenkinsfile builds.
        expression = " && ".join(f"({part})" for part in (allowed, label) if part)
        if not expression:
            return None
        found = client.read(f"label/{quote(expression, safe='')}/", "nodes[nodeName],clouds[name]")
        return None if found.get("nodes") or found.get("clouds") else f"no agent matches {expression}"

    def obstacle(stage: Stage) -> str | None:
        return executor.support(stage).obstacle or lack_of_agents(stage.platform.label)

    fix = "Add an agent, or correct the platform's `label` or `stagebot jenkins install --agents`."
    yield from check_support(tables, obstacle, fix=fix, for_service=True)
    if not tables and (reason := lack_of_agents(None)):
        yield warning(reason, fix)
