from dataclasses import replace

import pytest

from pipelines.catalog.model import Waiver
from tests.pipelines.catalog.repositories import open_catalog, repository, stage_of


@pytest.mark.parametrize(
    ("scope", "stages"),
    [
        ("", "H10 DGX RTX"),
        ("full:sm90/", "H10"),
        ("full:sm100-sm120/", "DGX RTX"),
        ("full:DGX_B200/", "DGX"),
        ("full:B200/", ""),
        ("full:h100/", "H10"),
        ("full:H100-PyTorch-2/", "H10"),
        ("full:RTX5090-PyTorch/", "RTX"),
        ("full:sm_120/", ""),
        ("model:unknown/", ""),
    ],
)
def test_a_scope_picks_stages(scope, stages):
    catalog, _ = open_catalog(repository("models", waives=f"{scope}* SKIP"))
    waived = [
        one.name[:3] for one in catalog.table.stages if catalog.waivers_on(one, catalog.entries(one)[0])
    ]
    assert waived == stages.split()


@pytest.mark.parametrize(
    ("entry", "waives", "touching", "wholly"),
    [
        ("u/a.py::test_x[1]", "u/ SKIP", 1, True),
        ("u/a.py::test_x[1]", "u/a.py::test_x[2] SKIP\nu/a.py::test_xy SKIP\nmodel:llama/* SKIP", 0, False),
        ("u/a.py::test_x", "u/a.py::test_y* SKIP\nu/b* SKIP\n*_fp8 SKIP", 0, False),
        ("u/a.py::test_x", "u/a.py::test_x[2] SKIP\nmodel:llama/* SKIP\n*fp8* SKIP", 3, False),
        ("u/test_llama.py", "model:LLAMA/* SKIP", 1, True),
        ("u", "model:llama/u/a.py::test_x[1] SKIP", 0, False),
        ("u --ignore u/v", "u/v/a.py SKIP", 0, False),
        ('u -k "x"', 'u -k "x" SKIP', 1, True),
        ('u -k "x"', 'u -k "y" SKIP', 0, False),
        ("a.py b.py", "a.py SKIP", 1, False),
        ("a.py b.py", "a.py SKIP\nb.py SKIP", 2, True),
        ("a.py", "a.py XFAIL", 1, False),
        ("a.py", 'a.py SKIP (x) error="oom"', 1, False),
        ("a.py", "a.py SKIP\na.py::test_x XFAIL", 2, False),
        ("a.py", "a.py::test_x XFAIL\na.py SKIP", 2, True),
    ],
)
def test_an_entry_has_only_the_waivers_that_can_touch_it(entry, waives, touching, wholly):
    catalog, _ = open_catalog(repository(entry, waives=waives))
    stage = stage_of(catalog, "H100")
    [entry] = catalog.entries(stage)
    assert len(catalog.spec(stage, entry).waivers) == touching
    assert (catalog.wholly_waived(stage, entry) is not None) == wholly


def test_a_replaced_catalog_forgets_its_answers():
    catalog, _ = open_catalog(repository("test_llama.py", waives="model:llama/* SKIP"))
    stage = stage_of(catalog, "H100")
    [entry] = catalog.entries(stage)
    assert catalog.wholly_waived(stage, entry)
    assert not replace(catalog, waivers=(Waiver(entry="other.py"),)).waivers_on(stage, entry)
    assert not replace(catalog, table=replace(catalog.table, models={})).waivers_on(stage, entry)
    assert not replace(catalog, lists={}).entries(stage)


def test_a_waiver_reaches_into_a_folder_whose_name_has_a_blank():
    files = {"tests/unit tests/test_a.py": "def test_a(): pass"}
    catalog, _ = open_catalog(repository(".", waives="unit tests/test_a.py::test_a SKIP", files=files))
    stage = stage_of(catalog, "H100")

    [rule] = catalog.spec(stage, catalog.entries(stage)[0]).waivers
    assert rule.pattern == "unit tests/test_a.py::test_a"
