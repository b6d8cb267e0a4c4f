"""What a controller holds: jobs, queue items, builds and agents."""

import base64
import functools
import io
import json
import re
import tarfile
from dataclasses import dataclass, field
from xml.etree import ElementTree

from pipelines.executors.jenkins.agent.build_folder import AgentRequest
from pipelines.worker.protocol.codec import from_plain

RESULTS = ["SUCCESS", "UNSTABLE", "FAILURE", "NOT_BUILT", "ABORTED"]


@dataclass(eq=False)
class Job:
    name: str
    xml: str
    builds: dict = field(default_factory=dict)
    next_number: int = 1
    disabled: bool = False

    @property
    def path(self):
        return "".join(f"job/{name}/" for name in self.name.split("/"))

    @property
    def is_folder(self):
        return _config(self.xml).tag.endswith(".Folder")

    @property
    def defaults(self):
        path = "properties/hudson.model.ParametersDefinitionProperty/parameterDefinitions/*"
        return {one.findtext("name"): one.findtext("defaultValue") for one in _config(self.xml).findall(path)}

    @property
    def copiers(self):
        """The jobs of its own folder that may copy its artifacts."""
        return [name.text for name in _config(self.xml).findall("properties/*/projectNameList/string")]

    @property
    def script(self):
        return _config(self.xml).findtext("definition/script")


@dataclass(eq=False)
class Item:
    id: int
    job: Job
    parameters: dict = field(repr=False)
    # Then `left` (it has no build yet), `started` or `cancelled`.
    state: str = "queued"
    since: float = 0
    build: "Build | None" = None


@dataclass(eq=False)
class Build:
    number: int
    job: Job = field(repr=False)
    parameters: dict = field(repr=False)
    started: float = 0
    building: bool = True
    in_progress: bool = True
    result: str | None = None
    description: str | None = None
    console: bytes = field(default=b"", repr=False)
    artifacts: dict = field(default_factory=dict, repr=False)
    # The requests to stop it: `stop`, `term` or `kill`.
    stops: list = field(default_factory=list)
    # What the Jenkinsfile did, when it really runs.
    scripts: list = field(default_factory=list, repr=False)
    junit: list = field(default_factory=list, repr=False)

    @property
    def job_id(self):
        return self.parameters.get("STAGEBOT_JOB")

    @functools.cached_property
    def request(self):
        text = "".join(value for name, value in self.parameters.items() if name.startswith("STAGEBOT_PART_"))
        with tarfile.open(fileobj=io.BytesIO(base64.b64decode(text))) as bundle:
            return from_plain(AgentRequest, json.load(bundle.extractfile("order.json")))

    @property
    def spec(self):
        return self.request.spec

    def worsen(self, result):
        self.result = max(self.result or result, result, key=RESULTS.index)

    def finish(self, result):
        if self.in_progress:
            self.worsen(result)
            self.console += f"Finished: {self.result}\n".encode()
            self.building = self.in_progress = False


@dataclass(eq=False)
class Agent:
    name: str
    # None stands for every label but the controller's and other agents' names.
    labels: set | None = None
    executors: int = 8
    variables: dict = field(default_factory=dict)
    busy: set = field(default_factory=set)


def matches(expression, agent, agents):
    """Evaluate a label expression, in which an agent's name is a label too."""

    def translate(word):
        if word in (operators := {"&&": "and", "||": "or", "!": "not", "(": "(", ")": ")"}):
            return operators[word]
        name = word.strip('"')
        if agent.labels is None and name not in ("built-in", "master", *agents):
            return "True"
        return str(name == agent.name or name in (agent.labels or ()))

    words = re.findall(r'&&|\|\||[!()]|"[^"]*"|[^\s&|!()"]+', expression)
    return eval(" ".join(map(translate, words)) or "True")


@functools.lru_cache
def _config(xml):
    return ElementTree.fromstring(xml)
