"""The curves of a comparison: groups, and runs that log different metrics."""

import math
import statistics

from reporting.cli import main

from ..reporting.runs import record
from ..reporting.stores import Job, write
from .test_comparison import drawn, listed
from .test_export import copied, picture, rows, words


def headings(reader):
    return reader.page.locator(".board .group b").all_text_contents()


def seeds(folder):
    runs = {0.1: [[4, 2, 1], [6, 4, 3, 2], [1, 1e9, math.nan]], 0.5: [[9, 8, 7], [9, 8, 5]], 9: [[9, math.nan]] * 2}
    for lr, curves in runs.items():
        for seed, losses in enumerate(curves):
            record(folder / f"{lr}-{seed}", losses, {"lr": lr, "seed": seed})
    return folder


def test_seeds_are_drawn_as_a_mean_and_a_band_without_those_that_diverged(read, folder):
    reader = read(seeds(folder))
    assert headings(reader) == ["lr=0.1", "lr=0.5", "lr=9"]
    assert "3 runs · mean 1.5 ± 0.7071 · 1 not counted" in reader.text(".board")
    assert reader.line("lr=0.1 (mean of 2)", "#overlay") == {"x": [0, 1, 2, 3], "y": [5, 3, 2, 2]}
    plot = reader.plot("#overlay")
    assert {"x": [0, 1, 2, 3], "y1": [4, 2, 1, 2], "y2": [6, 4, 3, 2]} in plot["sources"]["unnamed"]
    assert plot["y"][1] < 10 and any(label.startswith("9-0") for label in drawn(reader))
    assert "3 runs that diverged are in no mean" in reader.text("#overlay")
    head, *body = reader.download("#overlay")
    assert head == ["run", "label", "metric", "attempt", "step", "value", "lowest", "highest", "runs"]
    assert ["mean of 2", "lr=0.1", "val_loss", "", "3", "2", "2", "2", "1"] in body

    reader.page.uncheck("[aria-label='Draw the group lr=9']")
    reader.page.uncheck("[aria-label='Draw 0.5-0']")
    reader.page.fill("[name=filter]", "seed<2")
    reader.settle()
    for _ in range(2):
        assert drawn(reader) == ["lr=0.1 (mean of 2)", "lr=0.5 (0.5-1)"]
        reader.reload()
    svg = picture(reader, "#overlay .menu-button")
    assert "lr=0.1 (mean of 2)" in words(svg) and any(node.get("d", "").endswith("z") for node in svg.iter())
    reader.page.select_option("[name=group]", "")
    reader.settle()
    reader.reload()
    assert not headings(reader) and len(drawn(reader)) == len(listed(reader)) == 6


def test_runs_with_other_steps_or_a_restart_share_a_mean(read, folder):
    for name, text in (("even", "0,8\n4,4\n8,0"), ("odd", "2,10\n6,2")):
        (folder / name).mkdir(parents=True)
        (folder / name / "log.csv").write_text(f"step,val_loss\n{text}\n")
    write(folder / "again", Job("a", 0, [8, 7, 99], status="failed"), Job("b", 9, [6, 5], first_step=2))
    reader = read(folder)
    reader.page.select_option("[name=group]", "status")
    reader.settle()
    assert reader.line("status=unknown (mean of 2)", "#overlay") == {"x": [0, 2, 4, 6, 8], "y": [8, 8, 5, 2, 0]}
    write(folder / "once", Job("a", 0, [2, 1, 0, 1]))
    reader = read(folder)
    reader.go_to("group=status")
    assert reader.line("status=finished (mean of 2)", "#overlay") == {"x": [0, 1, 2, 3], "y": [5, 4, 3, 3]}


def test_any_parameter_groups_and_one_with_many_values_in_ranges(read, folder):
    for index in range(18):
        write(folder / f"run-{index}", Job("a", 0, [30, index], {"lr": index + 1} | ({"act": "relu"} if index else {})))
    reader = read(folder)
    assert not headings(reader)
    reader.page.select_option("[name=group]", label="act")
    reader.settle()
    assert drawn(reader) == ["no act (run-0)", "act=relu (mean of 17)"]
    reader.page.select_option("[name=group]", label="lr")
    reader.settle()
    assert drawn(reader) == [f"lr {low} to {low + 2} (mean of 3)" for low in range(1, 18, 3)]


def test_groups_of_a_long_table_start_folded_and_are_copied_whole(read, folder):
    for index in range(102):
        write(folder / f"run-{index}", Job("a", 0, [index], {"act": ["relu", "gelu"][index % 2]}))
    reader = read(folder)
    reader.page.select_option("[name=group]", label="act")
    assert headings(reader) == ["act=relu", "act=gelu"] and not listed(reader)
    reader.page.click(".group >> text=act=gelu")
    assert listed(reader) == [f"run-{index}" for index in range(1, 102, 2)]
    assert [row[1] for row in rows(copied(reader, "#leaderboard", "CSV"))[1:]] == [
        f"run-{index}" for first in (0, 1) for index in range(first, 102, 2)
    ]


def test_the_mean_of_thinned_curves_does_not_follow_their_extremes(read, folder):
    for index in range(2):
        (folder / str(index)).mkdir(parents=True)
        lines = (f"{step},{101 if step % 100 == 50 else 1}" for step in range(400_000))
        (folder / str(index) / "log.csv").write_text("\n".join(["step,val_loss", *lines]))
    reader = read(folder)
    reader.go_to("group=status")
    assert "thinned curves" in reader.text("#overlay")
    assert statistics.mean(reader.line("status=unknown (mean of 2)", "#overlay")["y"]) < 15


def test_a_run_without_the_chosen_metric_shows_its_main_curve(read, folder):
    write(folder / "wide", Job("a", 0, [{"val_loss": 3 - n} | {f"m{k}": k for k in range(20)} for n in range(2)]))
    record(folder / "spelt", [4, 3], metric="eval_loss")
    for index in range(25):
        record(folder / f"more-{index}", [9, 8])
    record(folder / "tune", [10, 20, 30], metric="episode_reward_mean")
    reader = read(folder)
    assert "spelt · eval_loss" in drawn(reader) and not reader.page.locator("#main-curves figure").count()
    reader.page.check("[aria-label='Draw tune']")
    reader.settle()
    assert "No val_loss was logged by tune" in reader.text("#overlay")
    assert reader.line("tune", "#main-curves")["y"] == [10, 20, 30]
    names = {(row[0], row[2]) for row in reader.download("#overlay")}
    assert {("wide", "val_loss"), ("spelt", "eval_loss"), ("tune", "episode_reward_mean")} <= names
    reader.page.fill("[name=filter]", "tune")
    reader.settle()
    assert reader.text("#overlay .title") == "episode_reward_mean" and drawn(reader) == ["tune"]
    assert not reader.page.locator("#main-curves figure").count()


def test_the_sides_of_a_gate_are_groups_and_the_baseline_is_marked(read, folder, tmp_path):
    for side, loss in (("old", 2), ("new", 1)):
        for seed in range(2):
            record(folder / side / f"{side}{seed}", [5, loss + seed], {"seed": seed})
    assert main([str(folder / "new"), "--baseline", str(folder / "old"), "-o", str(tmp_path / "r.html")]) == 0
    reader = read(tmp_path / "r.html")
    assert drawn(reader) == ["candidate (mean of 2)", "baseline (mean of 2)"]
    reader.go_to("group=")
    assert ["old0", "old0 (baseline): seed=0", "val_loss"] in [row[:3] for row in reader.download("#overlay")]
