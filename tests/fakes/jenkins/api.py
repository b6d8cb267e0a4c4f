"""Jenkins's HTTP interface."""

import base64
import functools
import re
import secrets
from urllib.parse import parse_qsl, quote, unquote

from tests.fakes.github.server import Response
from tests.fakes.jenkins.model import Job, matches
from tests.fakes.jenkins.trees import prune

_ITEM_PATH = re.compile(r"((?:job/[^/]+/)*)(.*)")
_LEFT_ITEM_SECONDS = 300


def page(status, text="Oops!", **headers):
    return Response(
        status, f"<html><body>{text}</body></html>".encode(), {"Content-Type": "text/html"} | headers
    )


class Api:
    def __init__(self, jenkins):
        self._jenkins = jenkins
        # By session cookie.
        self.crumbs = {}

    def answer(self, request, path):
        jenkins = self._jenkins
        login = base64.b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).decode()
        if login not in (f"{jenkins.user}:{jenkins.token}", f"{jenkins.user}:{jenkins.password}"):
            return page(401)
        if request.method == "POST" and not login.endswith(jenkins.token):
            crumb = self.crumbs.get(request.headers.get("cookie"))
            if crumb is None or crumb != request.headers.get("jenkins-crumb"):
                return page(403, "No valid crumb was included in the request")
        folders, rest = _ITEM_PATH.fullmatch(path).groups()
        name = "/".join(map(unquote, folders.split("/")[1::2]))
        if name and name not in jenkins.jobs:
            return page(404)
        if (request.method, rest) == ("POST", "createItem"):
            return self._create(request, name)
        return self._of_job(request, jenkins.jobs[name], rest) if name else self._of_root(request, rest)

    def _of_root(self, request, rest):
        jenkins = self._jenkins
        match request.method, rest.split("/"):
            case "GET", ["crumbIssuer", "api", "python"]:
                session = f"JSESSIONID={secrets.token_hex(8)}"
                crumb = self.crumbs[session] = secrets.token_hex(8)
                body = repr({"crumb": crumb, "crumbRequestField": "Jenkins-Crumb"}).encode()
                return Response(200, body, {"Set-Cookie": f"{session}; Path=/"})
            case "GET", ["queue", "api", "json"]:
                return _json(request, {"items": [self._item(item) for item in reversed(jenkins.queue)]})
            case "GET", ["queue", "item", number, "api", "json"] if item := self._remembered(number):
                return _json(request, self._item(item))
            case "POST", ["queue", "cancelItem"] if item := self._remembered(request.query["id"]):
                if item.state != "queued":
                    return page(500)
                jenkins.cancel_item(item)
                return Response(204)
            case "GET", ["label", label, "api", "json"]:
                agents = [a for a in jenkins.agents.values() if matches(unquote(label), a, jenkins.agents)]
                return _json(request, {"nodes": [{"nodeName": a.name} for a in agents], "clouds": []})
        return page(404)

    def _of_job(self, request, job, rest):
        match request.method, rest.split("/"):
            case "GET", ["api", "json"]:
                return _json(request, self._job(job))
            case "POST", ["config.xml"]:
                job.xml = request.body.decode()
                return Response(200)
            case "POST", ["buildWithParameters"]:
                return self._trigger(request, job)
            case _, [number, *words] if number.isdigit() and int(number) in job.builds:
                return self._of_build(request, job.builds[int(number)], words)
        return page(404)

    def _of_build(self, request, build, words):
        match request.method, words:
            case "GET", ["api", "json"]:
                return _json(request, _build(build))
            case "GET", ["artifact", name] if name in build.artifacts:
                return Response(200, build.artifacts[name], {"Content-Type": "application/octet-stream"})
            case "GET", ["logText", "progressiveText"]:
                start, console = int(request.query.get("start", 0)), build.console
                headers = {"Content-Type": "text/plain", "X-Text-Size": len(console)}
                more = {"X-More-Data": "true"} if build.building else {}
                return Response(200, console[start if start <= len(console) else 0 :], headers | more)
            case "POST", [("stop" | "term" | "kill") as way]:
                self._jenkins.abort(build, way)
                return page(302, Location=self._link(f"{build.job.path}{build.number}/"))
        return page(404)

    def _create(self, request, parent):
        name = f"{parent}/{request.query['name']}".lstrip("/")
        if name in self._jenkins.jobs or "xml" not in request.headers.get("content-type", ""):
            return page(400)
        if parent and not self._jenkins.jobs[parent].is_folder:
            return page(404)
        self._jenkins.jobs[name] = Job(name, request.body.decode())
        return Response(200)

    def _trigger(self, request, job):
        if job.disabled:
            return page(409)
        if not job.defaults:
            return page(400)
        if self._jenkins.refuse_scheduling:
            return page(302, Location=self._link(job.path))
        given = request.query | dict(parse_qsl(request.body.decode(), keep_blank_values=True))
        # What is not declared vanishes.
        parameters = {name: given.get(name, default) for name, default in job.defaults.items()}
        for item in self._jenkins.queue:
            if (item.job, item.parameters) == (job, parameters):
                return page(303, Location=self._link(f"queue/item/{item.id}/"))
        item = self._jenkins.enqueue(job, parameters)
        return Response(201, b"", {"Location": self._link(f"queue/item/{item.id}/")})

    def _remembered(self, number):
        item = self._jenkins.items.get(int(number))
        if item and (item.state == "queued" or self._jenkins.clock() < item.since + _LEFT_ITEM_SECONDS):
            return item
        return None

    def _link(self, path):
        # As behind a proxy, links name another address than the one that was asked.
        return f"http://127.0.0.1:1/{quote(path)}"

    def _item(self, item):
        row = {
            "id": item.id,
            "task": {"url": self._link(item.job.path)},
            "actions": _actions(item.parameters),
        }
        if item.state != "queued":
            row |= {"cancelled": item.state == "cancelled"}
        return row | ({"executable": {"number": item.build.number}} if item.build else {})

    def _job(self, job):
        if job.is_folder:
            return {"url": self._link(job.path)}
        declared = [
            {"name": name, "defaultParameterValue": {"value": value}} for name, value in job.defaults.items()
        ]
        builds = [functools.partial(_build, build) for build in reversed(job.builds.values())]
        return {
            "url": self._link(job.path),
            "nextBuildNumber": job.next_number,
            "firstBuild": builds[-1] if builds else None,
            "buildable": not job.disabled,
            "property": [{}, {"parameterDefinitions": declared}],
            "builds": builds[:100],
            "allBuilds": builds,
        }


def _build(build):
    return {
        "number": build.number,
        "building": build.building,
        "inProgress": build.in_progress,
        "result": build.result,
        "description": build.description,
        "actions": _actions(build.parameters),
        "artifacts": [{"relativePath": name} for name in build.artifacts],
    }


def _actions(parameters):
    return [{}, {"parameters": [{"name": name, "value": value} for name, value in parameters.items()]}, None]


def _json(request, value):
    return Response(200, prune(value, request.query["tree"]))
