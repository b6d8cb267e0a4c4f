"""`stagebot logs`: prints the logs of a pipeline's jobs."""

import argparse
import codecs
import re
import sys
from collections.abc import Sequence

from bot.cli.command_table import SUMMARIES
from bot.cli.common.from_settings import open_store_context
from bot.cli.common.output import print_note
from bot.cli.common.stored_runs import current_repositories
from bot.redaction import displayable, redactor_for
from bot.settings import Settings
from bot.store.database import Session
from bot.store.models import Job, Pipeline, Shard
from bot.store.run_lookup import jobs_behind, last_run
from bot.web.common.job_files import JobFile
from pipelines.errors import InputError
from pipelines.executors.helpers import job_folder
from pipelines.planning.verdict import BROKEN
from pipelines.suggest import nearest
from pipelines.worker.protocol.spec_and_report import LOG_FILE


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="stagebot logs", description=SUMMARIES["logs"])
    parser.add_argument(
        "pipeline", nargs="?", type=_number, metavar="PIPELINE", help="its number (default: the last one)"
    )
    parser.add_argument("--stage", help="a stage or shard, whatever its state (default: those that failed)")
    options = parser.parse_args(arguments)

    context = open_store_context()
    with context.database.read() as session:
        pipeline = _pipeline(session, options.pipeline)
        shards = _named(pipeline, options.stage) if options.stage else pipeline.shards
        jobs = {job.id: job for shard in shards for job in _jobs(session, shard, named=bool(options.stage))}
        broken = [shard for shard in shards if shard.note and (options.stage or shard.state in BROKEN)]
        notes = [f"{shard.name}: {shard.note}" for shard in broken]
        if not (jobs or notes):
            notes = [_why_nothing(pipeline, options.stage)]
    shown = [_print_log(context.settings, job) for job in jobs.values()]
    for note in notes:
        print_note(displayable(redactor_for(context.settings.secrets), note))
    return 0 if all(shown) else 1


def _number(text: str) -> int:
    if not re.fullmatch("#?[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a pipeline's number; name a stage with --stage")
    return int(text.removeprefix("#"))


def _pipeline(session: Session, number: int | None) -> Pipeline:
    if number is None:
        pipeline = last_run(session, current_repositories(session))
    else:
        pipeline = session.get(Pipeline, number)
    if pipeline is None:
        raise InputError("no run is stored" if number is None else f"there is no pipeline {number}")
    return pipeline


def _named(pipeline: Pipeline, name: str) -> list[Shard]:
    if shards := [shard for shard in pipeline.shards if name in (shard.name, shard.stage)]:
        return shards
    likely = nearest(name, _stages(pipeline), cutoff=0)
    hint = f"; did you mean {likely}?" if likely else ""
    raise InputError(f"pipeline {pipeline.id} has no stage {name}{hint}")


def _stages(pipeline: Pipeline) -> list[str]:
    return list(dict.fromkeys(shard.stage for shard in pipeline.shards))


def _jobs(session: Session, shard: Shard, *, named: bool) -> Sequence[Job]:
    # A shard that was stopped may have failures too, and one in error may have no failed entry.
    failed = [] if named else jobs_behind(session, shard, only_failed=True)
    if failed or not (named or shard.state in BROKEN):
        return failed
    return jobs_behind(session, shard, only_failed=False)


def _why_nothing(pipeline: Pipeline, stage: str | None) -> str:
    if stage or not pipeline.shards:
        return f"No job has run for {stage or 'anything'} in pipeline {pipeline.id}."
    return (
        f"No job has failed in pipeline {pipeline.id}. --stage shows any of: {', '.join(_stages(pipeline))}"
    )


def _print_log(settings: Settings, job: Job) -> bool:
    """Print a log as plain text, with secrets masked. Return whether there is one."""
    redactor = redactor_for(settings.secrets)
    running = job.state != "ended"
    title = displayable(redactor, f"{job.shard} of pipeline {job.pipeline_id}")
    try:
        log = JobFile(job_folder(settings.home, job.id), LOG_FILE, redactor, growing=running)
    except OSError:
        why = "has not arrived yet" if running else "is gone, or on another machine"
        print_note(f"The log of {title} {why}.")
        return False
    print(f"==> {title}{', still running' if running else ''} <==")
    for text in codecs.iterdecode(log.chunks(), "utf-8", "replace"):
        sys.stdout.write(displayable(redactor, text))
    print(flush=True)
    return True
