import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from reporting import compare, findings, load_run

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


@pytest.mark.slow
def test_the_demo_shows_what_it_promises(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([SAMPLES / "demo", tmp_path], env={**os.environ, "PATH": path}, check=True, timeout=600)
    assert len(list(tmp_path.glob("*/report.html"))) == 4
    assert values(load_run(tmp_path / "healthy"), "val_accuracy")[-1] > 0.9

    bug = findings(load_run(tmp_path / "silent-bug"))[0]
    assert (bug.kind, bug.layers) == ("untrained_weights", ["head"])

    killed, hung, *_ = findings(load_run(tmp_path / "hang"))
    assert (killed.kind, hung.kind) == ("killed", "hung")
    assert "SIGTERM" in killed.title and "Rank 1 was at hang.py:" in hung.title and "next_shard.get()" in hung.title

    assert list(compare(tmp_path / "comparison").lr) == [3e-3] * 3 + [3e-4] * 3 + [3e-5] * 3
