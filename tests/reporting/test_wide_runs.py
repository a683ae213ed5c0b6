"""What a page keeps of lists that are too long for it, and what it says of the rest."""

import html
import json
import math
import random
import re

import pytest

from collectors import Run
from reporting import create_report, load_run
from reporting.analysis.comparison.importance import by_importance
from reporting.analysis.sampling import representative_first
from reporting.cli import main
from reporting.html import payload
from reporting.html.run import learning

from .runs import record
from .stores import Job, write


def page_of(folder, *options):
    path = folder.parent / "page.html"
    assert main([str(folder), "-o", str(path), *map(str, options)]) == 0
    page = path.read_text()
    assert "could not be built" not in page
    return page


def between(page, start, end):
    return html.unescape(page.partition(start)[2].partition(end)[0])


def offered(page):
    return re.findall(r'<option value="(.*?)"', between(page, '<select name="metrics"', "</select>"))


def fact_names(text):
    return re.findall(r'<th scope="row">(.*?)</th>', text)


def first_cells(text):
    return [int(number) for number in re.findall(r"<tr><td>(?:<span.*?</span>)?(\d+)</td>", text)]


def packed_series(page):
    return json.loads(page.partition('id="series">')[2].partition("</script>")[0])


def test_a_sample_of_names_has_each_prefix_and_family_and_both_ends():
    layers = [f"layer_{n}/{kind}" for n in range(1000) for kind in ("norm", "std")]
    words = [f"class/{a}{b}" for a in "abcdefghij" for b in "abcdefghij"]
    names = [*layers, *words, "lr", "system/load"]
    order = representative_first(names)
    assert sorted(order) == sorted(names)
    assert {"lr", "system/load", "class/aa", "class/jj", "layer_0/norm", "layer_999/norm"} <= set(order[:12])
    assert {"layer_0/std", "layer_512/norm"} <= set(order[:20])


@pytest.mark.parametrize(
    ("values", "score"),
    [
        ([n / 30 for n in range(30)], lambda value: value),
        ([10 ** (-n / 6) for n in range(30)], lambda value: abs(math.log10(value) + 2.4)),
        (["adam", "sgd", None] * 10, lambda value: (value == "sgd") + (value is None) * 1e9),
    ],
)
def test_the_parameter_that_decides_the_score_is_found_among_a_thousand(values, score):
    noise = random.Random(0)
    scored = [
        ({f"p{n}": noise.random() for n in range(1000)} | {"path": f"/{run}", "real": value}, score(value))
        for run, value in enumerate(values)
    ]
    scored.append(({"real": math.nan}, None))
    assert by_importance(list(scored[0][0]), scored)[0] == "real"
    assert by_importance(["p0", "real"], scored) == ["p0", "real"]


def test_of_many_curves_those_that_matter_stay(folder, monkeypatch):
    monkeypatch.setattr(learning, "_MOST_CURVES", 30)
    with Run(folder, system=False) as run:
        for step in range(20):
            values = {f"{kind}/{n}": n + step for kind in ("norm", "std") for n in range(200)}
            scores = {f"head/{n}/loss": math.nan if n == 77 and step > 9 else 1 / (step + 1) for n in range(100)}
            run.log(values | scores | {"lr": 0.1, "loss": 1 / (step + 1)})
    page = page_of(folder)
    names = offered(page)
    assert len(names) == 30 and "norm/77" not in names
    assert {"loss", "lr", "head/77/loss", "norm/0", "norm/199", "std/0", "std/199"} <= set(names)
    assert "Showing 30 of 502 curves" in page and "--metric NAME draws any one" in page
    assert "norm/77" in offered(page_of(folder, "--metric", "norm/77"))
    assert load_run(folder).metrics.metric.nunique() == 502


def test_attempts_and_ranks_take_room_from_other_curves(folder, monkeypatch):
    monkeypatch.setattr(learning, "MOST_PARTS", 12)

    def job(attempt, rank):
        values = [{"loss": 9 - step + rank} | {f"x/{n}": rank + step for n in range(9)} for step in range(3)]
        place = {"rank": rank, "world_size": 2, "launch": "job", "restart": attempt}
        return Job(f"{attempt}-{rank}", 10 * attempt, values, first_step=3 * attempt, status="failed", **place)

    page = page_of(write(folder, *(job(attempt, rank) for attempt in range(3) for rank in range(2))))
    assert "Showing 4 of 10 curves" in page and "loss" in offered(page)
    assert "own values are left out for 2 of the metrics here" in between(page, 'id="learning"', "</section>")


