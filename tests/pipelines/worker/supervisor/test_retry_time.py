"""A job reports how much of its time went into retries."""


def test_the_time_of_retries_is_reported_apart(harness):
    harness.commit(
        {"tests/test_a.py": "import time\n\ndef test_it():\n    time.sleep(0.2)\n    assert False\n"}
    )
    report = harness.run("test_a.py", retry_seconds=600).report
    assert 0.2 <= report.retry_seconds <= report.seconds - 0.2
