"""Computes an entry's fingerprint, which names the question that its run answers.

Any result with the same `reuse_key` answers it too, unless something that the result read has changed.
"""

import json
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from pipelines.catalog.model import Stage
from pipelines.worker.protocol.spec_and_report import EntrySpec

# Increase this when a fingerprint must cover more, or an outcome changes meaning. It voids all results.
SCHEME = 2


class Fingerprint(NamedTuple):
    """Three separate digests, so that comparing two fingerprints shows which kind of input changed."""

    # The digest of the whole tree that it ran on.
    files: str
    waivers: str
    # The stage's digest, with the entry's text, timeout and other options.
    config: str

    def __str__(self) -> str:
        return ".".join(self)

    def with_files(self, files: str) -> "Fingerprint":
        """Return a copy with another files digest."""
        return self._replace(files=files[:32])

    @classmethod
    def parse(cls, text: str) -> "Fingerprint":
        return cls(*text.split("."))


def reuse_key(fingerprint: str) -> str:
    """Return the part of a fingerprint that does not depend on the commit's files."""
    return fingerprint.partition(".")[2]


def stage_digest(stage: Stage, *, tests_root: str, environment: str, builds: Sequence[Stage]) -> str:
    """Digest how and where a stage runs. Its name is left out, so that equal stages share results."""
    build_descriptions = sorted(json.dumps(_describe(build), sort_keys=True) for build in builds)
    return _digest([SCHEME, tests_root, environment, _describe(stage), build_descriptions])


def fingerprint(entry: EntrySpec, *, files: str, stage: str) -> Fingerprint:
    """Combine an entry with the digests of its files and of its stage."""
    only = entry.only and [entry.only.patterns, entry.only.model_patterns, entry.targets]
    # A waiver's reason is left out, since rewording it cannot change an outcome.
    waivers = [[rule.pattern, rule.marker, rule.model_patterns, rule.error] for rule in entry.waivers]
    part = [entry.within, entry.rest] if entry.within else []
    return Fingerprint(
        files=files[:32],
        waivers=_digest(waivers) if waivers else "",
        config=_digest([stage, entry.text, entry.timeout_seconds, entry.isolated, entry.repeat, only, *part]),
    )


def _describe(stage: Stage) -> list[object]:
    platform = stage.platform
    return [
        [stage.kind, stage.setup, stage.python, stage.run, stage.artifacts, stage.gpus, stage.nodes],
        [dict(stage.env), stage.args, stage.needs and sorted(stage.needs)],
        [platform.name, platform.gpu, platform.sm, platform.label, platform.image, platform.environment],
        [platform.executor, sorted(platform.mounts), dict(platform.facts)],
    ]


def _digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
