import json
import math

import pytest

from reporting import compare, create_report, load_run, load_runs

from ...helpers import values

SMI = {
    "power.draw [W]": ("power", 1000),
    "utilization.gpu [%]": ("utilization/gpu", 1),
    "memory.used [MiB]": ("memory/used", 2**20),
}


def test_every_expected_value(shared):
    root = shared / "real-logs"
    expected = json.loads((root / "EXPECTED.json").read_text())
    assert expected
    for case in expected:
        path, metric, scale = root / case["set"] / case["run"], case["metric"], 1
        if case["set"].startswith("nvidia-smi"):
            name, scale = SMI[metric]
            found = load_run(path).system.query(f"metric == 'gpu_0/{name}'").value.tolist()
        elif case["run"] in ("train", "validation"):
            found = values(load_run(path.parent), f"{case['run']}/{metric}")
        else:
            found = values(load_run(path), metric)
        ends = [scale * float(case[end]) for end in ("first", "last")]
        assert (len(found), [found[0], found[-1]]) == (case["points"], pytest.approx(ends, rel=1e-12, nan_ok=True)), (
            case
        )


def test_every_set_gets_a_report_and_the_right_runs(shared, tmp_path):
    root = shared / "real-logs"
    counts = {"dot-log-crlf": 2, "several-and-empty": 2, "gan-nan": 3, "sparse-rows": 3, "units-in-cells": 2}
    counts |= {"one-line-trials": 3, "rllib-two-rates": 2, "torch-duplicate-steps": 2}
    for folder in root.glob("*/*"):
        if folder.name == "no-header-nounits":
            with pytest.raises(ValueError, match=r"gpu_stats\.csv.*header line"):
                load_run(folder)
            continue
        runs = load_runs(folder)
        assert (len(runs), [run.warnings for run in runs if run.warnings]) == (counts.get(folder.name, 1), []), folder
        assert create_report(folder, tmp_path / "report.html").stat().st_size < 3e6
    create_report(root, tmp_path / "all.html")
    assert values(load_run(root / "keras-csv/appended-restarts"), "loss", "attempt") == [0, 0, 1, 2, 2, 2, *[3] * 10]
    assert load_run(root / "lightning/python-tagged-hparams").params["config"]["__dict__"]["hidden_dim"] == 2048
    assert "lr" in compare(load_runs(root / "ray-tune/rllib-two-rates"))
    unfinished = load_run(root / "hf-trainer/unfinished")
    assert unfinished.status == "unknown" and math.isnan(unfinished.metrics.time.max())
