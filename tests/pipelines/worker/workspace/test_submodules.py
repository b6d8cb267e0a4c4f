import pytest

from pipelines.worker.workspace.submodules import on_same_host

ORIGIN = "https://git.example.org/org/project.git"


@pytest.mark.parametrize(
    "url",
    [
        "../lib.git",
        "../../org/lib",
        "https://git.example.org/org/lib",
        "https://someone@GIT.example.org/org/lib.git/",
        "http://git.example.org/org/lib.git",
        "git@git.example.org:org/lib.git",
        "ssh://git@git.example.org:22/org/lib.git",
    ],
)
def test_every_spelling_of_a_repository_on_the_own_host_gives_one_url(url):
    assert on_same_host(url, ORIGIN) == "https://git.example.org/org/lib.git"


@pytest.mark.parametrize(
    "url",
    [
        "",
        "https://example.org/org/lib.git",
        "https://git.example.org.example.net/org/lib.git",
        "https://git.example.org@example.net/org/lib.git",
        "https://git.example.org:8443/org/lib.git",
        "../../../example.net/org/lib.git",
        "git@example.net:git.example.org/lib.git",
        "https://git.example.org/org/lib/../secret.git",
        "https://git.example.org/org/lib/%2e%2e/secret.git",
        "https://git.example.org/org/lib.git?x",
        "/srv/mirrors/org/secret.git",
        "file:///srv/mirrors/org/secret.git",
        "ext::sh -c true",
    ],
)
def test_any_other_url_is_not_on_the_own_host(url):
    assert on_same_host(url, ORIGIN) is None


@pytest.mark.parametrize("origin", ["/srv/org/project.git", "file:///srv/org/project.git"])
def test_the_host_of_a_repository_that_is_a_folder_is_this_machine(origin):
    assert (
        on_same_host("../lib.git", origin)
        == on_same_host("file:///srv/org/lib.git", origin)
        == "/srv/org/lib.git"
    )
    assert on_same_host(ORIGIN, origin) is None
