"""The leaderboard's columns, filter and summaries, and what its address keeps."""

import shutil
from pathlib import Path

import pytest

from collectors import Run
from reporting import create_report
from reporting.html.comparison import summaries

from ..reporting.runs import record, sweep
from ..reporting.stores import Job, write
from .reader import Reader
from .test_comparison import drawn, listed
from .test_export import copied, picture, rows, saved, words

SAMPLES = Path(__file__).parents[2] / "sample_runs"
DATA = "/mnt/datasets/images/that/lie/in/a/rather/deep/folder/"


def table(reader):
    """The shown columns, by heading."""
    head, *body = rows(copied(reader, "#leaderboard", "CSV"))
    return {name: [row[place] for row in body] for place, name in enumerate(head)}


def colours(reader):
    swatches = reader.page.locator("#overlay .legend .swatch").all()
    return {label.split(":")[0]: one.get_attribute("style") for label, one in zip(drawn(reader), swatches, strict=True)}


@pytest.fixture(scope="module")
def study(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    runs = {
        "monday/a": ([0.5, 0.1], 0.27613849, 8, "finished"),
        "monday/b": ([0.5] * 99 + [0.15], 0.001, 16, "finished"),
        "friday/c": ([0.9, 0.7, 0.6, 0.4], 0.05, 1024, "pruned"),
    }
    for day, (name, (losses, lr, width, status)) in enumerate(runs.items()):
        params = {"lr": lr, "model": {"width": width}, "data": f"{DATA}v{day}", "epochs": 3, "sizes": [64, day]}
        values = [{"val_loss": loss, "val_accuracy": 1 - loss} for loss in losses]
        write(folder / name, Job(name, 86400 * day, values, params, status=status))
    reader = Reader(browser, create_report(folder))
    yield reader
    reader.page.context.close()
    assert reader.problems == []


@pytest.mark.parametrize(
    ("typed", "found", "hint"),
    [
        ("lr=0.276", "a", "rounded to 3 digits"),
        ("lr=0.27613849", "a", ""),
        ("lr = 1e-3", "b", ""),
        ("lr < 0.01", "b", ""),
        ("lr>=0.05 and lr<0.1", "c", ""),
        ("0.01 < lr <= 0.05", "c", ""),
        ("width=8 or width=1024", "ac", ""),
        ("monday width=8 or pruned", "a", ""),
        ("status='pruned'", "c", ""),
        ("sizes=[64, 1] monday", "b", ""),
        ("sizes=[64,2]", "c", ""),
        ("lr<", "abc", ""),
        ("status=pruned", "c", ""),
        ("Status != pruned", "ab", ""),
        ("width!=8", "bc", ""),
        ("model/width=1,024", "c", ""),
        ("duration>3s", "bc", ""),
        ("duration > 1 min 30 s lr<1", "b", ""),
        ("val_loss<0.2", "ab", ""),
        ("val_accuracy>0.87", "a", ""),
        ("monday", "ab", ""),
        ("folder/v2", "c", ""),
        (f"data={DATA}v1", "b", ""),
        ("lr=0.3", "", "lr goes from 0.001 to 0.27613849"),
        ("status=done", "", "Status is one of finished, pruned"),
        ("wdth=8", "", "No column is called “wdth”"),
        ("epochs=4", "", "epochs is 3 in every run"),
        ("duration>soon", "abc", "“soon” is no time"),
        ("sunday", "", "“sunday”"),
        ("monday pruned", "", "all of these together"),
    ],
)
def test_the_filter_gives_the_rows_or_a_hint(study, typed, found, hint):
    study.page.fill("[name=filter]", typed)
    assert "".join(listed(study)) == found
    said = study.page.locator(".filter-hint").text_content()
    assert hint in said and bool(hint) == bool(said)


def test_the_filter_takes_dates_as_they_are_shown(study):
    study.page.fill("[name=filter]", "")
    day = table(study)["Started (UTC)"][1].split()[0]
    for operator, found in (("=", ["b"]), (">", ["c"]), ("<=", ["a", "b"])):
        study.page.fill("[name=filter]", f"started{operator}{day}")
        assert listed(study) == found


def test_close_scores_and_long_paths_are_told_apart(read, folder):
    for index, score in enumerate([0.9995, 0.9999, 0.99999]):
        record(folder / f"run-{index}", [0.5, score], {"data": f"{DATA}v{index}", "beta": score}, metric="val_accuracy")
    reader = read(folder)
    assert all(f"/v{index}" in reader.text(".board") for index in range(3))
    found = table(reader)
    assert list(map(float, found["Best"])) == list(map(float, found["beta"])) == [0.99999, 0.9999, 0.9995]
    assert found["data"] == [f"{DATA}v{index}" for index in (2, 1, 0)]


def test_chosen_columns_are_copied_and_kept(read, folder):
    notes = "Tried <b>warm-up</b>, " + "and more " * 9
    for name, tags, loss in (("a", ["big", "new"], 1), ("b", ["bigger"], 2)):
        with Run(folder / "day" / name, {"lr": loss}, system=False, code=False, notes=notes + name, tags=tags) as run:
            run.log({"val_loss": loss, "val_accuracy": 1 / loss})
    reader = read(folder)
    found = table(reader)
    assert (found["Tags"], found["Notes"]) == (["big, new", "bigger"], [notes + "a", notes + "b"])
    assert "Duration" in found and "Path" not in found
    reader.page.click(".column-choice summary")
    for name in ("Duration", "Path", "Best val_accuracy"):
        reader.page.locator(".column-choice").get_by_label(name).click()
    reader.page.fill("[name=filter]", "tag=big")
    reader.settle()
    reader.go_to(reader.page.url.partition("#")[2])
    found = table(reader)
    assert "Duration" not in found and (found["Path"], found["Best val_accuracy"]) == (["day/a"], ["1"])
    assert "Duration" not in reader.text(".board")


def test_a_study_leads_with_its_final_values(read):
    found = table(read(SAMPLES / "sweep"))
    assert list(found)[3:5] == ["Final", "Best"] and found["Final"] != found["Best"]


def test_ticks_colours_and_the_summary_outlast_new_runs(read, folder):
    for name, loss in (("a", 1), ("b", 2), ("c", 3)):
        record(folder / "old" / name, [5, loss], {"lr": loss})
    reader = read(create_report(folder))
    before = colours(reader)
    reader.page.uncheck("[aria-label='Draw a']")
    reader.page.click(".board th >> text=lr")
    reader.page.click(".board a >> text=c")
    link = reader.page.locator(".board a >> text=b").get_attribute("href")
    reader.settle()
    assert colours(reader) == {"b": before["b"], "c": before["c"]}
    # It takes the lead, has another parameter, and makes the other b change its name.
    record(folder / "new" / "b", [5, 0.5], {"depth": 2, "lr": 9})
    create_report(folder)
    reader.reload()
    assert colours(reader) == {"old/b": before["b"], "c": before["c"]}
    assert listed(reader) == ["a", "old/b", "c", "new/b"] and reader.text(".run-summary:visible .path") == "path old/c"
    reader.go_to(link[1:])
    assert reader.text(".run-summary:visible .path") == "path old/b"
    assert reader.line("old/b: lr=2", ".run-summary.shown")["y"] == [5, 2]
    reader.page.click(".run-summary:visible >> text=close")
    assert not reader.page.locator(".run-summary:visible").count()


def test_the_colours_of_groups_outlast_new_groups(read, folder):
    def add(lr):
        for seed in range(2):
            record(folder / f"{lr}-{seed}", [5, lr + seed], {"lr": lr, "seed": seed})
        return create_report(folder)

    add(3)
    reader = read(add(4))
    reader.page.select_option("[name=group]", "param:lr")
    reader.settle()
    for lr in (2, 1):
        before = colours(reader)
        add(lr)
        reader.reload()
        assert before.items() < colours(reader).items() and len(set(colours(reader).values())) == len(before) + 1


def test_a_brief_summary_has_the_rows_figures_the_curve_and_the_error(read, folder, monkeypatch):
    monkeypatch.setattr(summaries, "MOST_IN_FULL", 1)
    reader = read(sweep(folder))
    reader.page.click(".board >> text=crashed")
    assert "ValueError: bad shape" in reader.text(".brief:visible pre")
    reader.page.click(".board >> text=slow")
    reader.settle()
    text = " ".join(reader.text(".brief:visible").split())
    assert "Best val_loss 2 " in text and "lr 0.0001" in text
    assert "slow: lr=0.0001, act=relu" in words(picture(reader, ".brief:visible figure .menu-button"))
    last = rows(saved(reader, ".brief:visible figure .menu-button", "CSV").decode())[-1]
    assert (last[0], last[2], last[-1]) == ("slow", "val_loss", "2")


def test_paths_are_masked_and_relative_to_what_was_asked_for(folder, tmp_path):
    (folder / "x" / "logs" / "api_key=hunter2hunter2").mkdir(parents=True)
    (folder / "x" / "logs" / "api_key=hunter2hunter2" / "log.csv").write_text("epoch,loss\n0,2\n1,1\n")
    shutil.copytree(record(folder / "y" / "logs" / "a", [2, 1]), folder / "x" / "logs" / "a")
    page = create_report([folder / "x" / "logs", folder / "y" / "logs"], tmp_path / "r.html").read_text()
    assert "<code>x/logs/a</code>" in page and "<code>y/logs/a</code>" in page and "<code>x/logs/api_key=" in page
    assert "hunter2" not in page and str(folder) not in page


@pytest.mark.parametrize("width", [360, 768, 1400])
def test_long_names_leave_the_score_in_view(read, folder, width):
    for index in range(2):
        name = f"train_a1b2c_0000{index}_batch_size=32,dropout=0.1234,lr=0.0123,momentum=0.9123_2024-05-12_19-52-15"
        record(folder / name, [2, 0.12345 + index], error=ValueError("a long reason " * 9))
    reader = read(folder, width=width)
    row = reader.page.locator(".board tbody tr").first
    name, status, score = (row.locator(part).first.bounding_box() for part in ("a", ".status", "td:nth-child(5)"))
    assert name["x"] + name["width"] <= status["x"] < score["x"] < score["x"] + score["width"] <= width - 14
    assert "00000" in row.locator("a").inner_text() and not reader.scrolls_sideways()
    reader.page.click(".column-choice summary")
    assert not reader.scrolls_sideways()
