import subprocess
import sys

import pytest

from pipelines.executors.job_environment import job_variables
from pipelines.executors.local import LocalExecutor

SECRET = "s3cr3t-of-the-service"


def test_no_secret_reaches_a_jobs_environment_files_or_log(harness, monkeypatch):
    monkeypatch.setenv("STAGEBOT_GITHUB_TOKEN", SECRET)
    monkeypatch.setenv("HARMLESS", f"Bearer {SECRET}")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-credential")
    monkeypatch.setenv("HF_TOKEN", "for-the-tests")
    # Hiding this process's memory would outlast the test.
    monkeypatch.setattr("pipelines.executors.shared_home.hide_memory", lambda: None)
    harness.executor = LocalExecutor(harness.home, secrets=[SECRET, ""], pass_env=["HF_TOKEN"])
    url = f"http://user:{SECRET}@127.0.0.1:1/project.git"
    job = harness.run(
        run="env; test $HF_TOKEN = for-the-tests; cp .git/config settings",
        artifacts=("settings",),
        clone_url=url,
    )
    written = b"".join(path.read_bytes() for path in harness.home.rglob("*") if path.is_file())

    assert job.entries["CPU-Build"].outcome == "passed"
    assert "HF_TOKEN=*************\n" in job.log
    assert b"http://127.0.0.1:1/project.git" in (job.folder / "artifacts/settings").read_bytes()
    assert SECRET.encode() not in written
    assert b"another-credential" not in written


@pytest.mark.parametrize(
    ("name", "value", "terminal", "service"),
    [
        ("STAGEBOT_HOME", "x", False, False),
        ("stagebot_webhook_secret", "x", False, False),
        ("PYTEST_ADDOPTS", "-x", False, False),
        ("GIT_DIR", "x", False, False),
        ("GIT_INDEX_FILE", "x", False, False),
        ("LISTED_TOKEN", SECRET, False, False),
        ("LISTED_TOKEN", "x", True, True),
        ("GITHUB_TOKEN", "x", True, False),
        ("OPENAI_API_KEY", "x", True, False),
        ("PGPASSWORD", "x", True, False),
        ("SSH_AUTH_SOCK", "x", True, False),
        ("DATABASE_URL", "postgresql://bot:word@127.0.0.1/bot", True, False),
        ("TOKENIZERS_PARALLELISM", "false", True, True),
        ("PYTHONPATH", "x", True, True),
        ("LD_LIBRARY_PATH", "x", True, True),
    ],
)
def test_which_variables_a_job_sees(name, value, terminal, service):
    for pass_env, seen in ((None, terminal), (["LISTED_TOKEN", "STAGEBOT_HOME"], service)):
        assert bool(job_variables({name: value}, secrets=[SECRET], pass_env=pass_env)) == seen


def test_a_process_that_holds_secrets_cannot_be_read_by_its_jobs(tmp_path):
    script = (
        "import ctypes, pathlib\n"
        "from pipelines.executors.local import LocalExecutor\n"
        "for secrets in ([], ['word']):\n"
        "    LocalExecutor(pathlib.Path('.'), secrets=secrets)\n"
        "    print(ctypes.CDLL(None).prctl(PR_GET_DUMPABLE := 3, 0, 0, 0, 0))"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1", "0"]
