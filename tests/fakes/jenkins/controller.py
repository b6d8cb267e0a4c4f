"""The fake's state, its faults, and all that tests say to it and ask of it."""

import math
import random
import re
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass

from pipelines.executors.jenkins import JenkinsExecutor, Timings
from pipelines.executors.jenkins.job_definition import DEFAULT_AGENTS, config_xml
from tests.fakes.github.server import LoopbackServer
from tests.fakes.jenkins.api import Api, page
from tests.fakes.jenkins.model import Agent, Build, Item, Job
from tests.fakes.jenkins.pipeline import PipelineRunner
from tests.fakes.jenkins.scripted import ScriptedRunner

# Every call asks Jenkins afresh and finishes its downloads, so a test can step until all is quiet.
EAGER = Timings(poll_interval=0, settle=0, trigger_timeout=0, download_wait=60)


@dataclass
class _Fault:
    method: str
    pattern: str
    status: int | None
    times: float
    after: bool


class FakeJenkins:
    """With `groovy`, a GroovyHost, builds run the job's script. Without, `script` says how they end.

    The job `job` is installed already, unless that is None. Time moves things on only when a request comes.
    """

    user = "stagebot"
    token = "11the-api-token"
    password = "the password"

    def __init__(self, root, *, job="stagebot", groovy=None, prefix="", clock=time.monotonic):
        self.job, self.clock, self._prefix = job, clock, prefix
        self.lock = threading.RLock()
        self.jobs, self.items, self.queue = {}, {}, []
        self.agents = {"node-1": Agent("node-1")}
        # By id: a user and a password.
        self.credentials = {}
        # By job id: every build that it ever had, deleted ones too.
        self.builds = defaultdict(list)
        # The method, path and status of the latest requests.
        self.requests = deque(maxlen=100_000)
        # How long an item that has left the queue has no build.
        self.gap_seconds = 0
        self.refuse_scheduling = False
        self.down = False
        self.faults_injected = 0
        self._queue_held = False
        self._leaving = []
        self._next_item = 1
        self._faults = []
        self._rate, self._random = 0, random.Random(0)
        self.script = ScriptedRunner(self, root / "scripted")
        self._runner = PipelineRunner(self, root, groovy) if groovy else self.script
        self._api = Api(self)
        if job:
            names = job.split("/")
            for folder in ("/".join(names[:depth]) for depth in range(1, len(names))):
                self.jobs[folder] = Job(folder, "<com.cloudbees.hudson.plugins.folder.Folder/>")
            self.jobs[job] = Job(job, config_xml(job, agents=DEFAULT_AGENTS, keep_days=14))
        self._server = LoopbackServer(self._respond)
        self.url = self._server.url + prefix

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._runner.close()
        self._server.stop()

    def executor(self, home, **options):
        defaults = {
            "url": self.url,
            "user": self.user,
            "token": self.token,
            "job": self.job,
            "timings": EAGER,
        }
        return JenkinsExecutor(home, **defaults | options)

    @property
    def variables(self):
        """The settings of a stagebot process that uses this Jenkins."""
        values = {"URL": self.url, "USER": self.user, "TOKEN": self.token, "JOB": self.job or "stagebot"}
        return {"STAGEBOT_EXECUTOR": "jenkins"} | {f"STAGEBOT_JENKINS_{k}": v for k, v in values.items()}

    # What tests ask.

    def build_of(self, job):
        (build,) = self.builds[job]
        return build

    @property
    def doubled(self):
        with self.lock:
            return [job for job, builds in self.builds.items() if len(builds) > 1]

    @property
    def running(self):
        with self.lock:
            self.advance()
            return [build for builds in self.builds.values() for build in builds if build.in_progress]

    # What happens to Jenkins.

    def add_agent(self, name, *labels, executors=8, **variables):
        self.agents[name] = Agent(name, set(labels), executors, variables)

    def hold_queue(self):
        self._queue_held = True

    def release_queue(self):
        self._queue_held = False
        self.advance()

    def cancel_item(self, item):
        with self.lock:
            self.queue.remove(item)
            item.state, item.since = "cancelled", self.clock()

    def abort(self, build, way="stop"):
        with self.lock:
            build.stops.append(way)
            if build.building:
                self._runner.abort(build, way)

    def delete(self, build):
        with self.lock:
            del build.job.builds[build.number]

    def restart(self, *, crash=False):
        """Forget the sessions and the items that have left. A crash loses the queue and fails the builds."""
        with self.lock:
            self._api.crumbs.clear()
            if crash:
                self.queue, self._leaving, self._next_item = [], [], 1
                for build in self.running:
                    build.finish("FAILURE")
                    self._runner.abort(build, "kill")
            self.items = {item.id: item for item in self.queue}

    def fail(self, method, pattern, *, status=502, times=1, after=False):
        """Fail requests whose path has `pattern` in it, before or after they take effect. None hangs up."""
        self._faults.append(_Fault(method, pattern, status, times, after))

    def fail_randomly(self, rate, *, seed=0):
        """Fail this share of all requests: half before they take effect, and half after."""
        self._rate, self._random = rate, random.Random(seed)

    def recover(self):
        self._faults, self._rate, self.down = [], 0, False

    # The controller itself.

    def enqueue(self, job, parameters):
        with self.lock:
            item = self.items[self._next_item] = Item(self._next_item, job, parameters, since=self.clock())
            self._next_item += 1
            self.queue.append(item)
            return item

    def advance(self):
        with self.lock:
            now = self.clock()
            if not self._queue_held:
                for item in self.queue:
                    item.state, item.since = "left", now
                self.queue, self._leaving = [], self._leaving + self.queue
            while self._leaving and now >= self._leaving[0].since + self.gap_seconds:
                item = self._leaving.pop(0)
                job = item.job
                item.state, item.build = "started", Build(job.next_number, job, item.parameters, started=now)
                job.builds[job.next_number] = item.build
                job.next_number += 1
                self.builds[item.build.job_id].append(item.build)
                self._runner.start(item.build)
            self._runner.advance()

    def _respond(self, request):
        with self.lock:
            fault = self._fault_for(request)
            if fault is None or fault.after:
                self.advance()
                inside = request.path.startswith(f"{self._prefix}/")
                response = (
                    self._api.answer(request, request.path[len(self._prefix) + 1 :]) if inside else page(404)
                )
                self.advance()
            if fault:
                self.faults_injected += 1
                response = fault.status and page(fault.status)
            self.requests.append((request.method, request.path, response and response.status))
            return response

    def _fault_for(self, request):
        if self.down:
            return _Fault("", "", 503, math.inf, after=False)
        for fault in self._faults:
            if fault.times and fault.method == request.method and re.search(fault.pattern, request.path):
                fault.times -= 1
                return fault
        if self._rate and self._random.random() < self._rate:
            status = self._random.choice([500, 502, 503, None])
            return _Fault("", "", status, 1, after=self._random.random() < 0.5)
        return None
