"""The Jenkins job: its parameters, its config.xml, and their installation."""

from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from pipelines.executors.base import ExecutorError
from pipelines.executors.jenkins.http_client import JenkinsClient, JenkinsError, item_path

# The version of the parameters. The Jenkinsfile refuses any other.
FORMAT = "1"
# The controller's own label is `master` on a Jenkins that was upgraded without migrating it.
DEFAULT_AGENTS = "!built-in && !master"

JOB = "STAGEBOT_JOB"
COMMIT = "STAGEBOT_COMMIT"
AGENTS = "STAGEBOT_AGENTS"
PARTS = tuple(f"STAGEBOT_PART_{number}" for number in range(1, 13))
# JOB and COMMIT must stay first: listings ask for only the first two parameters.
PARAMETERS = {
    JOB: "The job's id, by which stagebot finds this build.",
    COMMIT: "The commit under test.",
    "STAGEBOT_FORMAT": "The version of these parameters.",
    "STAGEBOT_STAGE": "The shard's name.",
    "STAGEBOT_LABEL": "The platform's label.",
    AGENTS: "The agents that may run any job. stagebot never sends it, so its default applies.",
    "STAGEBOT_QUEUE_SECONDS": "How long to wait for an agent.",
    "STAGEBOT_LIMIT_SECONDS": "How long the whole build may take.",
    "STAGEBOT_CREDENTIAL": "The id of the credential that clones the repository.",
    "STAGEBOT_NEEDS": "The builds whose artifacts the job needs.",
    **dict.fromkeys(PARTS, "A part of the archive that holds the plan and the worker."),
}
DECLARED_TREE = "property[parameterDefinitions[name]]"

_DESCRIPTION = "Runs stagebot's jobs. `stagebot jenkins install` overwrites this configuration."
_FOLDER = "<com.cloudbees.hudson.plugins.folder.Folder/>"


def config_xml(job: str, *, agents: str, keep_days: int) -> str:
    root = Element("flow-definition")
    _add(root, description=_DESCRIPTION, keepDependencies="false", disabled="false")
    properties = SubElement(root, "properties")
    discarder = SubElement(properties, "jenkins.model.BuildDiscarderProperty")
    rotator = SubElement(discarder, "strategy", {"class": "hudson.tasks.LogRotator"})
    _add(rotator, daysToKeep=str(keep_days), numToKeep="-1", artifactDaysToKeep="-1", artifactNumToKeep="-1")
    # The Copy Artifact plugin needs this permission even to copy between builds of the same job.
    copiers = SubElement(properties, "hudson.plugins.copyartifact.CopyArtifactPermissionProperty")
    _add(SubElement(copiers, "projectNameList"), string=job.strip().strip("/").rpartition("/")[2])
    parameters = SubElement(properties, "hudson.model.ParametersDefinitionProperty")
    declared = SubElement(parameters, "parameterDefinitions")
    for name, description in PARAMETERS.items():
        parameter = SubElement(declared, "hudson.model.StringParameterDefinition")
        default = agents if name == AGENTS else ""
        _add(parameter, name=name, description=description, defaultValue=default, trim="false")
    flow = SubElement(root, "definition", {"class": "org.jenkinsci.plugins.workflow.cps.CpsFlowDefinition"})
    _add(flow, script=files(__package__).joinpath("Jenkinsfile").read_text(encoding="utf-8"), sandbox="true")
    return tostring(root, encoding="unicode")


def install(client: JenkinsClient, *, agents: str = DEFAULT_AGENTS, keep_days: int = 14) -> bool:
    """Create or update the job and its folders. Return whether the job is new."""
    for depth in range(1, len(client.names)):
        if _find(client, client.names[:depth]) is None:
            _create(client, client.names[:depth], _FOLDER)
    xml = config_xml(client.names[-1], agents=agents, keep_days=keep_days)
    found = _find(client, client.names)
    if found is None:
        _create(client, client.names, xml)
    elif JOB in found:
        client.post(f"{client.job}config.xml", xml=xml, expect=(200,))
    else:
        raise ExecutorError(f"{'/'.join(client.names)} exists and is not stagebot's job; choose another name")
    if _find(client, client.names) != list(PARAMETERS):
        raise ExecutorError("Jenkins did not keep the job's parameters; is its Pipeline plugin installed?")
    return found is None


def declared_names(job: dict[str, Any]) -> list[str]:
    """Return the parameter names from a response to DECLARED_TREE."""
    return [one["name"] for part in job.get("property", []) for one in part.get("parameterDefinitions", [])]


def _find(client: JenkinsClient, names: list[str]) -> list[str] | None:
    try:
        return declared_names(client.read(item_path(names), DECLARED_TREE))
    except JenkinsError as error:
        if error.status == 404:
            return None
        raise


def _create(client: JenkinsClient, names: list[str], xml: str) -> None:
    client.post(f"{item_path(names[:-1])}createItem", {"name": names[-1]}, xml=xml, expect=(200,))


def _add(parent: Element, **texts: str) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = text
