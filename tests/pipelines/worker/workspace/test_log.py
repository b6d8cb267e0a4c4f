import pytest

from pipelines.worker.workspace.log import JobLog


@pytest.mark.parametrize(
    ("size", "kept"),
    [(3, "abc"), (7, "abcdefg"), (10, "abcd\n[stagebot] 3 bytes are left out here\nhij")],
)
@pytest.mark.parametrize("chunk", [1, 3, 10])
def test_a_log_past_its_cap_keeps_its_beginning_and_end(tmp_path, size, kept, chunk):
    log, text = JobLog(tmp_path / "log", head_bytes=4, tail_bytes=3), b"abcdefghij"[:size]
    for start in range(0, size, chunk):
        log.write(text[start : start + chunk])
    log.close()

    assert (tmp_path / "log").read_text() == kept
