"""`stagebot admin`: commands for whoever operates the service. They work on its database."""

import argparse
import getpass
import math
import re
import sys
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import timedelta

from bot.cli.admin.queue import describe_queue
from bot.cli.common.from_settings import make_executor, open_store_context
from bot.cli.common.rendering import print_markdown
from bot.replies.markup import count, one_line
from bot.service import retention
from bot.service.context import StoreContext
from bot.store.database import Session
from bot.store.inbox import add_event
from bot.store.models import AdminCommand, ExcludedNode, Pause, Pipeline
from bot.store.models.changes import is_checkout
from bot.store.nodes import excluded_nodes, has_run_a_job
from bot.store.pauses import active_pauses, end_pause, start_pause, stored_platforms
from bot.store.pipelines import running_pipeline
from pipelines.errors import InputError
from pipelines.suggest import nearest

# A pause is an override, and one that never has to be renewed gets forgotten.
_LONGEST_PAUSE_HOURS = 168

_Action = Callable[[StoreContext, argparse.Namespace], str]


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    context = open_store_context()
    with closing(context.database):
        text = options.act(context, options)
    if options.action == "queue" and not options.json:
        print_markdown(text, sys.stdout)
    else:
        print(text)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="stagebot admin", description="Look after the service's fleet.")
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, act: _Action, text: str, *, needs_name: bool = False) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
        command.set_defaults(act=act)
        if needs_name:
            command.add_argument("--by", type=_text, metavar="NAME", help="who answers for it (default: you)")
        return command

    queue = action("queue", describe_queue, "list the jobs under way, the pauses and the excluded nodes")
    queue.add_argument("--json", action="store_true", help="print one JSON object")
    kill = action("kill", _kill_or_rerun, "stop a pipeline", needs_name=True)
    rerun = action("rerun", _kill_or_rerun, "give a pipeline's command again, on its commit", needs_name=True)
    for command in (kill, rerun):
        command.add_argument("pipeline", type=_number, help="its number")
    exclude = action("exclude", _exclude, "keep new jobs off a node, even a platform's last", needs_name=True)
    exclude.add_argument("node", type=_node, help="its name in Jenkins or Slurm")
    action("include", _include, "let jobs run on a node again").add_argument("node", type=_node)
    pause = action(
        "pause", _pause, "leave a platform's test stages out of the gate for a time", needs_name=True
    )
    pause.add_argument("platform", type=_text, help="a platform of the stage table")
    pause.add_argument("--hours", type=_hours, required=True, help=f"at most {_LONGEST_PAUSE_HOURS}")
    for command in (exclude, pause):
        command.add_argument("--comment", type=_text, required=True, metavar="REASON", help="why")
    action("resume", _resume, "end a platform's pause early").add_argument("platform", type=_text)
    action("prune", _prune, "apply the retention settings now")
    return parser


def _kill_or_rerun(context: StoreContext, options: argparse.Namespace) -> str:
    command = AdminCommand(action=options.action, pipeline=options.pipeline, who=_who(options))
    with context.database.write() as session:
        pipeline = session.get(Pipeline, command.pipeline)
        if pipeline is None:
            raise InputError(f"there is no pipeline {command.pipeline}")
        if command.action == "kill" and pipeline.state != "running":
            raise InputError(f"pipeline {pipeline.id} has already ended, as {pipeline.state}")
        if command.action == "rerun":
            _check_rerun(session, pipeline)
        add_event(session, pipeline.change, command, key=f"admin:{uuid.uuid4()}", now=context.now())
    return f"Pipeline {command.pipeline} will be {'stopped' if command.action == 'kill' else 'run again'}."


