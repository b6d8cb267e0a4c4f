import random

from pipelines.worker.protocol.schedules import follow_schedule, started_by_end_of, write_schedule


def by_file(*tests):
    return {test: test[0] for test in tests}


def test_a_schedule_reads_back_with_its_order_and_workers():
    draw = random.Random(0)
    for _ in range(50):
        tests = [f"{draw.choice('abc')}{number} é:\udcff" for number in range(draw.randint(1, 20))]
        workers = {test: draw.randrange(4) for test in draw.sample(tests, len(tests))}
        assert list(follow_schedule(write_schedule(workers), by_file(*tests), 4).items()) == [
            *workers.items()
        ]


def test_a_new_test_joins_its_file_and_new_files_are_spread_out_last():
    schedule = write_schedule({"b1": 1, "a1": 0, "gone": 0, "a3": 1})
    found = follow_schedule(schedule, by_file("a0", "a1", "a3", "a4", "b1", "c1", "c2", "d1"), 2)
    assert list(found.items()) == [
        *(("b1", 1), ("a0", 0), ("a1", 0), ("a3", 1), ("a4", 1)),
        *(("c1", 0), ("c2", 0), ("d1", 1)),
    ]


def test_no_test_is_lost_to_a_damaged_schedule_or_to_fewer_workers():
    schedule = f"nonsense {write_schedule({'a1': 7})} 12:x"
    assert follow_schedule(schedule, by_file("a1", "b1"), 2) == {"a1": 1, "b1": 1}


def test_a_cut_keeps_the_tests_that_started_beside_the_last_one():
    workers = {"a": 0, "b": 1, "c": 1, "d": 0, "e": 1}
    assert started_by_end_of("abcde", workers, {"a"}) == "abc"
    assert started_by_end_of("abcde", workers, {"b"}) == "ab"
    assert started_by_end_of("abcde", {}, {"a", "c"}) == "abc"
    assert started_by_end_of("abcde", workers, ()) == ""