def test_curves_that_do_not_compress_are_thinned_further_but_not_the_main_one(folder, monkeypatch):
    monkeypatch.setitem(payload._BUDGETS, "metrics", payload.Budget(80_000, 250, 400_000, 100_000))
    noise = random.Random(0)
    with Run(folder, system=False) as run:
        for _ in range(1000):
            run.log({name: noise.random() for name in ("loss", *(f"x/{n}" for n in range(30)))})
    loss, *others = series = packed_series(page_of(folder))
    assert sum(len(one["data"]) for one in series) <= 100_000
    assert loss["parts"][0][2] == 1000 and all(50 < one["parts"][0][2] < 500 for one in others)


def test_single_values_texts_and_parameters_are_cut_and_counted(folder):
    params = {"layers": {str(n): n for n in range(2000)}, "lr": 0.1}
    with Run(folder, params, system=False) as run:
        run.log({f"item/{n}": n for n in range(600)} | {"total": 7})
        run.log({f"answer/{n}": "word " * 900 for n in range(600)})
    page = page_of(folder)
    values = between(page, "<h3>Single values", "</p>")
    assert len(values) < 120_000 and all(f"<td>{name}</td>" in values for name in ("total", "item/599", "answer/599"))
    assert f"Showing {values.count('<tr><td>')} of 1,201 values" in values
    assert "load_run(folder).metrics and .texts have them all" in values and len(load_run(folder).texts) == 600
    names = fact_names(between(page, "<h3>Parameters", "<h3>Provenance"))
    assert len(names) == 500 and {"lr", "layers/0", "layers/1999"} <= set(names)
    count = f"Showing 500 of {len(load_run(folder).params) - 1 + 2000:,} parameters"
    assert count in page and count in load_run(folder)._repr_html_()


def test_a_small_run_leaves_nothing_out(folder):
    page = create_report(record(folder, [3, 2, 1], {"lr": 0.1})).read_text()
    assert not re.search(r"Showing \d|Offering \d|left out", between(page, "<main>", "</main>"))


def test_of_many_attempts_the_first_the_last_and_the_failed_stay(folder):
    failed = range(1, 600, 7)
    jobs = [
        Job(f"a{n}", 3 * n, [1 / (n + 1)], first_step=n, status="failed" if n in failed else "finished")
        for n in range(600)
    ]
    page = page_of(write(folder, *jobs), "--json", folder.parent / "numbers.json")
    section = between(page, '<section id="attempts">', "</section>")
    rows = first_cells(section)
    assert len(rows) == 520 and {0, 599, *failed} <= set(rows) and "Showing 500 of 580 earlier attempts" in section
    assert "Showing 54 of 86 failures" in section
    assert [f"Traceback of a{n}<" in section for n in (1, 8, 596)] == [True, False, True]
    assert json.loads((folder.parent / "numbers.json").read_text())["timeline"][8]["error"] == "Traceback of a8"


def test_of_many_trainings_the_best_and_the_broken_stay(folder):
    def job(n):
        params = {f"p{k}": (n * 7919 + k) ** 2 % 101 for k in range(20)} | {"lr": n}
        return Job(
            f"t{n}", 3 * n, [n + 1], params, pid=1, new_training=n > 0, status="failed" if n > 319 else "finished"
        )

    section = between(page_of(write(folder, *map(job, range(350)))), '<section id="trainings">', "</section>")
    assert first_cells(section) == [*range(270), *range(320, 350)] and ">lr</th>" in section
    for count in ("300 of 350 trainings", "12 of 21 parameters", "20 of 29 tracebacks"):
        assert f"Showing {count}" in section


def test_seed_groups_and_a_baseline_with_many_parameters(folder):
    for side in (0, 1):
        for seed in (0, 1):
            params = {f"{kind}/{n}": n + side * (kind == "own") for kind in ("own", "same") for n in range(700)}
            record(folder / str(side) / str(seed), [3, 1 + side + seed / 10], params | {"seed": seed})
    page = page_of(folder)
    assert "Showing 12 of 700 parameters of each setting" in page
    assert between(page, '<section id="seeds">', "</section>").count("own/") == 24
    assert len(fact_names(between(page, '<details id="constant">', "</details>"))) == 500
    sides = between(page_of(folder / "1", "--baseline", folder / "0"), '<section id="sides">', "</section>")
    assert re.search("Showing 500 of 70. differences", sides) and re.search("Showing 500 of 7.. values", sides)
    assert "<td>own/699</td>" in sides and "status" in fact_names(sides)


def test_the_terminal_counts_the_main_metrics_that_it_leaves_out(folder, capsys):
    with Run(folder, system=False) as run:
        for step in range(3):
            run.log({f"accuracy/class_{n}": step / 4 for n in range(100)})
    page_of(folder)
    printed = capsys.readouterr().out
    assert printed.count("accuracy/class_") < 10 and "and 94 more main metrics; --json has them all" in printed
