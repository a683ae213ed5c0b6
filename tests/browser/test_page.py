import pytest

from collectors import HostLogger, NodeLogger, Run
from reporting import create_report

from ..helpers import ROOT, rewrite

SAMPLES = ROOT / "sample_runs"
NASTY = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "\"q\" 'q' &amp;",
    "$$x^2$$",
    "<!--",
    "a  b",
]


def test_the_answer_needs_no_click_and_no_script(read):
    text = read(SAMPLES / "keras", scripts=False).text()
    for expected in (
        "finished",
        "Best val_loss",
        "Best val_accuracy",
        "epoch 1",
        "Throughput",
        "Peak memory",
        "node-1",
    ):
        assert expected in text
    assert "15 epochs" in text and "of 675 (100%)" in text and "learning_rate" in text and "test/accuracy" in text
    assert "GPU" not in text


def test_the_main_curves_are_drawn_in_pairs(read):
    plot = read(SAMPLES / "keras").plot("#curve-0")
    assert plot["label"] == "epoch"
    assert [len(plot["sources"][name][0]["y"]) for name in ("epoch/loss", "epoch/val_loss")] == [15, 15]


def test_users_text_shows_as_typed(read, folder, monkeypatch):
    monkeypatch.setenv("RUNFOLIO_NODE", "<b>node")
    with pytest.raises(ValueError), Run(folder, {text: text for text in NASTY}, name=NASTY[0]) as run:
        for step in range(3):
            run.log(dict.fromkeys(NASTY, step) | {"\udc80": 1})
        raise ValueError(NASTY[1])
    reader = read(folder)
    assert reader.page.title().startswith(NASTY[0])
    assert NASTY[1] in reader.text("#ending") and "<b>node" in reader.text("#nodes")
    assert all(reader.text("#parameters").count(text) >= 2 for text in NASTY)
    reader.pick(*NASTY)
    reader.reload()
    assert sorted(reader.page.locator("#explorer .legend li").all_text_contents()) == sorted(NASTY)
    reader.page.mouse.move(*reader.point("#explorer", 0.5))
    assert NASTY[1] in reader.text("#explorer .tooltip")
    assert reader.page.locator("img").count() == 0


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.iterdir() if any(path.glob("**/logs.json"))))
def test_no_sideways_scroll_on_a_phone(read, name):
    reader = read(SAMPLES / name, width=400)
    reader.page.evaluate("() => document.querySelectorAll('details').forEach(one => one.open = true)")
    reader.settle()
    assert not reader.scrolls_sideways()


def test_charts_follow_the_colour_scheme(read):
    reader = read(SAMPLES / "torch")
    color = "() => Bokeh.documents.at(-1).roots()[0].left[0].major_label_text_color"
    light = reader.page.evaluate(color)
    reader.page.emulate_media(color_scheme="dark")
    reader.page.wait_for_function(f"() => ({color})() !== '{light}'")


def test_section_links_keep_the_view(read):
    reader = read(SAMPLES / "torch")
    reader.pick("accuracy")
    reader.page.click("nav >> text=Nodes")
    assert "explorer.metric=accuracy" in reader.page.url
    assert reader.page.evaluate("() => scrollY") > 500


def test_nodes_share_charts_and_have_their_own_explorers(read, folder, monkeypatch):
    for node in ("a", "b"):
        monkeypatch.setenv("RUNFOLIO_NODE", node)
        for prefix in ("train", "predict"):
            with NodeLogger(folder, node, prefix):
                pass
    reader = read(folder)
    cpu = reader.plot("#cpu")
    assert {"a: this job", "a: whole node", "b: this job", "b: whole node"} <= set(cpu["sources"])
    assert cpu["shades"] == 2
    reader.page.click("#node-1 summary")
    reader.pick("memory/job", explorer="#node-1-explorer")
    reader.reload()
    assert min(reader.line("memory/job", "#node-1-explorer")["y"]) > 2**20


