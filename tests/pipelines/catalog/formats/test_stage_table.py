import pytest

from pipelines.catalog.load import is_catalog_file, load_table
from pipelines.errors import InputError
from tests.pipelines.catalog.repositories import MemoryFiles

HEAD = "version: 1\nplatforms:\n  cpu:\n  h100: {gpu: H100_PCIe, label: 5090, rack: 7}\nstages:\n"


def table(text):
    return load_table(MemoryFiles({"test_lists/stages.yml": text}))


def stage(keys):
    return table(f"{HEAD}  - {{{keys}}}\n").stages[0]


def test_a_repository_without_a_table_has_none():
    assert load_table(MemoryFiles({})) is None


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("H100-PyTorch", ("pytorch", 1, 1, False, False)),
        ("DGX_H100-4_GPUs-CPP-Post-Merge", ("cpp", 4, 1, True, False)),
        ("H100-8_GPUs-2_Nodes-Visual-[Post-Merge]", (None, 8, 2, True, False)),
        ("H100-Triton-OnDemand", ("triton", 1, 1, False, True)),
        ("H100-PyTorch-PerfSanity-Post-Merge", ("pytorch", 1, 1, True, True)),
        ("H100-PyTorch-PerfSanity", ("pytorch", 1, 1, False, False)),
    ],
)
def test_a_stage_follows_its_name(name, expected):
    found = stage(f"name: '{name}', platform: h100, list: l0")
    assert (found.backend, found.gpus, found.nodes, found.post_merge, found.on_demand) == expected


def test_what_a_stage_states_beats_its_name():
    found = stage("name: A-2_GPUs-CPP-OnDemand, platform: h100, list: l, gpus: 4, backend: X, on_demand: no")
    assert (found.gpus, found.backend, found.on_demand) == (4, "x", False)


def test_only_stages_with_a_list_are_numbered():
    assert stage("name: A, platform: cpu, list: l0, shards: 2").shard_names == ("A-1", "A-2")
    assert stage("name: A, platform: cpu, kind: sanity, list: l0").shard_names == ("A-1",)
    assert stage("name: A, platform: cpu, kind: sanity, run: make, timeout: 5").shard_names == ("A",)


def test_a_platform_gets_its_sm_from_its_gpu_and_keeps_further_keys():
    platform = table(HEAD).platforms["h100"]
    assert (platform.sm, platform.label, platform.facts) == (90, "5090", {"rack": "7"})
    assert stage("name: A, platform: cpu, list: l0").gpus == 0


def test_defaults_anchors_and_merges_reach_the_stages():
    rows = "  - &a {name: A, platform: cpu, list: l0}\n  - {<<: *a, name: B, setup: ~}\n"
    stages = table(f"setup: make\npython: bin/py\n{HEAD}{rows}").stages
    assert [(one.name, one.setup, one.python) for one in stages] == [
        ("A", "make", "bin/py"),
        ("B", None, "bin/py"),
    ]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("  - {name: A, platform: h10, list: l0}", ":6: unknown platform 'h10'; did you mean 'h100'"),
        (
            "  - {name: A, platform: cpu, lists: l0}",
            ":6: a stage has the unknown key 'lists'; did you mean 'list'",
        ),
        ("  - {name: A, platform: cpu}", "needs either `list` or `run`"),
        ("  - {name: A, platform: cpu, kind: build, list: l0}", "needs `run`"),
        ("  - {name: A, platform: cpu, run: make, shards: 2}", "no shards"),
        ("  - {name: A B, platform: cpu, list: l0}", "letters, digits"),
        ("  - {name: A, platform: cpu, list: l0, shards: 0}", "from 1 to 1000"),
        ("  - {name: A, platform: cpu, run: make, timeout: .nan}", "minutes"),
        ("  - {name: A, platform: h100, list: l0, gpus: 3, nodes: 2}", "evenly"),
        (
            "  - {name: A, platform: cpu, list: l0}\n  - {name: A-1, platform: cpu, run: x}",
            ":7: .* by line 6",
        ),
        ("  - {name: A, name: B}", "repeated"),
        ("  - {name: A", "not valid YAML"),
        ("models:\n  m: []", ":7: .*at least one pattern"),
        ("models:\n  m: [*llama*]", "quote a text that begins with"),
        ("inputs:\n  - paths: [a]\n    affects:", r":8: .*write `\[\]`"),
        ("tests_root: ../other", "inside the repository"),
        ("model: {}", "did you mean 'models'"),
    ],
)
def test_a_wrong_table_is_refused_with_its_line_and_cause(rest, message):
    with pytest.raises(InputError, match=message) as caught:
        table(f"{HEAD}{rest}\n")
    assert str(caught.value).startswith("test_lists/stages.yml:")


