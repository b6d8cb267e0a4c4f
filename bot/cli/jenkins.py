"""`stagebot jenkins install`: creates or updates the Jenkins job that runs stagebot's jobs."""

import argparse
import math
from collections.abc import Sequence

from bot.cli.common.from_settings import jenkins_account
from bot.settings import PREFIX, Settings, load_settings
from pipelines.errors import InputError
from pipelines.executors.base import ExecutorError
from pipelines.executors.jenkins.http_client import JenkinsClient
from pipelines.executors.jenkins.job_definition import DEFAULT_AGENTS, config_xml, install
from pipelines.executors.jenkins.labels import label_problem

# A reused build's artifacts are copied from Jenkins, so Jenkins must keep it longer than it can be reused.
_SPARE_DAYS = 7


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="stagebot jenkins", description="Set up Jenkins for stagebot.")
    command = parser.add_subparsers(required=True, metavar="install").add_parser(
        "install",
        help="create or update the job",
        description=f"Create or update the Pipeline job {PREFIX}JENKINS_JOB, and the folders that hold it.",
    )
    command.add_argument(
        "--agents",
        default=DEFAULT_AGENTS,
        metavar="LABEL",
        help="the only agents that jobs may use, whatever a stage table says (default: %(default)s)",
    )
    command.add_argument(
        "--keep-days",
        type=int,
        metavar="DAYS",
        help=f"how long Jenkins keeps builds (default: {_SPARE_DAYS} more than {PREFIX}REUSE_DAYS)",
    )
    command.add_argument("--print", action="store_true", help="print the job's config.xml, and send nothing")
    options = parser.parse_args(arguments)

    settings = load_settings()
    if problem := label_problem(options.agents):
        raise InputError(f"--agents: {problem}")
    keep_days = options.keep_days
    if keep_days is None:
        keep_days = math.ceil(settings.reuse_days) + _SPARE_DAYS
    elif keep_days <= settings.reuse_days:
        raise InputError(
            f"--keep-days must be more than {PREFIX}REUSE_DAYS, which is {settings.reuse_days:g}"
        )
    if options.print:
        print(config_xml(settings.jenkins_job, agents=options.agents, keep_days=keep_days))
        return 0

    client = jenkins_client(settings)
    try:
        created = install(client, agents=options.agents, keep_days=keep_days)
    except ExecutorError as error:
        raise InputError(str(error)) from None
    print(f"{'Created' if created else 'Updated'} {client.url}/{client.job}")
    print(f"It runs on the agents {options.agents}, and keeps builds for {keep_days} days.")
    return 0


def jenkins_client(settings: Settings) -> JenkinsClient:
    url, user, token = jenkins_account(settings, error_prefix="set")
    try:
        return JenkinsClient(url=url, user=user, token=token, job=settings.jenkins_job)
    except ValueError as error:
        raise InputError(str(error)) from None
