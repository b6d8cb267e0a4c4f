"""Builds that run the job's own script in Groovy. The steps are here, and `sh` really executes."""

import fnmatch
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import traceback
import uuid
from pathlib import Path
from xml.etree import ElementTree

from pipelines.worker.workspace.processes import descendants, marked, send_signal
from tests.fakes.github.server import LoopbackServer, Response
from tests.fakes.jenkins.model import matches

_TICK_SECONDS = 0.02


class GroovyHost:
    """One Java process for many builds, since each start costs seconds."""

    def __init__(self):
        options = {"JAVA_OPTS": "-Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"}
        # Debian's launcher looks only for `default-java`, and this Groovy is too old for the newest Java.
        if homes := sorted(Path("/usr/lib/jvm").glob("java-17-openjdk-*")):
            options["JAVA_HOME"] = str(homes[0])
        command = ["groovy", Path(__file__).with_name("host.groovy")]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | options)

    def run(self, request):
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        self._process.stdin.flush()

    def close(self):
        self._process.stdin.close()
        self._process.wait()


class PipelineRunner:
    def __init__(self, jenkins, root, host):
        self._jenkins, self._root, self._host = jenkins, root, host
        self._runs = {}
        self._server = LoopbackServer(self._respond)

    def start(self, build):
        run = self._runs[str(id(build))] = _Run(self._jenkins, self._root, build)
        url = f"{self._server.url}/{id(build)}"
        self._host.run({"url": url, "script": build.job.script, "params": build.parameters, "env": run.env})

    def advance(self):
        pass

    def abort(self, build, way):
        self._runs[str(id(build))].abort(way)

    def close(self):
        for run in self._runs.values():
            run.abort("stop")
        for run in self._runs.values():
            assert run.ended.wait(60), run.build.console.decode()
        self._server.stop()

    def _respond(self, request):
        run, call = self._runs[request.path[1:]], request.json
        try:
            return Response(200, {"value": getattr(run, call["step"])(call["scope"], **call["arguments"])})
        except InterruptedError:
            return Response(200, {"interrupted": True})
        except _StepError as error:
            return Response(200, {"error": str(error)})
        except Exception:
            return Response(200, {"error": traceback.format_exc()})


class _StepError(Exception):
    pass


