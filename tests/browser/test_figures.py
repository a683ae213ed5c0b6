"""The comparison's shares, scatter plots, parallel coordinates, trade-offs and pictures."""

import csv
import io
import json
import math

import numpy as np
import pytest

from collectors import Run
from collectors.media import Image
from reporting.analysis.comparison.outcome import compare_runs
from reporting.cli import main
from reporting.html.comparison import comparison_page, pictures
from reporting.model.code import Code

from ..reporting.analysis.test_trade_offs import run as costly_run
from ..reporting.runs import record
from .test_export import picture, saved, words

RATE = "train_loop_config/optimizer/settings/learning_rate"
# Each label of a figure that covers another, or that the figure cuts off.
ILLEGIBLE = """() => [...document.querySelectorAll(".run-figures :is(.figure, .parallel)")].flatMap((figure) => {
    const frame = figure.getBoundingClientRect();
    const boxes = [...figure.querySelectorAll("text")].map((text) => [text.textContent, text.getBoundingClientRect()]);
    const covers = (a, b) => a.left < b.right && b.left < a.right && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
    const isCut = (box) => box.left < frame.left - 2 || box.right > frame.right + 2;
    return boxes.filter(([, a]) => isCut(a) || boxes.some(([, b]) => a !== b && covers(a, b))).map(([text]) => text);
})"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Only the last of 17 parameters matters, and its best value is in the middle."""
    folder, random = tmp_path_factory.mktemp("sweep"), np.random.default_rng(0)
    for index in range(30):
        params = {f"option_{n}": random.random() for n in range(14)}
        params["data"] = f"/datasets/imagenet/processed/shards/version_{random.integers(3)}"
        params |= {"warmup": int(random.choice([5, 20, 100]))} if index else {}
        params[RATE] = 10 ** (index / 10 - 4)
        scores = {3: [0.1], 4: [0.995, math.nan]}.get(index, [0.9914 - abs(index - 15) / 20_000])
        record(folder / f"run-{index}", scores, params, metric="val_accuracy")
    assert main([str(folder), "--json", str(folder / "numbers.json")]) == 0
    return folder / "report.html"


def page_of(runs, path):
    page = comparison_page("runs", compare_runs(runs, None, None, None), [])
    assert page.faults == []
    path.write_text(page.html, "utf-8")
    return path


def rows(reader, button):
    return list(csv.reader(io.StringIO(saved(reader, button, "CSV").decode("utf-8-sig"))))


def labels(reader, figure):
    return reader.page.locator(f"{figure} text").all_text_contents()


def test_the_parameter_that_matters_leads_with_its_share(read, report):
    reader = read(report)
    numbers = json.loads(report.with_name("numbers.json").read_text())["importance"]
    first, *others = numbers["params"]
    assert (first["name"], first["verdict"]) == (RATE, "clear") and {one["verdict"] for one in others} == {"chance"}
    assert f"{RATE} explains {first['share']:.0%} of the variation" in reader.text("#parameters")
    assert "Showing 12 of 17 parameters" in reader.text("#parameters")
    figure = "#parameters .figure:first-child"
    assert RATE in reader.text(figure) and {"diverged", "≤ 0.1", "0.9908", "0.9912"} <= set(labels(reader, figure))
    reader.page.locator(f"{figure} circle.winner").hover()
    title = reader.page.locator(f"{figure} circle.winner title").text_content()
    assert title.splitlines() == ["run-15", "best val_accuracy: 0.9914", f"{RATE}: 0.0031623"]


def test_every_figure_saves_as_svg_png_and_csv(read, report):
    reader = read(report, color_scheme="dark")
    shares, scatter, trade_off = ".shares .menu-button", ".figures .menu-button", "#trade-offs .figure .menu-button"
    parallel = "#parameters > .tools-above .menu-button"
    for button, word in ((shares, "beyond chance"), (scatter, RATE), (parallel, "diverged"), (trade_off, "run-15")):
        assert word in words(picture(reader, button))
    assert saved(reader, shares, "PNG").startswith(b"\x89PNG")
    assert rows(reader, shares)[1][::2] == [RATE, "beyond chance"]
    assert rows(reader, trade_off)[0] == ["run", "best val_accuracy", "duration (s)", "best trade-off"]
    assert [len(row) for row in rows(reader, parallel)] == [9] * 31
    reader.page.fill("[name=filter]", "run-15")
    assert rows(reader, scatter) == [["run", "best val_accuracy", RATE], ["run-15", "0.9914", repr(10**-2.5)]]


