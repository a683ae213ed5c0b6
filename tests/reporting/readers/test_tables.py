import json
import math
import os
import re

import pytest

from collectors import Run
from reporting import create_report, findings, load_run, load_runs
from reporting.cli import main

from ...helpers import values

CLEAN = "epoch,loss,val_loss\n0,2.53125,2.75625\n1,1.23425,1.54375\n2,0.56125,1.25625\n"
LINES = "".join(json.dumps({"step": n, "loss": 1 / (n + 1)}) + "\n" for n in range(3))
SMI = """timestamp, power.draw [W], memory.used [MiB]
2026/01/02 03:04:05.100, 70.25 W, 10 MiB
2026/01/02 03:04:06.100, 80.75 W, 20 MiB
"""
STATE = json.dumps({"global_step": 2, "log_history": [{"loss": 2.5, "step": 1}, {"loss": 1.5, "step": 2}]}, indent=2)

ANY_TEXT = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "cr cr lf": lambda text: text.replace("\n", "\r\r\n").encode(),
    "empty rows": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "upper case": lambda text: text.upper().encode(),
}
TABLES = {
    "semicolons": lambda text: re.sub(r"(?<=; |\d;)(\d+)\.", r"\1,", text.replace(",", ";")).encode(),
    "tabs": lambda text: text.replace(",", "\t").encode(),
    "title": lambda text: f"Epoch results, März 2026\n,,\n{text}".encode("cp1252"),
    "repeated header": lambda text: text.replace("\n", f"\n{text.splitlines()[0]}\n", 2).encode(),
    "separators only": lambda text: (text + ",,\n").encode(),
    "trailing separator": lambda text: text.replace("\n", ",\n").encode(),
}


