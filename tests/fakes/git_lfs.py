"""A GitHub that also speaks Git LFS's batch API. Like the real one, it serves content from another host."""

import hashlib
import os
import re
import shutil

import pytest

from tests.fakes.github import FakeGitHub, auth
from tests.fakes.github.server import LoopbackServer, Refusal, Response

ATTRIBUTES = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}

_BATCH = re.compile(r"/(.+)\.git/info/lfs/objects/batch")
_TYPE = {"Content-Type": "application/vnd.git-lfs+json"}


def require_git_lfs():
    if not shutil.which("git-lfs"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("git-lfs is not installed")


def oid_of(content):
    return hashlib.sha256(content.encode()).hexdigest()


def pointer(content):
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid_of(content)}\nsize {len(content)}\n"


def with_submodules(repo, parent, **submodules):
    """Commit submodules, each given by its path as a URL and a commit, and return the commit."""
    text = "".join(
        f'[submodule "{path}"]\npath = {path}\nurl = {url}\n' for path, (url, _) in submodules.items()
    )
    links = [f"M 160000 {commit} {path}\n".encode() for path, (_, commit) in submodules.items()]
    return repo.git._import([repo.git.commit({".gitmodules": text}, parent)], links)


class GitHubWithLfs(FakeGitHub):
    def __enter__(self):
        # By repository and object id.
        self.objects = {}
        self.needs_login = True
        self.downloads = []
        self.storage = LoopbackServer(self._download)
        return super().__enter__()

    def __exit__(self, *exception):
        self.storage.stop()
        super().__exit__(*exception)

    def store(self, repository, content):
        """Upload content, and return its pointer."""
        self.objects[repository, oid_of(content)] = content.encode()
        return pointer(content)

    def asked_about(self, repository):
        return [request for request in self.requests if request.path.startswith(f"/{repository}.git/")]

    def _respond(self, request):
        if not (match := _BATCH.fullmatch(request.path)):
            return super()._respond(request)
        request.operation = "git"
        self.requests.append(request)
        try:
            if self.needs_login and not auth.caller(self, request).sees(self.find_repository(match[1])):
                return Response(404, {"message": "Not Found"}, _TYPE)
        except Refusal as refusal:
            return refusal.response
        return Response(
            200, {"objects": [self._answer(match[1], one) for one in request.json["objects"]]}, _TYPE
        )

    def _answer(self, repository, wanted):
        if (repository, wanted["oid"]) not in self.objects:
            return wanted | {"error": {"code": 404, "message": "Object does not exist on the server"}}
        return wanted | {
            "actions": {"download": {"href": f"{self.storage.url}/{repository}/{wanted['oid']}"}}
        }

    def _download(self, request):
        self.downloads.append(request)
        repository, _, oid = request.path[1:].rpartition("/")
        return Response(200, self.objects[repository, oid], {"Content-Type": "application/octet-stream"})
