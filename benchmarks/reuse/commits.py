"""This repository's real commits, each as a pull request with one run, and then as a merge.

Every commit is planned with the lists that it had and with today's input rules. Each entry counts as one
minute, since most never ran on a GPU at those commits; for the same reason, failures are not known.
"""

from dataclasses import replace
from pathlib import Path

from benchmarks.reuse.replay import BASE, Commit, Replay, Tally
from pipelines.catalog.load import load_catalog, load_table
from pipelines.git import Git


def real_commits(root: Path) -> list[Commit]:
    git = Git(root)
    today = load_table(git.files("HEAD"))
    assert today is not None
    commits: list[Commit] = []
    for name in git.run("rev-list", "--first-parent", "--reverse", "HEAD").split():
        files = git.files(name)
        if table := load_table(files):
            catalog = load_catalog(files, replace(table, inputs=today.inputs))
            commits.append(Commit(name, files.tree, catalog, commits[-1].tree if commits else {}))
    return commits


def replay(commits: list[Commit], *, ours: bool) -> Tally:
    books = Replay(ours=ours, minutes=lambda *_: 1, broken=lambda *_: False, flakes=lambda *_: False)
    now = 0.0
    for commit in commits:
        _, minutes = books.run(commit.name, commit, now, label="")
        books.tally.minutes_to_green.append(minutes)
        now += minutes
        # A merge is a commit of its own.
        now += books.run(BASE, commit._replace(name=f"merge of {commit.name}"), now, label="")[1]
    return books.tally