class _Run:
    """The methods that take a scope are steps. They and their arguments have Jenkins's names."""

    def __init__(self, jenkins, root, build):
        self._jenkins, self._root, self.build = jenkins, root, build
        self.env = {"BUILD_NUMBER": str(build.number), "JOB_NAME": build.job.name}
        self.ended = threading.Event()
        # By branch: whether an interruption is waiting for it.
        self._pending = {"main": False}
        self._deadline = None
        self._killed = False

    def abort(self, way):
        self.interrupt(None)
        if way == "kill":
            self._killed = True
            self.build.finish("ABORTED")

    def _interrupted(self, scope):
        if self._deadline and self._jenkins.clock() > self._deadline:
            self._deadline = None
            self.interrupt(None)
        pending, self._pending[scope["branch"]] = self._pending[scope["branch"]], False
        return pending or self._killed

    def _check(self, scope):
        with self._jenkins.lock:
            if self._interrupted(scope):
                raise InterruptedError

    def interrupt(self, _scope):
        with self._jenkins.lock:
            self._pending = dict.fromkeys(self._pending, True)

    def branch(self, scope, names):
        with self._jenkins.lock:
            self._check(scope)
            self._pending = dict.fromkeys(names, False)

    def timeout(self, _scope, time, unit):
        self._deadline = self._jenkins.clock() + time * {"SECONDS": 1, "MINUTES": 60}[unit]

    def pause(self, scope, quiet=False):
        time.sleep(5 * _TICK_SECONDS)
        self._check(scope)

    def get(self, _scope, name):
        return getattr(self.build, name)

    def set(self, _scope, name, value):
        setattr(self.build, name, value)

    def worsen(self, _scope, result):
        self.build.worsen(result)

    def end(self, _scope, result, message):
        with self._jenkins.lock:
            self.build.console += f"{message}\n".encode()
            self.build.finish(result)
        self.ended.set()

    def node(self, scope, label):
        while True:
            self._check(scope)
            with self._jenkins.lock:
                for agent in self._jenkins.agents.values():
                    free = set(range(agent.executors)) - agent.busy
                    if free and matches(label, agent, self._jenkins.agents):
                        agent.busy.add(slot := min(free))
                        folder = self._root / agent.name / f"work space{f'@{slot + 1}' if slot else ''}"
                        env = agent.variables | {"NODE_NAME": agent.name, "WORKSPACE": str(folder)}
                        return {"cwd": str(folder), "env": env, "slot": slot}
            time.sleep(_TICK_SECONDS)

    def release(self, _scope, agent, slot):
        self._jenkins.agents[agent].busy.remove(slot)

    def bind(self, _scope, credentialsId, usernameVariable, passwordVariable):
        if credentialsId not in self._jenkins.credentials:
            raise _StepError(f"Could not find credentials entry with ID '{credentialsId}'")
        return dict(
            zip((usernameVariable, passwordVariable), self._jenkins.credentials[credentialsId], strict=True)
        )

    def sh(self, scope, script, returnStatus=False):
        self._check(scope)
        self.build.scripts.append(script)
        Path(scope["cwd"]).mkdir(parents=True, exist_ok=True)
        cookie = uuid.uuid4().hex
        # The agent is this machine, with this interpreter as its `python3`.
        path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        env = os.environ | path | {"STAGEBOT_GPU_LOCKS": str(self._root / "gpus")} | self.env
        env |= self.build.parameters | scope["env"] | {"JENKINS_SERVER_COOKIE": f"durable-{cookie}"}
        log, interrupted = self._root / f"sh-{cookie}", False
        with log.open("wb") as output, log.open("rb") as printed:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(["sh", "-xe", "-c", script], cwd=scope["cwd"], env=env, **streams)
            while process.returncode is None and not self._killed:
                time.sleep(_TICK_SECONDS)
                process.poll()
                with self._jenkins.lock:
                    self.build.console += printed.read()
                    if self._interrupted(scope) and not self._killed:
                        interrupted = True
                        _terminate(f"durable-{cookie}")
        log.unlink()
        if interrupted or self._killed:
            # A step that is killed is only abandoned.
            threading.Thread(target=process.wait, daemon=True).start()
            raise InterruptedError
        if not Path(scope["cwd"]).is_dir():
            raise _StepError("missing workspace")
        if process.returncode and not returnStatus:
            raise _StepError(f"script returned exit code {process.returncode}")
        return process.returncode

    def checkout(self, scope, url):
        """As the Git plugin does, leave a detached head and no local branch."""
        script = 'git init -q && git remote add origin "$URL" && git fetch -q && git checkout -q origin/main'
        self.sh(scope | {"env": {"URL": url}}, script)

    def writeFile(self, scope, file, text):
        self._check(scope)
        Path(scope["cwd"]).mkdir(parents=True, exist_ok=True)
        Path(scope["cwd"], file).write_text(text)

    def deleteDir(self, scope):
        self._check(scope)
        shutil.rmtree(scope["cwd"], ignore_errors=True)

    def archiveArtifacts(self, scope, artifacts, allowEmptyArchive=False, followSymlinks=True):
        self._check(scope)
        found = [
            path for path in Path(scope["cwd"]).glob(artifacts) if followSymlinks or not path.is_symlink()
        ]
        if not found and not allowEmptyArchive:
            raise _StepError(f"No artifacts found that match the file pattern {artifacts}")
        self.build.artifacts = self.build.artifacts | {path.name: path.read_bytes() for path in found}

    def junit(self, scope, testResults, allowEmptyResults=False):
        self._check(scope)
        files = Path(scope["cwd"]).glob(testResults)
        cases = [case for file in files for case in ElementTree.parse(file).iter("testcase")]
        if not cases and not allowEmptyResults:
            raise _StepError("No test report files were found")
        self.build.junit = [case.get("name") for case in cases]
        if any(case.find("failure") is not None for case in cases):
            self.build.worsen("UNSTABLE")

    def copyArtifacts(self, scope, projectName, selector, filter, target, optional=False):
        self._check(scope)
        job = self._jenkins.jobs[projectName.lstrip("/")]
        if self.build.job.name.rpartition("/")[2] not in job.copiers:
            raise _StepError(f"Unable to find project for artifact copy: {projectName}")
        source = job.builds.get(int(selector))
        if source is None and not optional:
            raise _StepError("Unable to find a build for artifact copy")
        for name, content in source.artifacts.items() if source else ():
            if any(fnmatch.fnmatch(name, pattern) for pattern in filter.split(",")):
                Path(scope["cwd"], target).mkdir(parents=True, exist_ok=True)
                Path(scope["cwd"], target, name).write_bytes(content)


def _terminate(cookie):
    """As Jenkins does, signal every process that has the step's cookie, and all below them."""
    found = {pid for pid in marked("JENKINS_SERVER_COOKIE") if _has(pid, cookie)}
    for pid in found.union(*map(descendants, found)):
        send_signal(pid, signal.SIGTERM)


def _has(pid, cookie):
    try:
        return cookie.encode() in Path(f"/proc/{pid}/environ").read_bytes()
    except OSError:
        return False
