import pytest

from pipelines.worker.one_line_errors import find_error_line


@pytest.mark.parametrize(
    ("output", "line"),
    [
        ("Traceback:\n  raise X\nKeyError: 1\n\nValueError: two\nERROR Backend exited", "ValueError: two"),
        ("OSError: full\nsubprocess.CalledProcessError: status 1", "OSError: full"),
        ("cc -c a.c\na.c:3: error: no type\na.c:9: error: again\nmake: *** Error 1", "a.c:3: error: no type"),
        ("copying errors.py\nbash: line 1: nvcc: command not found", "bash: line 1: nvcc: command not found"),
        ("\x1b[91mERROR\x1b[0m no wheel\r\nbye\r\n", "ERROR no wheel"),
        ("one\ntwo\n\n", "two"),
        ("", ""),
    ],
)
def test_the_line_that_names_the_error_is_found(output, line):
    assert find_error_line(output) == line
