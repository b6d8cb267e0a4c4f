from tests.pipelines.worker.job_harness import commit, git, write

SHOW = 'cat a.txt > "$NOTES/seen"; echo >> "$NOTES/seen"'


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_dangling_commit_is_checked_out_and_the_source_is_untouched(harness):
    harness.commit({"a.txt": "wanted"})
    dangling = git(harness.repository, "commit-tree", "HEAD^{tree}", "-m", "Snapshot")
    harness.commit({"a.txt": "later"})
    write(harness.repository, {"a.txt": "uncommitted"})
    before = snapshot(harness.repository)
    job = harness.run(run=SHOW + "; git tag mine; git add .", commit=dangling)

    assert (harness.note("seen"), job.report.commit) == (["wanted"], dangling)
    assert snapshot(harness.repository) == before


def test_a_commit_under_a_private_ref_is_fetched_from_the_url_where_the_folder_is_absent(harness, tmp_path):
    harness.commit({"a.txt": "private"})
    mirror = tmp_path / "mirror.git"
    git(tmp_path, "init", "--quiet", "--bare", mirror)
    git(harness.repository, "push", "--quiet", mirror, "HEAD:refs/kept/one")
    harness.run(run=SHOW, local_repository=str(tmp_path / "absent"), clone_url=mirror.as_uri())

    assert harness.note("seen") == ["private"]


def test_a_shallow_source_gives_its_dangling_commit(harness, tmp_path):
    harness.commit({"a.txt": "shallow"})
    git(tmp_path, "clone", "--quiet", "--depth=1", harness.repository.as_uri(), "shallow")
    dangling = git(tmp_path / "shallow", "commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Snapshot")
    harness.run(run=SHOW, local_repository=str(tmp_path / "shallow"), clone_url="", commit=dangling)

    assert harness.note("seen") == ["shallow"]


def test_submodules_come_from_the_sources_copy_or_else_their_url(harness, tmp_path):
    commit(tmp_path / "inner", {"a.txt": "inner"})
    commit(tmp_path / "library", {"a.txt": "pushed"})
    git(tmp_path / "library", "submodule", "--quiet", "add", "../inner", "nested")
    commit(tmp_path / "library", {})
    git(harness.repository, "submodule", "--quiet", "add", "../library", "third party/lib")
    commit(harness.repository / "third party/lib", {"a.txt": "unpushed"})
    harness.commit({})
    harness.run(run='cd "third party/lib"; echo $(cat a.txt) $(cat nested/a.txt) > "$NOTES/seen"')

    assert harness.note("seen") == ["unpushed", "inner"]


def test_the_machines_git_settings_neither_run_hooks_nor_change_files(harness, tmp_path, monkeypatch):
    harness.commit({"a.txt": "one\n"})
    settings = f"[core]\nhooksPath = {tmp_path}/hooks\nautocrlf = true\n"
    write(tmp_path, {"gitconfig": settings, "hooks/post-checkout": '#!/bin/sh\ntouch "$NOTES/hooked"'})
    (tmp_path / "hooks/post-checkout").chmod(0o755)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    harness.run(run='cp a.txt "$NOTES"')

    assert {path.name: path.read_bytes() for path in harness.notes.iterdir()} == {"a.txt": b"one\n"}


def test_a_commit_that_cannot_be_had_is_the_machines_error(harness):
    report = harness.run(run="true", commit="1" * 40).report

    assert report.error.startswith("cannot get commit 111111111111: git failed")
    assert (report.infrastructure, report.complete, report.entries) == (True, False, ())


def test_only_a_full_commit_id_is_accepted(harness):
    assert harness.run(run="true", commit="main").report.error == "'main' is not a full commit id"
