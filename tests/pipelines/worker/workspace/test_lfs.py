import os
import shutil

import pytest

from pipelines.worker.errors import JobError
from pipelines.worker.workspace.lfs import Pointer, parse_pointer
from tests.fakes.git_lfs import ATTRIBUTES, GitHubWithLfs, oid_of, pointer, require_git_lfs
from tests.pipelines.worker.job_harness import git, write


@pytest.fixture(autouse=True)
def no_lfs_filter(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


@pytest.fixture
def without_git_lfs(tmp_path, monkeypatch):
    (tmp_path / "programs").mkdir()
    for name in ("git", "bash", "sh", "cat", "cp", "basename", "sed", "uname"):
        (tmp_path / "programs" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "programs"))


def stored(harness, content, *, actual=None):
    file = Pointer(oid_of(content), len(content)).stored_in(harness.repository / ".git/lfs")
    write(file.parent, {file.name: actual or content})
    return pointer(content)


@pytest.mark.parametrize("text", [pointer("a"), pointer("a").replace("\n", "\r\n"), f"\n{pointer('a')}\n"])
def test_a_pointer_is_read_as_editors_save_it(text):
    assert parse_pointer(text.encode(), "a.bin") == Pointer(oid_of("a"), 1)


@pytest.mark.parametrize(
    "text", ["", "weights", f"See:\n{pointer('a')}", pointer("a").replace(oid_of("a"), "../a")]
)
def test_other_content_is_no_pointer(text):
    assert parse_pointer(text.encode(), "a.bin") is None


def test_a_pointer_that_needs_an_extension_is_refused():
    text = pointer("a").replace("oid ", f"ext-0-zip sha256:{oid_of('b')}\noid ")
    with pytest.raises(JobError, match=r"a\.bin is stored with a Git LFS extension"):
        parse_pointer(text.encode(), "a.bin")


def test_only_tracked_pointers_get_their_content_and_no_git_lfs_is_needed(harness, without_git_lfs):
    files = {
        "a [1] é.bin": stored(harness, "weights"),
        "again.bin": pointer("weights"),
        "empty.bin": "",
        "plain.bin": "committed without the filter",
        "example.txt": pointer("an example in the docs"),
        "off/.gitattributes": "*.bin -filter\n",
        "off/example.bin": pointer("weights"),
        ".lfsconfig": "[lfs]\nfetchexclude = *\n",
    }
    (harness.repository / "link.bin").symlink_to("example.txt")
    harness.commit(ATTRIBUTES | files)
    harness.run(run='cp -r . "$NOTES/seen"; echo changed > again.bin')

    expected = files | {"a [1] é.bin": "weights", "again.bin": "weights", "link.bin": files["example.txt"]}
    assert {name: (harness.notes / "seen" / name).read_text() for name in expected} == expected
    assert harness.run(run='[ "$(cat again.bin)" = weights ]').entries["CPU-Build"].outcome == "passed"


@pytest.mark.parametrize("damaged", [False, True])
def test_content_that_is_missing_or_damaged_is_an_error_that_names_lfs(harness, without_git_lfs, damaged):
    text = stored(harness, "weights", actual="wrights") if damaged else pointer("weights")
    harness.commit(ATTRIBUTES | {"a.bin": text, "b.bin": pointer("more")})
    report = harness.run(run="true").report

    assert report.error == "cannot get a.bin and 1 more from Git LFS: git-lfs is not installed"
    assert not report.entries


def test_a_retrys_clean_checkout_has_the_content_again(harness):
    test = """
        import os, pathlib
        def test_a():
            with open(os.environ["NOTES"] + "/seen", "a") as seen:
                print(pathlib.Path("a.bin").read_text(), file=seen)
            pathlib.Path("a.bin").write_text("spoilt")
            assert False
    """
    harness.commit(ATTRIBUTES | {"a.bin": stored(harness, "weights"), "tests/test_a.py": test})
    job = harness.run("test_a.py", retry_seconds=600)

    assert "Setting up a clean checkout" in job.log
    assert len(seen := harness.note("seen")) > 1 and set(seen) == {"weights"}


@pytest.mark.slow
def test_a_terminals_job_downloads_what_the_working_tree_lacks_and_git_sees_no_change(
    harness, tmp_path, monkeypatch
):
    require_git_lfs()
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    with GitHubWithLfs(tmp_path / "github") as github:
        github.needs_login = False
        harness.commit(
            ATTRIBUTES | {"here.bin": stored(harness, "here"), "away.bin": github.store("org/a", "away")}
        )
        git(harness.repository, "remote", "add", "upstream", f"{github.url}/org/a.git")
        before = sorted(harness.repository.rglob("*"))
        harness.run(run='echo $(cat here.bin) $(cat away.bin) $(git status --porcelain) > "$NOTES/seen"')

    assert harness.note("seen") == ["here", "away"]
    assert len(github.downloads) == 1 and sorted(harness.repository.rglob("*")) == before
