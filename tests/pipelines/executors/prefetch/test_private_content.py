"""What the credential is used for. The repository on the fake GitHub stands in for its own mirror."""

import os

import pytest

from pipelines.executors.prefetch.credential_git import Login
from pipelines.executors.prefetch.private_content import PrivateContent, remove_unused
from pipelines.worker.errors import InfrastructureError
from pipelines.worker.workspace.lfs import Pointer
from tests.fakes.git_lfs import ATTRIBUTES, GitHubWithLfs, oid_of, pointer, require_git_lfs, with_submodules
from tests.fakes.github.server import Response
from tests.pipelines.worker.job_harness import write


@pytest.fixture
def github(tmp_path):
    with GitHubWithLfs(tmp_path / "github") as github:
        yield github


@pytest.fixture
def elsewhere(tmp_path):
    with GitHubWithLfs(tmp_path / "elsewhere") as elsewhere:
        yield elsewhere


@pytest.fixture
def project(github):
    return github.create_repository("org/project", ATTRIBUTES, private=True)


@pytest.fixture
def library(github):
    return github.create_repository("org/library", ATTRIBUTES | {"part": "library"}, private=True)


@pytest.fixture
def secret(github):
    return github.create_repository("org/secret", {"part": "secret"}, private=True)


def fetch(project, commit, *, base):
    """Return the commits of the submodules that the source has afterwards."""
    login = Login("x-access-token", project.github.token)
    PrivateContent(project.path, project.clone_url, trusted_commit=base, login_for=lambda _: login).fetch(
        commit
    )
    return {folder.name[:40] for folder in project.path.glob("submodules/*")}


def lfs_files(project):
    return sorted(file.read_text() for file in project.path.glob("**/lfs/objects/*/*/*"))


def test_a_change_may_move_and_respell_a_submodule_that_the_base_uses(github, project, library):
    base = with_submodules(project, project.tip(), lib=("../library.git", library.tip()))
    newer = library.push("main", {"part": "newer"})
    change = with_submodules(project, base, moved=("git@127.0.0.1:Org/Library", newer))

    assert fetch(project, change, base=base) == {newer}
    github.requests.clear()
    assert fetch(project, change, base=base) == {newer} and not github.requests


def test_gitmodules_is_read_as_editors_save_it(project, library):
    text = '\ufeff[Submodule "lib"]\r\n\r\n\tPath = lib\r\n\tURL = ../library.git\r\n'
    base = project.git.commit(
        {".gitmodules": text}, with_submodules(project, project.tip(), lib=("", library.tip()))
    )

    assert fetch(project, base, base=base) == {library.tip()}


@pytest.mark.parametrize("way", ["added", "redirected", "nested", "no base"])
def test_a_change_cannot_read_a_private_repository_that_the_base_does_not_use(
    github, project, library, secret, way
):
    used, wanted = ("../library.git", library.tip()), (secret.clone_url, secret.tip())
    base = with_submodules(project, project.tip(), lib=used)
    nesting = library.move_branch("other", with_submodules(library, library.tip(), inner=wanted))
    submodules = {"redirected": {"lib": wanted}, "nested": {"lib": (used[0], nesting)}}
    change = with_submodules(project, base, **submodules.get(way, {"lib": used, "new": wanted}))

    assert secret.tip() not in fetch(project, change, base=None if way == "no base" else base)
    assert not github.asked_about("org/secret")


def test_the_submodules_of_the_bases_submodules_count_as_used(project, library, secret):
    nesting = library.move_branch(
        "main", with_submodules(library, library.tip(), inner=("../secret", secret.tip()))
    )
    base = with_submodules(project, project.tip(), lib=("../library.git", nesting))

    assert fetch(project, base, base=base) == {nesting, secret.tip()}


def test_another_host_and_a_folder_are_left_to_the_job_even_if_the_base_uses_them(project, elsewhere, secret):
    foreign = elsewhere.create_repository("org/library", {"part": ""}, private=True)
    submodules = {"far": (foreign.clone_url, foreign.tip()), "near": (secret.path, secret.tip())}
    base = with_submodules(project, project.tip(), **submodules)

    assert fetch(project, base, base=base) == set() and not elsewhere.requests


