"""Notices changed drivers and packages on Jenkins agents and Slurm nodes, which the planner cannot see."""

import hashlib
import logging
from datetime import timedelta

from bot.service.context import ServiceContext
from bot.store.database import Session
from bot.store.models import Change, Job
from bot.store.software import record_software
from pipelines.worker.protocol.spec_and_report import JobReport

log = logging.getLogger(__name__)


def note_software(context: ServiceContext, session: Session, job: Job, report: JobReport) -> None:
    spec, machine = job.spec, report.machine
    executor = spec.executor or context.settings.executor
    # A local job's software is in its fingerprints. A job without results may have had the wrong machine.
    if executor == "local" or not report.entries:
        return
    platform = (session.get_one(Change, job.change_id).repository, executor, spec.platform, spec.label)
    started_at = context.now() - timedelta(seconds=report.seconds)
    # A sandbox may hide an interpreter that only the change names, so its job is not compared with others.
    interpreter = (spec.image, spec.python, spec.python_from_change)
    # One driver serves all stages of a platform, but each image and interpreter has its own packages.
    for kind, scope, version in (
        ("driver", platform, machine.driver),
        ("package set", (*platform, *interpreter), machine.software),
    ):
        if not version:
            continue
        digest = hashlib.sha256(repr((kind, scope)).encode()).hexdigest()[:32]
        if outdated := record_software(
            session, job.id, scope=digest, node=machine.node, version=version, started_at=started_at
        ):
            message = "%s reports a changed %s, so the results of %s earlier jobs on %s are no longer reused"
            log.info(message, machine.node, kind, outdated, spec.platform)
