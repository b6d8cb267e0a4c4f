import pytest

from pipelines.catalog.mapping.entry_filter import filter_entries
from pipelines.catalog.mapping.search import Mapper
from pipelines.errors import InputError
from pipelines.worker.protocol.matching import selected
from pipelines.worker.protocol.spec_and_report import TestFilter
from tests.pipelines.catalog.repositories import open_catalog, repository, stage_of

INDIRECT = {
    "tests/families.py": "FAMILIES = {'flux2': 1}\nclass Suite:\n    def test_inherited(self): pass\n",
    "tests/visual/conftest.py": """\
        import pytest
        @pytest.fixture(params=["interpreter"])
        def device(request): pass
        """,
    "tests/visual/test_family.py": """\
        import pytest
        from tests.families import FAMILIES, Suite
        @pytest.mark.parametrize("family", sorted(FAMILIES))
        def test_family(family): "Unlike llama, and unlike test_plain."
        class TestChild(Suite): pass
        """,
    "tests/visual/test_kernel.py": "def test_kernel(device): pass",
}
ENTRIES = [
    "test_attention.py",
    "models --ignore=models/test_moe.py",
    'models/test_moe.py -k "not scale"',
    "models/test_accuracy.py::TestGPTOSS",
    "visual/test_family.py",
    "visual/test_kernel.py",
]


def narrowed(patterns=(), models=(), entries=ENTRIES, files=INDIRECT):
    catalog, files = open_catalog(repository(*entries, files=files))
    return filter_entries(Mapper(catalog, files), stage_of(catalog, "H100"), patterns=patterns, models=models)


@pytest.mark.parametrize(
    ("patterns", "models", "expected"),
    [
        (["test_attention"], [], {0: "whole"}),
        (["TEST_PLAIN"], [], {0: "part"}),
        (["sinks window"], [], {0: "part"}),
        (["tests/test_attention.py::test_sinks[full]"], [], {0: "part"}),
        (["test_attention.py::test_gone"], [], {}),
        (["test_sinks[other]"], [], {}),
        (["test_dense"], [], {2: "part"}),
        (['models/test_moe.py -k "not scale"'], [], {2: "whole"}),
        (["test_w8", "test_kernel"], [], {1: "part", 3: "part", 5: "whole"}),
        (["flux2"], [], {4: "part"}),
        (["test_inherited"], [], {4: "part"}),
        (["interpreter"], [], {5: "part"}),
        ([], ["gpt-oss-20b"], {1: "part", 3: "whole"}),
        ([], ["LLaMa"], {1: "part"}),
        (["test_w4"], ["llama"], {}),
    ],
)
def test_only_entries_that_can_match_are_kept(patterns, models, expected):
    found = narrowed(patterns, models)
    assert {ENTRIES.index(entry.text): "part" if only else "whole" for entry, only in found} == expected


def test_the_filter_selects_the_tests_that_were_meant():
    [(_, only)] = narrowed(["tests/models/test_accuracy.py::test_logits"], ["llama"])
    assert selected("models/test_accuracy.py::test_logits[llama_8b]", only)
    assert not selected("models/test_accuracy.py::test_logits[gpt_oss_20b]", only)


def test_an_entry_named_by_its_options_keeps_the_tests_of_the_model():
    [(_, only)] = narrowed(["-m gpu"], ["llama"], entries=["models -m gpu"])
    assert selected("models/test_accuracy.py::test_logits[llama_8b]", only)


def test_a_file_that_cannot_be_parsed_is_kept_if_its_text_has_the_name():
    broken = {"tests/test_new.py": "def test_new_syntax(:", "tests/test_other.py": "def ("}
    found = narrowed(["test_new_syntax"], entries=["test_new.py", "test_other.py"], files=broken)
    assert [entry.text for entry, _ in found] == ["test_new.py"]


def test_an_unknown_model_is_refused_with_the_nearest():
    with pytest.raises(InputError, match="unknown model 'gpt-oss'; did you mean 'gpt-oss-20b'"):
        narrowed(models=["gpt-oss"])


@pytest.mark.parametrize(
    ("entry", "pattern", "kept"),
    [
        ("models TIMEOUT (90)", "timeout", False),
        ("models ISOLATION", "isolation", False),
        ("models ISOLATION", "dense isolation", False),
        ("test_limits.py TIMEOUT (90)", "timeout", True),
        ('models -k "dense or route"', "dense", True),
    ],
)
def test_a_word_beside_the_targets_does_not_run_the_whole_entry(entry, pattern, kept):
    source = {"tests/test_limits.py": "def test_timeout(): pass\ndef test_other(): pass\n"}
    catalog, files = open_catalog(repository(entry, files=source))
    chosen = filter_entries(Mapper(catalog, files), stage_of(catalog, "H100"), patterns=[pattern], models=[])
    assert [only for _, only in chosen] == [TestFilter(patterns=(pattern,))] * kept
