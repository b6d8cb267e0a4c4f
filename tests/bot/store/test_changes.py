from datetime import UTC, datetime

from sqlalchemy import insert

from bot.store.changes import ensure_change
from bot.store.models import Pipeline
from bot.store.pipelines import last_commit_tested, latest_pipeline, running_pipeline
from tests.bot.databases import empty_database


def test_what_a_push_asks_costs_the_same_however_long_the_branch_has_been_tested(tmp_path):
    database, _ = empty_database("sqlite", tmp_path)

    def steps_after(pipelines):
        steps = []
        with database.write() as session:
            branch = ensure_change(session, "org/project", "branch", "main")
            row = {"change_id": branch.id, "command": "post-merge", "commit": "c", "base_branch": "main"}
            row |= {"requested_by": "", "state": "success", "decides": True, "created_at": datetime.now(UTC)}
            session.execute(insert(Pipeline), [row] * pipelines)
            driver = session.connection().connection.driver_connection
            driver.set_progress_handler(lambda: steps.append(1), 1)
            running_pipeline(session, branch)
            latest_pipeline(session, branch)
            last_commit_tested(session, branch, ["CPU-Build"])
            driver.set_progress_handler(None, 1)
        return len(steps)

    steps_after(40)
    assert steps_after(10) * 1.2 > steps_after(1000) > 0