def read(tmp_path, content, name="log.txt"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_run(tmp_path / name)


def same(a, b):
    return a.metrics.equals(b.metrics) and a.system.equals(b.system) and len(a.metrics) + len(a.system) > 0


@pytest.mark.parametrize(
    ("text", "change"),
    [(text, change) for text in (CLEAN, LINES, SMI, STATE) for change in ANY_TEXT]
    + [(text, change) for text in (CLEAN, SMI) for change in TABLES],
    ids=lambda value: value[:12],
)
def test_a_resaved_file_gives_the_clean_ones_result(tmp_path, text, change):
    run = read(tmp_path, (ANY_TEXT | TABLES)[change](text))
    assert same(run, read(tmp_path, text))
    assert run.warnings == []


@pytest.mark.parametrize(
    ("text", "tail"),
    [
        (CLEAN, "3,0.4"),
        (CLEAN, "3,0.41235,1."),
        (CLEAN, "3,0.41235,"),
        (LINES, '{"step": 3, "lo'),
        (SMI, "2026/01/02 03:0"),
    ],
)
def test_a_half_written_last_line_is_left_out_and_named(tmp_path, text, tail):
    run = read(tmp_path, text + tail)
    assert same(run, read(tmp_path, text))
    assert "half-written" in run.warnings[0]


def test_what_is_ambiguous_or_wrong_is_said(tmp_path):
    with pytest.raises(ValueError, match=r"log\.txt, line 2: '1,234'.*decimal comma"):
        read(tmp_path, "step;loss\n0;1,234\n")
    run = read(tmp_path, "step,loss\n0,1.5\n1,#VALUE!\n2,0,5\n3,nan\n4,NA\nTotal,9\n")
    assert repr(values(run, "loss")) == "[1.5, nan]"
    assert all(text in " ".join(run.warnings) for text in ("'#VALUE!'", "line 3", "line 4", "'Total'"))
    with pytest.raises(ValueError, match="header line"):
        read(tmp_path, SMI.partition("\n")[2])


@pytest.mark.parametrize(
    ("text", "metric", "attempts"),
    [
        ("epoch,loss\n0,1\n1,1\n2,1\n0,1\n0,1\n1,1\n", "loss", [0, 0, 0, 1, 2, 2]),
        ("step,loss,val_loss\n10,1,\n0,,1\n20,1,\n1,,1\n", "val_loss", [0, 0]),
        ("epoch,step,loss\n0,0,1\n0,1,1\n1,0,1\n1,1,1\n0,0,1\n", "loss", [0, 0, 0, 0, 1]),
        ("epoch,loss\n0,1\n0,1\n1,1\n1,1\n", "loss", [0, 0, 0, 0]),
        ("epoch,split,loss\n0,train,1\n0,val,1\n1,train,1\n1,val,1\n", "val/loss", [0, 0]),
        ("step,metric,value\n0,loss,1\n0,acc,1\n1,loss,1\n", "loss", [0, 0]),
    ],
)
def test_a_counter_that_starts_again_is_an_attempt(tmp_path, text, metric, attempts):
    run = read(tmp_path, text)
    assert values(run, metric, "attempt") == attempts
    assert run.status == "unknown" and math.isnan(run.metrics.time.max())


def test_several_logs_are_several_runs_and_get_findings(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    (tmp_path / "b.log").write_text(CLEAN + "3,nan,nan\n")
    (tmp_path / "empty.csv").touch()
    assert {run.name: [one.kind for one in findings(run)] for run in load_runs(tmp_path)} == {
        "a.csv": [],
        "b.log": ["diverged"],
    }
    assert "a.csv wins" in create_report(tmp_path).read_text()


def test_unrelated_files_are_no_runs(tmp_path, capsys):
    (tmp_path / "model.pt").write_bytes(os.urandom(1000))
    (tmp_path / "config.json").write_text(
        json.dumps({"epochs": 3, "lr": 0.1, "train": {"steps": 1}, "b": {"steps": 2}}, indent=1)
    )
    (tmp_path / "args.json").write_text(json.dumps({"epochs": 3, "lr": 0.1}))
    (tmp_path / "prompts.jsonl").write_text('{"text": "one step, then the next"}\n' * 9)
    (tmp_path / "notes.txt").write_text("step, by step\nwe go, on\n")
    (tmp_path / "eeg.csv").write_text("epoch,channel,volts\n" + "1,3,0.5\n" * 500)
    with open(tmp_path / "samples.csv", "w") as file:
        file.write("step,x,y\n" + "".join(f"{n},1,2\n" for n in range(20_000)))
        file.truncate(10 * 2**30)
    (tmp_path / "loop").symlink_to(tmp_path)
    assert main([str(tmp_path)]) == 2
    assert "looked for" in capsys.readouterr().err


def test_a_gpu_log_joins_the_run_beside_it(tmp_path):
    (tmp_path / "log.csv").write_text(CLEAN)
    rows = [f"2026/01/02 03:04:0{n}.10{card}, {70 + card}.5 W, [N/A]\n" for n in range(5) for card in range(2)]
    (tmp_path / "gpus.csv").write_text(SMI.partition("\n")[0] + "\n" + "".join(rows))
    (run,) = load_runs(tmp_path)
    assert run.system.groupby("metric").value.agg(list).to_dict() == {
        "gpu_0/power": [70_500] * 5,
        "gpu_1/power": [71_500] * 5,
    }
    assert len(values(run, "loss")) == 3
    assert "568 J" in create_report(tmp_path).read_text()


def test_logs_in_a_run_folder_join_it_and_count_once(folder):
    with Run(folder) as run:
        for loss in (2.53125, 1.23425, 0.56125):
            run.log({"loss": loss})
    (folder / "deep" / "er").mkdir(parents=True)
    (folder / "deep" / "er" / "history.csv").write_text(CLEAN)
    (run,) = load_runs(folder)
    assert (run.status, run.metrics.groupby("metric").size().to_dict()) == ("finished", {"loss": 3, "val_loss": 3})