def test_a_later_version_is_named_before_its_keys_are_doubted():
    with pytest.raises(InputError, match="only `version: 1`"):
        table("version: 2\nfleets: []\n")


def test_every_wrong_stage_is_reported():
    with pytest.raises(InputError, match=r"(?s):6: .*:7: "):
        table(f"{HEAD}  - {{name: A}}\n  - {{name: B}}\n")


def test_only_the_files_that_are_read_are_catalog_files():
    assert all(
        map(is_catalog_file, ["test_lists/stages.yml", "test_lists/waives.txt", "test_lists/test-db/a.yml"])
    )
    assert not any(
        map(is_catalog_file, ["test_lists/a.sh", "test_lists/test-db/a.py", "test_lists/test-db/x/a.yml"])
    )


@pytest.mark.parametrize("pattern", ["/data", "../other", "a/../..", ".", "./", "src/**.so"])
def test_only_files_inside_the_repository_can_be_borrowed(pattern):
    with pytest.raises(InputError, match=r"stages\.yml:6: borrow: "):
        stage(f"name: A, platform: cpu, list: l0, borrow: ['{pattern}']")


def test_a_stages_variables_and_arguments_are_kept_as_written():
    found = stage("name: A, platform: cpu, list: l0, env: {A: 010, B: '', c: no}, args: [-n, 4, -m, 'not a']")
    assert (found.env, found.args) == ({"A": "010", "B": "", "c": "no"}, ("-n", "4", "-m", "not a"))
    assert stage("""name: A, platform: cpu, list: l0, args: '-n 4 -m "not a"'""").args == found.args


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("list: l0, env: [A=1]", "env must be a mapping"),
        ("list: l0, env: {A=1: x}", "'A=1' is no variable name"),
        ("list: l0, env: {A: }", 'the value of A must be a text; write ""'),
        ('list: l0, env: {A: "a\\0"}', "cannot hold"),
        ("list: l0, env: {CUDA_VISIBLE_DEVICES: 0}", "the executor picks"),
        (f"list: l0, env: {{A: {'x' * 20_000}}}", "longer than"),
        ("list: l0, args: [--dist loadfile]", r"as \['--dist', 'loadfile'\]"),
        ("list: l0, args: [test_a.py]", "tests belong in the stage's list"),
        ("list: l0, args: '-k \"a'", "never closed"),
        ("run: make, args: [-x]", "put them in `run`"),
        ("list: l0, needs: [Biuld]", "needs 'Biuld', which is no stage; did you mean 'Build'"),
        ("list: l0, needs: [A]", "not of `kind: build`"),
        ("list: l0, needs: ", r"write `\[\]` for none"),
        ("kind: build, run: make, needs: [Build]", "cannot have `needs`"),
    ],
    ids=lambda value: value[:40],
)
def test_wrong_job_settings_are_refused_with_their_line(keys, message):
    build = "  - {name: Build, kind: build, platform: cpu, run: make}\n"
    with pytest.raises(InputError, match=rf"stages\.yml:6: .*{message}"):
        table(f"{HEAD}  - {{name: A, platform: cpu, {keys}}}\n{build}")


def platform(keys):
    return table(f"version: 1\nplatforms:\n  p: {{{keys}}}\nstages: []\n").platforms["p"]


def test_a_platform_names_its_executor_mounts_and_cpu():
    found = platform("executor: Slurm, mounts: [/data/models/, //data/models, /opt], cpu: ARM64")
    assert (found.executor, found.mounts, found.cpu) == ("slurm", ("/data/models", "/opt"), "aarch64")
    assert platform("mounts: /data").mounts == ("/data",)


def test_other_words_for_executor_and_mounts_stay_facts_for_conditions():
    found = platform("executor: mpi, mounts: nfs")
    assert (found.executor, found.mounts, found.facts) == (None, (), {"executor": "mpi", "mounts": "nfs"})


@pytest.mark.parametrize(
    "keys",
    ["executor: slrum", "executor: [slurm]", "mounts: [data]", "mounts: [/a/..]", "mounts: ['/a:/b']"],
)
def test_a_wrong_executor_or_mount_is_refused(keys):
    with pytest.raises(InputError, match=rf"stages\.yml:3: {keys.partition(':')[0]}"):
        platform(keys)
