"""Public logs of many tools give the values, parameters and headlines that their EXPECTED.json lists."""

import json

import pytest

from reporting import create_report, load_run, load_runs
from reporting.analysis.learning import judged_metric, score
from reporting.model.run_data import flatten

from ...helpers import ROOT, values

FOLDER = ROOT.parent / "shared" / "more-logs"
EXPECTED = json.loads((FOLDER / "EXPECTED.json").read_text()) if FOLDER.exists() else {}
FACTS_ARE_OF = {"sb3/monitor-lunar": "0.monitor.csv"}
ATTEMPTS = {"fastai/retinopathy": 4, "detectron2/mask-rcnn": 3}  # each start was appended to the same file

pytestmark = pytest.mark.skipif(not EXPECTED, reason="needs the public logs in ../shared/more-logs")


def load(case):
    return load_run(FOLDER / case / FACTS_ARE_OF.get(case, ""))


@pytest.mark.parametrize("case", [case for case in EXPECTED if EXPECTED[case]["metrics"]])
def test_values(case):
    run = load(case)
    for metric, wanted in EXPECTED[case]["metrics"].items():
        found = values(run, metric)
        assert len(found) == wanted["count"], metric
        assert [found[0], found[-1]] == pytest.approx([wanted["first"], wanted["last"]], rel=1e-12), metric


@pytest.mark.parametrize("case", [case for case in EXPECTED if EXPECTED[case]["params"]])
def test_parameters(case):
    params, wanted = flatten(load(case).params), EXPECTED[case]["params"]
    assert {name: params.get(name) for name in wanted} == wanted


@pytest.mark.parametrize("case", [case for case in EXPECTED if "headline" in EXPECTED[case]])
def test_headline(case):
    run = load(case)
    metric = judged_metric(run)
    assert {"metric": metric, "direction": score(run, metric).direction} == EXPECTED[case]["headline"]


@pytest.mark.parametrize("case", EXPECTED)
def test_it_is_one_run_of_one_attempt_and_gets_a_report(case, tmp_path):
    (run,) = load_runs(FOLDER / case)
    assert len(run.attempts) <= ATTEMPTS.get(case, 1)
    assert create_report(FOLDER / case, tmp_path / "report.html").stat().st_size < 3e6
