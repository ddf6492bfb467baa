"""The benchmark's rules, on contenders whose times are given, and its way of calling Ingot."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

from benchmarks import contenders, page, report
from benchmarks.artifacts import NotRun
from benchmarks.contenders import Contender
from benchmarks.measuring import measure
from benchmarks.models import Model
from benchmarks.suites import SUITES

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"


def taking(microseconds, offset=0):
    return lambda model, _: Contender(
        lambda: [x + offset for x in model.expected], lambda _: microseconds
    )


def absent(model, threads):
    raise NotRun("it is absent")


@pytest.fixture
def results():
    entrants = dict(
        ingot=taking(200),
        eager=taking(160),
        torchscript=taking(130),
        nativert=absent,
        onnxruntime=taking(100),
        openvino=taking(1, offset=1),
    )
    with torch.no_grad():
        return measure(Model("policy_mlp"), 1, entrants, rounds=5, seconds=1)


def test_slow_peers_get_fewer_turns_and_wrong_ones_none(results):
    assert [len(result.rounds_us) for result in results] == [5, 1, 2, 0, 5, 0]


def test_the_table_shows_losses_absences_and_failures(results):
    text = report.markdown("standard", [asdict(result) for result in results])
    assert "| 200 | 160 | 130 | **100** | failed | **0.50x, a loss** |" in text
    assert "NativeRT" not in text
    assert "OpenVINO failed on policy_mlp" in text


def test_publishing_rewrites_only_the_saved_suites(results, tmp_path):
    copy = Path(shutil.copy(PAGE, tmp_path))
    saved = dict(environment=dict(CPU="an abacus"), rows=[asdict(result) for result in results])
    (tmp_path / "standard.json").write_text(json.dumps(saved))
    page.publish(tmp_path, copy)
    text, rest = copy.read_text(), "<!-- end of standard -->"
    assert "- CPU: an abacus" in text and "| policy_mlp | 200 |" in text
    assert text.partition(rest)[2] == PAGE.read_text().partition(rest)[2]
    assert "0.50x, a loss" in ElementTree.parse(copy.with_suffix(".svg")).getroot().itertext()


def test_the_page_has_a_place_for_every_suite():
    for suite in SUITES:
        assert "new figures" in page.replace_part(PAGE.read_text(), suite, "new figures")


def test_a_dynamic_build_is_checked_and_timed_at_another_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model = Model("recommender").at_batch(3).dynamic()
    assert [tuple(x.shape) for x in model.inputs] == [(3, 13), (8, 3, 4)]
    with torch.no_grad():
        (result,) = measure(model, 1, dict(ingot=contenders.ingot), rounds=2, seconds=0.01)
    assert result.failure is None
    assert result.error < 1e-5 and len(result.rounds_us) == 2
