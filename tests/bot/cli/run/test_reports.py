"""`--junit`, which must list the same failures as the reply."""

from xml.etree import ElementTree

from bot.cli.run.reports import write_junit
from bot.views import EntryView, PipelineView, ShardView
from pipelines.worker.protocol.spec_and_report import TestReport


def test_junit_has_each_failure_of_the_reply_once(tmp_path):
    failed = TestReport(id="test_a.py::test_it", outcome="failed", message="assert 1 == 2")
    entries = [
        EntryView(entry="test_a.py", action="run", outcome="failed", message="no coverage", tests=[failed]),
        EntryView(entry=failed.id, action="run", outcome="failed", message=failed.message, tests=[failed]),
    ]
    shard = ShardView(
        name="CPU", stage="CPU", platform="cpu", phase=1, gpus=0, state="failed", entries=entries
    )
    view = PipelineView(number=1, commit="a" * 40, base_branch="main", shards=[shard])

    write_junit(tmp_path / "junit.xml", view)

    written = [
        failure.get("message") for failure in ElementTree.parse(tmp_path / "junit.xml").iter("failure")
    ]
    assert written == [problem.message for _, problem in view.problems()] == ["assert 1 == 2", "no coverage"]