def test_counters_become_rates_and_memory_meets_its_limit(read, folder):
    with HostLogger(folder):
        pass

    def plant(record):
        if record["name"] == "host_info":
            record["data"]["limits"] = {"memory": 64}
        elif record["name"] == "host_log":
            record["timestamp"] = 100 + 2 * record["step"]
            record["data"]["net"]["bytes_recv"] = 10**9 + 5000 * record["step"]

    rewrite(folder / "host.json", plant)
    reader = read(folder)
    assert reader.line("received", "#network")["y"] == [2500]
    assert reader.plot("#memory")["rules"] == [64 * 2**20]
    assert "container limit 64 MiB" in reader.text("#memory")


def test_gpu_charts_mark_this_jobs_cards(read, folder, programs, gpus):
    source = "from collectors import Run\nwith Run(folder, interval=0.1): time.sleep(0.4)"
    programs.run(source, env=gpus | {"CUDA_VISIBLE_DEVICES": "GPU-bbbb-1111"})
    reader = read(folder)
    assert "1 × Fake Small 16GB" in reader.text("header") and "Big" not in reader.text("header")
    assert set(reader.line("gpu_1 (this job)", "#gpu-power")["y"]) == {60}
    assert set(reader.line("gpu_0 (not this job's)", "#gpu-utilization")["y"]) == {93}
    for chart in ("memory", "temperature", "throttle", "energy"):
        assert "gpu_1 (this job)" in reader.plot(f"#gpu-{chart}")["sources"]


def test_a_watched_page_refreshes_and_keeps_its_view(read, folder, programs):
    with Run(folder, system=False) as run:
        run.log({"a": 1, "b": 1})
        run.flush()
        programs.ready("from reporting.cli import main\nmain([folder, '--watch', '3'])")
        reader = read(folder / "report.html")
        reader.pick("b")
        run.log({"a": 2, "b": 5})
    reader.page.wait_for_selector("h1 .finished", timeout=60_000)
    reader.settle()
    assert reader.line("b")["y"] == [1, 5]


def test_the_sciml_run(read, shared, tmp_path):
    reader = read(create_report(shared / "sciml-run", tmp_path / "sciml.html"))
    assert {"gpu_node_01: this job", "gpu_node_02: this job"} <= set(reader.plot("#cpu")["sources"])


def test_a_finding_links_to_its_chart(read):
    reader = read(SAMPLES / "slow_loader")
    assert "for data" in reader.text("#findings")
    reader.page.click("#findings a")
    assert reader.page.evaluate("() => document.activeElement.id") == "step-time"
    assert len(reader.line("waiting for data", "#step-time")["y"]) == 270
    assert all(text in reader.text("#time") for text in ("rank 0", "backward", "p50", "p95", "Slowest steps"))


def test_a_healthy_run_says_what_was_and_was_not_checked(read, folder):
    with Run(folder, system=False) as run:
        for step, loss in enumerate([3, 2, 1]):
            run.log({"loss": loss}, step=step)
    text = read(folder).text("#findings")
    assert "It learned: loss fell from 3 to 1." in text and "slowed" not in text
    assert "No problems found" in text and "not found: divergence" in text and "no step times were recorded" in text


def test_ranks_show_as_a_mean_with_a_band_and_singly_on_request(read):
    reader = read(SAMPLES / "ddp")
    reader.pick("loss")
    mean, (band,) = reader.line("loss")["y"], reader.plot()["sources"]["unnamed"]
    ranks = []
    for rank in "01":
        reader.page.select_option("#explorer [name=rank]", rank)
        reader.settle()
        ranks.append(reader.line(f"loss (rank {rank})")["y"])
    assert mean == pytest.approx([(a + b) / 2 for a, b in zip(*ranks, strict=True)])
    assert (band["y1"], band["y2"]) == (list(map(min, *ranks)), list(map(max, *ranks)))


def test_the_heat_map_shows_the_straggler(read):
    reader = read(SAMPLES / "ddp")
    assert "Rank 1 is" in reader.text("#findings")
    reader.page.mouse.move(*reader.point("#heat-map", 0.5, 0.55))
    assert "rank 1" in reader.text("#heat-map .tooltip") and "ms late" in reader.text("#heat-map .tooltip")


def test_the_timeline_of_attempts(read, folder):
    for start in (0, 6):
        with Run(folder, start_step=start) as run:
            for _ in run.iterate(range(10)):
                run.log({"loss": 1})
    assert "4 steps done twice" in read(folder).text("#attempts")
