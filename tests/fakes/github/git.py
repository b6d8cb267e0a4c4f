"""A bare git repository that is changed without a work tree: a commit costs one process."""

import itertools
import os
import subprocess
from pathlib import Path

IDENTITY = {"name": "contributor", "email": "contributor@example.org"}


class Conflict(Exception):
    """Two sides changed the same lines."""


class BareRepository:
    def __init__(self, path, clock):
        self.path = path
        self.refs = {}
        self._clock = clock
        self._serial = itertools.count(1)
        path.mkdir(parents=True)
        self.run("init", "--quiet", "--bare", "--template=", "--initial-branch=main")

    def run(self, *arguments, stdin=b"", **variables):
        """Run git here, untouched by the user's configuration, and return its output as bytes."""
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": str(self.path)}
        done = subprocess.run(
            ["git", *arguments], input=stdin, capture_output=True, env=environment | variables
        )
        if done.returncode != 0:
            raise RuntimeError(f"git {arguments[0]}: {done.stderr.decode()}")
        return done.stdout

    def text(self, *arguments, **options):
        return self.run(*arguments, **options).decode().strip()

    def set_ref(self, ref, sha):
        """Point a ref at a commit, or delete it with None."""
        if sha is None:
            self.run("update-ref", "-d", ref)
            del self.refs[ref]
            return
        # Renamed into place, so that a fetch never sees half of it.
        unfinished = self.path / "NEW_REF"
        unfinished.write_text(sha + "\n")
        (self.path / ref).parent.mkdir(parents=True, exist_ok=True)
        unfinished.rename(self.path / ref)
        self.refs[ref] = sha

    def commit(self, files, parent):
        """Commit a dict of path to text, bytes, a `Path` to copy, or None to delete. Moves no ref."""
        changes = [_file_command(path, content) for path, content in files.items()]
        return self._import([parent] if parent else [], changes)

    def replay(self, head, *, onto, merge=False):
        """Apply all that `head` changed to `onto`, as one commit. Raises `Conflict`."""
        index = {"GIT_INDEX_FILE": str(self.path / "replay.index")}
        patch = self.run(
            "diff-tree", "--patch", "--binary", "--full-index", self.merge_base(head, onto), head
        )
        self.run("read-tree", onto, **index)
        if patch:
            try:
                self.run("apply", "--cached", "--3way", stdin=patch, **index)
            except RuntimeError as error:
                raise Conflict(str(error)) from None
        tree = self.text("write-tree", **index)
        return self._import([onto, head] if merge else [onto], [f'M 040000 {tree} ""\n'.encode()])

    def merge_base(self, one, other):
        return self.text("merge-base", one, other)

    def has_commit(self, sha):
        if sha in self.refs.values():
            return True
        return self.text("cat-file", "--batch-check=%(objecttype)", stdin=sha.encode()) == "commit"

    def _import(self, parents, changes):
        # The number keeps two commits of the same change in the same second apart.
        message = _data(f"Change {next(self._serial)}\n".encode())
        committer = f"{IDENTITY['name']} <{IDENTITY['email']}> {int(self._clock().timestamp())} +0000"
        script = [f"commit refs/import\nmark :1\ncommitter {committer}\n".encode(), message]
        script += [f"{word} {sha}\n".encode() for word, sha in zip(("from", "merge"), parents, strict=False)]
        script += [*changes, b"\nget-mark :1\nreset refs/import\n\n"]
        settings = ["-c", "fastimport.unpackLimit=0", "-c", "core.fsync=none"]
        return self.text(*settings, "fast-import", "--quiet", stdin=b"".join(script))


def _data(content):
    return b"data %d\n%s\n" % (len(content), content)


def _file_command(path, content):
    quoted = '"' + str(path).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
    if content is None:
        return f"D {quoted}\n".encode()
    mode = "100644"
    if isinstance(content, Path):
        mode = "100755" if content.stat().st_mode & 0o100 else mode
        content = content.read_bytes()
    return f"M {mode} inline {quoted}\n".encode() + _data(
        content.encode() if isinstance(content, str) else content
    )
