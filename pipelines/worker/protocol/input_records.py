"""What a test file's run read. Its result is reused while all of that is unchanged."""

import hashlib
import json
from dataclasses import dataclass, field

# The `program` of a record, for the stage's own scripts.
SET_UP, COMMAND = "its set-up", "its command"


@dataclass(frozen=True, kw_only=True)
class InputRecord:
    """Some inputs, on top of those of `parent`. The files of a process share a chain of such records.

    Paths start at the repository's root, which itself is "". Those in `outside` are absolute.
    """

    # The id of the record that this one extends.
    parent: str = ""
    # A chain's first record has the job's platform, and a digest of each of the job's variables.
    platform: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    # It also has a build's `artifacts` patterns, for the jobs that get its files.
    artifacts: tuple[str, ...] = ()

    # Files whose content counts.
    read: tuple[str, ...] = ()
    # Modules that were imported, and those with a function that ran. A rule can spare only from the first.
    imported: tuple[str, ...] = ()
    called: tuple[str, ...] = ()
    # Paths of which only the existence and the mode count. One that the commit lacks is an `absent_path`.
    probed: tuple[str, ...] = ()
    # Where an import looked for a module: a folder and the module's name, without an extension.
    sought: tuple[str, ...] = ()
    listed: tuple[str, ...] = ()
    # A name that ends in `*` stands for all that start alike. Copying the environment reads `*`.
    variables: tuple[str, ...] = ()
    # A program that ran, of which only the opened files are known. Every variable counts, and every path that
    # appears or disappears.
    program: str = ""
    # The size and time of each file outside the checkout.
    outside: dict[str, str] = field(default_factory=dict)
    # Why more may have been read. Then the whole tree counts.
    incomplete: str = ""
    # Then the commit counts too, since its message and its history can be read.
    used_git: bool = False

    # The entry's own test files, for the `inputs` rules. A name that ends in a slash stands for unknown ones.
    test_files: tuple[str, ...] = ()
    # The folders in which pytest searched for tests, and the names of the files that it would take there.
    searched: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    # The search left out the test files that are entries of their own.
    is_rest: bool = False


def absent_path(path: str) -> str:
    """Return a digest, since what a job takes for a path may be a password on a command line."""
    return "/" + hashlib.sha256(path.encode(errors="surrogatepass")).hexdigest()[:16]


def fields_in_use(record: InputRecord) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if value}


def to_text(record: InputRecord) -> str:
    """Return JSON that is the same for equal records."""
    return json.dumps(fields_in_use(record), sort_keys=True)


def record_id(record: InputRecord) -> str:
    return hashlib.sha256(to_text(record).encode()).hexdigest()[:32]