@pytest.mark.parametrize("width", [360, 1400])
def test_long_names_and_values_stay_legible(read, folder, width):
    for index in range(6):
        params = {f"{RATE}_{end}": value for end, value in (("first", index % 2), ("second", index % 3))}
        params |= {"data": f"/datasets/imagenet/processed/shards/version_{index % 4}"}
        params |= {"beta": [0.9, 0.9995, 0.9999, 0.99999][index % 4]} | ({"warmup": 5 * index} if index else {})
        record(folder / f"PPO_CartPole-v1_5f3a1_{index:05}_{index}_lr=0.0001_2024-05-01", [1234567.8 + index], params)
    reader = read(folder, width=width)
    assert reader.page.evaluate(ILLEGIBLE) == [] and not reader.scrolls_sideways()
    for figure in (".figures", ".parallel"):
        assert {"0.9995", "0.9999", "0.99999", "not set", "25", "…/shards/version_3"} <= set(labels(reader, figure))
    score = reader.page.locator(".parallel .name").first
    assert score.text_content() == "val_loss" and 0 < score.bounding_box()["x"] < width / 4
    assert "too few runs to tell" in reader.text("#parameters")


def test_parameters_are_not_the_cause_where_they_moved_together_or_the_code_differs(read, tmp_path):
    runs = [costly_run(f"run-{index}", 10, index + 1) for index in range(10)]
    for index, run in enumerate(runs):
        run.params = {"width": index, "heads": 2 * index}
        run.workers[0].code = Code("train.py", script_digest="gelu" if index < 5 else "silu")
    text = read(page_of(runs, tmp_path / "r.html")).text("#parameters")
    assert "width or heads goes with 100%" in text and "explains" not in text
    assert "cannot be told apart" in text and "no parameter can be given as the cause" in text


def test_the_best_trade_offs_are_marked_and_named(read, tmp_path):
    runs = [costly_run("hot", 600, 3, 700), costly_run("cool", 1200, 2, 100), costly_run("best", 2400, 1, 300)]
    reader = read(page_of([*runs, costly_run("wasteful", 2000, 2.5)], tmp_path / "r.html"))
    time, energy = reader.page.locator("#trade-offs .charts").all()
    assert time.locator("text.run").all_text_contents() == ["best", "cool", "hot"]
    assert time.locator("circle.front, circle.winner").count() == 3 and "40 min 0 s" in time.inner_text()
    assert energy.locator("td:first-child").all_text_contents() == ["best", "cool"]
    assert "3 of 4 runs have both a score and a measured GPU energy" in energy.inner_text()
    assert reader.page.locator("#pictures").count() == 0


def test_pictures_stand_side_by_side_and_their_sliders_move_together(read, folder, monkeypatch):
    random = np.random.default_rng(0)
    for index in range(14):
        with Run(folder / f"run-{index}", {"lr": index}, system=False) as run:
            for step in range(0, 9, 1 + index % 2):
                run.log({"val_loss": 20 - index, "samples": Image(random.random((24, 24, 3)))}, step=step)
    record(folder / "plain", [30])
    reader = read(folder)
    assert reader.page.locator("#pictures .title").all_text_contents() == [f"run-{n}" for n in range(13, 1, -1)]
    assert "best 12 of the 14 runs that logged it. 1 run did not log it" in reader.text("#pictures")
    reader.page.locator("#pictures input").first.fill("2")
    for _ in range(2):
        reader.settle()
        assert set(reader.page.locator("#pictures .unit").all_text_contents()) == {"step 4"}
        reader.reload()
    monkeypatch.setattr(pictures, "MOST_BYTES", 20_000)
    reader = read(folder, width=360)
    assert reader.page.locator("#pictures .title").all_text_contents() == ["run-13", "run-12", "run-11"]
    assert len(reader.page.locator("#pictures").inner_html()) < 22_000 and not reader.scrolls_sideways()
