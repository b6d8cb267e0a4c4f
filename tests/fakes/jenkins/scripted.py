"""Builds that run nothing, and archive what the Jenkinsfile would."""

import shutil

from pipelines.executors.jenkins.agent.archive import ARCHIVE_FILE, pack
from pipelines.worker.protocol.codec import read_report
from tests.fakes.executor import FakeExecutor
from tests.fakes.jenkins.model import matches


class ScriptedRunner:
    """A build ends `build_seconds` after its start, unless it is held. That can be a function of its spec."""

    def __init__(self, jenkins, folder):
        self._jenkins = jenkins
        self._reports = FakeExecutor(folder)
        # As in FakeExecutor.
        self.outcomes, self.seconds = self._reports.outcomes, self._reports.seconds
        self.base_outcomes = self._reports.base_outcomes
        self.build_seconds = 0
        # The ways to stop a build that have no effect.
        self.deaf_to = set()
        self._held = []
        self._ends = {}

    def hold(self, prefix=""):
        """Keep the builds of the shards whose names begin like this running."""
        self._held.append(prefix)

    def release(self):
        self._held.clear()
        self._jenkins.advance()

    def end(self, build, entries=None, *, result="SUCCESS", **fields):
        """End a build with a report of the test's making."""
        with self._jenkins.lock:
            spec = build.spec
            self._reports.report(spec, spec.entries if entries is None else entries, **fields)
            folder = self._reports.output(spec.id)
            (folder / "job.log").write_text(f"[stagebot] {spec.stage} at {spec.commit}\n")
            if names := read_report(folder).artifacts:
                pack(folder / "artifacts", names, folder / ARCHIVE_FILE)
            build.artifacts = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
            shutil.rmtree(folder)
            build.finish(result)

    def start(self, build):
        agents, label = self._jenkins.agents, build.parameters["STAGEBOT_LABEL"]
        if agent := next((agent for agent in agents.values() if matches(label, agent, agents)), None):
            build.description = f"Agent: {agent.name}\n"
            seconds = self.build_seconds(build.spec) if callable(self.build_seconds) else self.build_seconds
            self._ends[build] = build.started + seconds

    def advance(self):
        now, held = self._jenkins.clock(), tuple(self._held)
        for build, end in list(self._ends.items()):
            if not build.building:
                del self._ends[build]
            elif now >= end and not build.parameters["STAGEBOT_STAGE"].startswith(held):
                copied = [build.job.builds.get(int(n)) for n in build.parameters["STAGEBOT_NEEDS"].split()]
                have = {need.job_id for need in copied if need and "report.json" in need.artifacts}
                if gone := set(build.spec.needs) - have - set(build.request.offered_needs):
                    self._fail(build, f"the artifacts of job {min(gone)} are gone", "FAILURE")
                else:
                    self.end(build)

    def abort(self, build, way):
        if way in self.deaf_to:
            return
        if way == "stop" and build in self._ends:
            self._fail(build, "the job was stopped", "ABORTED")
        build.finish("ABORTED")

    def close(self):
        pass

    def _fail(self, build, error, result):
        fields = {"complete": False, "error": error, "infrastructure": result == "FAILURE", "artifacts": ()}
        self.end(build, (), result=result, **fields)
