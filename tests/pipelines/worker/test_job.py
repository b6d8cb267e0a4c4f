"""Jobs that run a command: their set-up and their failures."""


def test_a_failed_command_is_one_failed_test_with_its_error_line(harness):
    job = harness.run(
        run="echo building; python -c 'import absent' | cat; echo unreached", artifacts=("dist/*",)
    )

    test = job.tests["CPU-Build"]
    assert (test.outcome, test.cause) == ("failed", "unknown")
    assert test.message == "ModuleNotFoundError: No module named 'absent'"
    assert test.details.startswith("building")
    assert "unreached" not in test.details
    assert (job.report.complete, job.report.error) == (True, None)


def test_a_failed_set_up_is_the_commits_error_and_nothing_runs(harness):
    report = harness.run(run="true", setup="echo 'error: no compiler' >&2; exit 4").report

    assert report.error == "the set-up exited with status 4: error: no compiler"
    assert (report.infrastructure, report.entries) == (False, ())


def test_a_server_that_the_set_up_starts_outlives_each_pytest_process(harness):
    source = """
        import os
        def test_crash(): os._exit(1)
        def test_server(): os.kill(int(open("server").read()), 0)
    """
    harness.commit({"tests/test_a.py": source})
    job = harness.run("test_a.py", setup="sleep 600 & echo $! > server")

    assert job.tests["test_a.py::test_server"].outcome == "passed"