def _check_rerun(session: Session, pipeline: Pipeline) -> None:
    change = pipeline.change
    if is_checkout(change.repository):
        raise InputError(f"pipeline {pipeline.id} ran in a terminal; run it again in {change.repository}")
    if pipeline.command == "merge-group":
        raise InputError(f"pipeline {pipeline.id} tested a merge group; queue #{change.name} again")
    if pipeline.command not in ("run", "post-merge"):
        raise InputError(f"pipeline {pipeline.id} was a `{pipeline.command}`, which runs nothing")
    if not change.open:
        raise InputError(f"the pull request of pipeline {pipeline.id} is closed")
    running = running_pipeline(session, change)
    if running is not None and (running is not pipeline or change.kind == "branch"):
        raise InputError(f"pipeline {running.id} is running there; wait for it, or kill it first")
    if pipeline.command == "post-merge" and not (pipeline.decides and change.head == pipeline.commit):
        raise InputError(f"only the full run of the tip of {change.name} can be run again")


def _exclude(context: StoreContext, options: argparse.Namespace) -> str:
    with context.database.write() as session:
        seen = has_run_a_job(session, options.node)
        node = ExcludedNode(
            node=options.node, who=_who(options), reason=options.comment, created_at=context.now()
        )
        session.merge(node)
    done = f"New jobs stay off {options.node}. If its platform has no other node, they fail: pause it too."
    if not seen:
        return f"{done}\nNo stored job has run on a node of that name: check the spelling."
    return f"{done}\nIts results stand; `stagebot invalidate --node {options.node}` voids them."


def _include(context: StoreContext, options: argparse.Namespace) -> str:
    with context.database.write() as session:
        excluded = excluded_nodes(session)
        _require(options.node, list(excluded), "is not excluded")
        session.delete(excluded[options.node])
    return f"Jobs may run on {options.node} again."


def _pause(context: StoreContext, options: argparse.Namespace) -> str:
    platform, now = options.platform, context.now()
    until = now + timedelta(hours=options.hours)
    with context.database.read() as session:
        _require(platform, stored_platforms(session), "is the platform of no stored pipeline")
    pause = Pause(
        platform=platform, who=_who(options), reason=options.comment, created_at=now, expires_at=until
    )
    with context.database.write() as session:
        start_pause(session, pause)
    return f"{platform} is paused until {until:%Y-%m-%d %H:%M} UTC. Verdicts that leave it out say so."


def _resume(context: StoreContext, options: argparse.Namespace) -> str:
    with context.database.write() as session:
        _require(options.platform, list(active_pauses(session, context.now())), "is not paused")
        end_pause(session, options.platform, context.now())
    return f"{options.platform} is no longer paused."


def _prune(context: StoreContext, options: argparse.Namespace) -> str:
    pruned = retention.prune(context, make_executor(context.settings, terminal=False))
    return (
        f"Removed the output of {count(pruned.outputs, 'job')}, the stages of "
        f"{count(pruned.pipelines, 'pipeline')} and {count(pruned.results, 'result')}."
    )


def _require(name: str, names: Sequence[str], otherwise: str) -> None:
    if name not in names:
        likely = nearest(name, names, cutoff=0)
        raise InputError(f"{name} {otherwise}" + (f"; did you mean {likely}?" if likely else ""))


def _who(options: argparse.Namespace) -> str:
    try:
        return str(options.by or getpass.getuser())
    except (KeyError, OSError):
        raise InputError("this account has no name; say who you are with --by") from None


def _text(text: str) -> str:
    if not (flat := one_line(text, limit=1000)):
        raise argparse.ArgumentTypeError("it must not be blank")
    return flat


def _node(text: str) -> str:
    if not re.fullmatch(r"\w[\w .:@+-]{0,199}", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of one node")
    return text.strip()


def _number(text: str) -> int:
    if not re.fullmatch(r"#?[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a pipeline's number")
    return int(text.removeprefix("#"))


def _hours(text: str) -> float:
    try:
        hours = float(text)
    except ValueError:
        hours = math.nan
    if not 0 < hours <= _LONGEST_PAUSE_HOURS:
        raise argparse.ArgumentTypeError(f"it must be more than 0 and at most {_LONGEST_PAUSE_HOURS}")
    return hours