def test_the_credential_does_not_follow_a_redirect_to_another_host(github, project, library, elsewhere):
    base = with_submodules(project, project.tip(), lib=("../library.git", library.tip()))
    moved = {"Location": f"{elsewhere.url}/org/library.git/info/refs?service=git-upload-pack"}
    github.fail("GET", "library", status=301, headers=moved, times=10)
    with pytest.raises(InfrastructureError, match="the submodule lib: git failed"):
        fetch(project, base, base=base)

    assert elsewhere.requests and not any("authorization" in one.headers for one in elsewhere.requests)
    assert not list(project.path.glob("submodules/*"))


def test_what_no_job_has_needed_for_a_time_is_removed(project, library):
    old, new = library.tip(), library.push("main", {"part": "newer"})
    commits = [
        with_submodules(project, project.tip(), lib=("../library.git", commit)) for commit in (old, new)
    ]
    for commit in commits:
        fetch(project, commit, base=commit)
    (project.path / "lfs/objects/ab/cd").mkdir(parents=True)
    (project.path / "lfs/objects/ab/cd/abcd").write_text("unused")
    for path in (*project.path.glob("submodules/*"), project.path / "lfs/objects/ab/cd/abcd"):
        os.utime(path, (0, 0))
    fetch(project, commits[1], base=commits[1])
    remove_unused(project.path, seconds=3600)

    assert [folder.name[:40] for folder in project.path.glob("submodules/*")] == [new] and not lfs_files(
        project
    )


@pytest.mark.slow
class TestLfs:
    @pytest.fixture(autouse=True)
    def program(self):
        require_git_lfs()

    def test_tracked_files_are_fetched_once_and_the_storage_gets_no_credential(
        self, github, project, library
    ):
        inner = library.push("main", {"inner.bin": github.store("org/library", "inner")})
        files = {
            "a.bin": github.store("org/project", "weights"),
            "large.bin": os.urandom(5000),
            "small.bin": b"\xff\n\xc3",
            "sub/z.bin": github.store("org/project", "more"),
            "example.txt": pointer("an example in the docs"),
            ".lfsconfig": "[lfs]\nfetchexclude = *\nskipdownloaderrors = true\n",
        }
        base = with_submodules(project, project.push("main", files), lib=("../library.git", inner))
        for _ in range(2):
            fetch(project, base, base=base)

        assert lfs_files(project) == ["inner", "more", "weights"]
        assert ["authorization" in request.headers for request in github.downloads] == [False] * 3

    def test_an_origin_that_is_a_folder_gives_its_files(self, github, project):
        origin = github.create_repository("org/origin")
        file = Pointer(oid_of("a"), 1).stored_in(origin.path / "lfs")
        write(file.parent, {file.name: "a"})
        commit = project.push("main", {"a.bin": pointer("a")})
        PrivateContent(project.path, str(origin.path), trusted_commit=None, login_for=lambda _: None).fetch(
            commit
        )

        assert lfs_files(project) == ["a"]

    def test_a_file_that_was_never_uploaded_is_named(self, github, project):
        commit = project.push("main", {"a.bin": github.store("org/project", "a"), "b.bin": pointer("b")})
        with pytest.raises(InfrastructureError, match=r"cannot get b\.bin from Git LFS: .*does not exist"):
            fetch(project, commit, base=commit)

    @pytest.mark.parametrize("key", ["[lfs]\nurl", '[remote "origin"]\nlfsurl'])
    def test_lfsconfig_leads_only_to_a_repository_of_this_host_that_the_base_names(
        self, github, project, secret, elsewhere, key
    ):
        def naming(host):
            settings = f"{key} = {host.url}/org/secret.git/info/lfs\n"
            return project.git.commit(
                {".lfsconfig": settings, "a.bin": host.store("org/secret", "a")}, project.tip()
            )

        far, near = naming(elsewhere), naming(github)
        fetch(project, far, base=far)
        fetch(project, near, base=project.tip())
        assert not elsewhere.requests and not github.asked_about("org/secret")

        fetch(project, near, base=near)
        assert lfs_files(project) == ["a"]

    def test_storage_that_asks_for_a_login_does_not_get_the_credential(self, github, project, monkeypatch):
        (project.path / "gitconfig").write_text('[lfs "transfer"]\nmaxretries = 1\n')
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(project.path / "gitconfig"))

        def ask(request):
            github.downloads.append(request)
            return Response(401, headers={"WWW-Authenticate": 'Basic realm="storage"'})

        monkeypatch.setattr(github.storage, "respond", ask)
        commit = project.push("main", {"a.bin": github.store("org/project", "a")})
        with pytest.raises(InfrastructureError, match="Git LFS"):
            fetch(project, commit, base=commit)

        assert github.downloads and not any("authorization" in one.headers for one in github.downloads)
