import re

import pytest

from reporting import load_run

from .helpers import ROOT, documents, values

SAMPLES = ROOT / "sample_runs"


@pytest.mark.parametrize(("name", "epochs"), [("keras", 15), ("torch", 12)])
def test_sample_runs_load_whole(name, epochs):
    run = load_run(SAMPLES / name)
    assert (run.status, run.warnings, list(run.nodes)) == ("finished", [], ["node-1"])
    assert len(values(run, "epoch/val_accuracy")) == epochs
    assert values(run, "epoch/val_accuracy")[-1] > 0.9


def test_sample_runs_hold_no_absolute_path():
    stores = list(SAMPLES.rglob("*.json"))
    assert stores
    assert not [path for path in stores if re.search(r"""['"]/\w+/""", str(documents(path)))]
