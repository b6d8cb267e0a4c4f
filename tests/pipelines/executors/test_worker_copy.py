import py_compile
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pipelines.executors.worker_copy import WorkerSource


def cut_a_compiled_file_short(copy):
    compiled = Path(py_compile.compile(copy / "job.py"))
    compiled.write_bytes(compiled.read_bytes()[:100])


def replace_by_a_file(copy):
    shutil.rmtree(copy)
    copy.touch()


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "damage",
    [
        lambda copy: (copy / "start.py").unlink(),
        lambda copy: (copy / "job.py").write_text(""),
        lambda copy: shutil.rmtree(copy / "pytest_plugin"),
        cut_a_compiled_file_short,
        replace_by_a_file,
    ],
)
def test_a_damaged_copy_of_the_worker_is_made_anew(tmp_path, damage):
    source = WorkerSource()
    script = source.ship(tmp_path)
    sound = files_of(tmp_path)
    damage(script.parent)

    assert source.ship(tmp_path) == script
    assert files_of(tmp_path) == sound


def test_a_sound_copy_keeps_its_compiled_files(tmp_path):
    compiled = Path(py_compile.compile(WorkerSource().ship(tmp_path).with_name("job.py")))
    WorkerSource().ship(tmp_path)

    assert compiled.exists()


def test_racing_submitters_each_get_a_whole_copy(tmp_path):
    source = WorkerSource()
    alone = source.ship(tmp_path / "alone").parent
    sound = {path.relative_to(alone): content for path, content in files_of(alone).items()}

    def ship_and_read(_):
        copy = source.ship(tmp_path / "raced").parent
        return {name: (copy / name).read_bytes() for name in sound}

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(ship_and_read, range(6))) == [sound] * 6
