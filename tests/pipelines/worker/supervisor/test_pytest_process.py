"""Tests run as under plain pytest, and none of their output is lost."""


def test_garbage_is_collected_during_imports_as_under_plain_pytest(harness):
    # `slots=True` makes the class anew, and the first is a subclass until the collector finds it.
    source = """
        import dataclasses, gc, pytest
        class Shape: pass
        gc.collect()
        @dataclasses.dataclass(slots=True)
        class Square(Shape): pass
        OTHER_IMPORTS = [[] for _ in range(30_000)]
        THRESHOLD = gc.get_threshold()

        @pytest.mark.parametrize("shape", Shape.__subclasses__())
        def test_it(shape):
            assert shape is Square and gc.get_threshold() == THRESHOLD
    """
    harness.commit({"tests/test_a.py": source})

    assert harness.run("test_a.py").outcomes("test_a.py") == {"test_a.py::test_it[Square]": "passed"}


def test_the_log_names_each_test(harness):
    harness.commit({"tests/test_a.py": "def test_it(): pass"})

    assert "test_a.py::test_it PASSED" in harness.run("test_a.py").log


def test_a_crash_among_quick_and_noisy_tests_is_charged_to_its_test(harness):
    source = """
        import os, pytest
        @pytest.mark.parametrize("n", range(300))
        def test_it(n):
            print(f"<{n}>", "~" * 9999)
            if n == 200:
                os._exit(3)
    """
    harness.commit({"tests/test_a.py": source})
    job = harness.run("test_a.py -s")

    assert len(job.tests) == 300 and job.log.count("~") == 300 * 9999
    assert [(t.id, t.cause) for t in job.tests.values() if t.outcome != "passed"] == [
        ("test_a.py::test_it[200]", "crash")
    ]
