import pytest

from pipelines.catalog.formats.entries import parse_entry
from pipelines.catalog.model import Source
from tests.pipelines.catalog.repositories import LIST, list_of, open_catalog, repository, stage_of


@pytest.mark.parametrize(
    ("line", "targets", "options", "minutes", "isolated"),
    [
        ("a.py::t[x: 1/2,+=.]", ["a.py::t[x: 1/2,+=.]"], [], 60, False),
        ("a.py::t[it's -k] TIMEOUT (90)", ["a.py::t[it's -k]"], [], 90, False),
        ("a.py ISOLATION, TIMEOUT(5)", ["a.py"], [], 5, True),
        ("a.py\ttimeout (5)  isolation", ["a.py"], [], 5, True),
        ('./u/ b.py -m "not (p or q)" c', ["u", "b.py", "c"], ["-m", "not (p or q)"], 60, False),
        (
            "u -k \u201ca b\u201d --ignore=u/x -x v",
            ["u", "v"],
            ["-k", "a b", "--ignore=u/x", "-x"],
            60,
            False,
        ),
        ("u -k isolation", ["u"], ["-k", "isolation"], 60, False),
        ("-m gpu --reruns 2", ["."], ["-m", "gpu", "--reruns", "2"], 60, False),
    ],
)
def test_an_entry_is_split_as_pytest_needs_it(line, targets, options, minutes, isolated):
    entry = parse_entry(line, Source("l.yml", 1))
    assert (list(entry.targets), list(entry.options)) == (targets, options)
    assert (entry.timeout_minutes, entry.isolated) == (minutes, isolated)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('a.py -k "x', "never closed"),
        ("a.py -k", "needs a value"),
        ("a.py TIMEOUT 90", "TIMEOUT (minutes)"),
        ("a.py TIMEOUT (0)", "above 0"),
        ("a/../../b.py", "inside it"),
        ("/etc/a.py", "inside it"),
        ("a.py::t[x: y]", "quote one"),
        ("a" * 5000, "longer than"),
    ],
)
def test_a_wrong_entry_is_an_error_and_the_others_are_kept(line, cause):
    catalog, _ = open_catalog(repository("first.py", line, "last.py"))
    [finding] = catalog.findings
    assert (finding.severity, finding.source) == ("error", Source(LIST, 5))
    assert cause in finding.message
    assert [entry.text for entry in catalog.entries(stage_of(catalog, "H100"))] == ["first.py", "last.py"]


@pytest.mark.parametrize(
    ("condition", "stages"),
    [
        ("terms: {stage: post_merge}", "DGX"),
        ("terms: {stage: pre_merge, backend: PyTorch, orchestrator: mpi}", "H10 RTX"),
        ("terms: {orchestrator: ray}", ""),
        ("terms: {auto_trigger: deepseek}", ""),
        ("terms: {supports_fp8: true, compute_capability: 9}", "H10"),
        ("ranges: {system_gpu_count: {gte: 2}}", ""),
        ("ranges: {compute_capability: {gte: 10.0, lt: 12}}", "DGX"),
        ("wildcards: {gpu: ['*h1?0*', '*gb202*']}", "H10 RTX"),
        ("wildcards: {gpu: '*b100*', linux_distribution_name: ubuntu*}", "DGX"),
    ],
)
def test_a_stage_gets_the_blocks_whose_conditions_it_meets(condition, stages):
    catalog, _ = open_catalog(
        repository(files={LIST: f"l0:\n- condition: {{{condition}}}\n  tests: [a.py]\n"})
    )
    assert [one.name[:3] for one in catalog.table.stages[1:] if catalog.entries(one)] == stages.split()


def test_a_list_is_named_by_its_key_and_gives_each_entry_once():
    other = {"test_lists/test-db/more.yml": list_of("c.py", "a.py TIMEOUT (5)") + "empty:\n"}
    catalog, _ = open_catalog(repository("b.py", "a.py", files=other))
    entries = catalog.entries(stage_of(catalog, "H100"))
    assert [(entry.text, entry.timeout_minutes) for entry in entries] == [
        ("b.py", 60),
        ("a.py", 60),
        ("c.py", 60),
    ]
    assert catalog.findings == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 0.0.2\n", ":1: error: this stagebot reads only"),
        ("l0:\n- test:\n  - a.py\n", ":2: error: a block has the unknown key 'test'; did you mean 'tests'"),
        ("l0:\n- a.py\n", ":2: error: an entry must stand under"),
        ("l0:\n- tests: [a.py]\n  tests: [b.py]\n", ":3: error: the key 'tests' is repeated"),
        ("l0:\n- condition: {ranges: {gpus: {gte: x}}}\n", ":2: error: gte must be a number"),
        (b"l0:\n- tests: [caf\xe9.py]\n", ":2: error: this is not UTF-8"),
    ],
)
def test_a_wrong_list_is_an_error_with_its_line(text, message):
    catalog, _ = open_catalog(repository(files={LIST: text}))
    assert str(catalog.findings[0]).startswith(LIST + message)
