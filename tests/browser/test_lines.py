"""The Lines section and the stacks of a hang, a crash or SIGTERM, in a real browser."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from reporting.analysis.findings.evidence import LINES, STEP_TIMES
from reporting.analysis.findings.finding import Finding
from reporting.analysis.verdict import verdict
from reporting.html.run import run_page
from reporting.model.stacks import Frame, Sampled, Snapshot, Standstill, Window

from ..reporting.analysis.made_up import MadeUp

ROOT = Path(__file__).parents[2]
MARKUP = "</script><img src=x onerror=alert(1)>'\"`)$$x$$"
MAIN = Frame("train.py", "main", 8, "step(batch)")
LOAD = Frame("train.py", "load", 88, "image = decode(path)")
MODEL = Frame("model.py", "forward", 5, "return self.conv(x)")
LOCK = Frame("train.py", "forward", 40, "lock.acquire()")
WRAPPER = Frame("torch/nn/modules/module.py", "_call_impl", 0, None)
IMPORT = Frame("<frozen importlib._bootstrap>", "_find_and_load", 0, None)
CONV = Frame("torch/nn/modules/conv.py", "_conv_forward", 0, None)
DECODE = Frame("PIL/Image.py", "convert", 0, None)
BARRIER = Frame("torch/distributed/distributed_c10d.py", "barrier", 70, None)
USUAL = [
    ("forward", (MAIN, WRAPPER, MODEL, WRAPPER, CONV), 0.3),
    ("data", (MAIN, LOAD, IMPORT, DECODE), 0.15),
    ("data", (MAIN,), 0.05),
]


def sampled(ranks=1, samples=lambda rank: USUAL, is_precise=True):
    run = MadeUp(ranks=ranks)._run
    for worker in run.workers:
        rows = [Sampled(phase, True, stack, seconds, 0) for phase, stack, seconds in samples(worker.rank)]
        worker.windows = [Window(0, 59, rows, is_precise)]
    return run


def hung(ranks, stack_of, **more):
    run = MadeUp(ranks=ranks)._run
    run.status = "running"
    for worker in run.workers:
        stack = stack_of(worker.rank)
        worker.status, worker.snapshots = "running", [Snapshot("quiet", 700, 59, "forward", stack, **more)]
        worker.standstill = Standstill(worker.end, 700, 59, "forward", worker.snapshots[0] if stack else None)
    return run


@pytest.fixture
def show(read, tmp_path):
    """Opens the page of a made-up run, with these findings added to its own."""

    def open_page(run, *findings, **options):
        verdict(run).findings.extend(findings)
        page = run_page(run)
        assert page.faults == []
        (tmp_path / "page.html").write_text(page.html, "utf-8")
        return read(tmp_path / "page.html", **options)

    return open_page


def rows(reader):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()).filter(Boolean))"
    return reader.page.locator("#lines tbody tr:visible").evaluate_all(cells)


def call(reader, name):
    return reader.page.locator(".calls button", has_text=name)


def width(reader, name):
    return call(reader, name).bounding_box()["width"] / reader.page.locator(".calls").bounding_box()["width"]


def test_a_run_without_stacks_has_neither_section(show):
    assert show(MadeUp()._run).page.locator("#lines, #threads").count() == 0


def test_the_table_needs_no_script(show):
    reader = show(sampled(), scripts=False)
    assert rows(reader) == [
        ["model.py:5 forward", "return self.conv(x)", "forward", "300 ms", "60%"],
        ["train.py:88 load", "image = decode(path)", "data", "150 ms", "30%"],
        ["train.py:8 main", "step(batch)", "data", "50 ms", "10%"],
    ]
    text = reader.text("#lines")
    assert "cover 500 ms, 83% of the run" in text and "GPU" not in text
    on_gpu = sampled()
    on_gpu.workers[0].provenance["gpus"] = {"used": ["GPU-1"]}
    assert "where the host waits" in show(on_gpu, scripts=False).text("#lines")
    assert "switch interval" not in text and not reader.page.is_visible(".flame-graph")
    assert "switch interval" in show(sampled(is_precise=False), scripts=False).text("#lines")


def test_a_comprehension_shares_the_row_of_its_line(show):
    inner = LOAD._replace(function="<listcomp>")
    reader = show(sampled(samples=lambda rank: [("data", (LOAD, inner), 0.3), ("data", (LOAD,), 0.1)]))
    assert rows(reader) == [["train.py:88 load", "image = decode(path)", "data", "400 ms", "100%"]]


def test_the_mouse_reads_zooms_and_searches(show):
    reader = show(sampled())
    assert "_call_impl" not in reader.text(".calls") and "_find_and_load" not in reader.text(".calls")
    assert width(reader, "convert") == pytest.approx(0.3, abs=0.01)
    assert sorted(reader.page.locator(".calls .own span").all_inner_texts())[::3] == ["model.py:5", "train.py:88"]
    call(reader, "load").hover()
    assert "image = decode(path)\n150 ms, 75% of data" in reader.text("#lines .tooltip")
    reader.page.fill("#lines [name=search]", "PY")  # a match under another counts once
    assert reader.text("[data-shows=matches]") == "500 ms, 100% of this view"
    reader.page.fill("#lines [name=search]", "decode(")
    reader.page.click("[data-shows=phases] >> text=data")
    assert reader.text("[data-shows=matches]") == "150 ms, 75% of this view"
    call(reader, "load").click()
    reader.settle()
    reader.reload()
    assert width(reader, "convert") == pytest.approx(1) and call(reader, "_conv_forward").count() == 0
    assert "load" in reader.text(".calls .match")
    reader.page.click("#lines .where:text-is('train.py:8')")
    assert "main" in reader.text(".calls .match") and "step(batch)" in reader.text("#lines [aria-current]")


def test_the_keyboard_moves_and_zooms(show):
    reader = show(sampled(), width=400, color_scheme="dark")
    reader.page.focus("#lines [name=search]")
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight"):
        reader.page.keyboard.press(key)
    assert "return self.conv(x)" in reader.text("#lines .tooltip")
    for key in ("ArrowLeft", "Enter"):
        reader.page.keyboard.press(key)
    assert width(reader, "convert") == pytest.approx(1)
    reader.page.keyboard.press("Escape")
    assert width(reader, "convert") == pytest.approx(0.75, abs=0.01) and not reader.scrolls_sideways()


def test_a_rank_that_differs_is_offered_among_many(show):
    reader = show(sampled(12, lambda rank: USUAL + [("forward", (MAIN, LOCK), 0.6)] * (rank == 7)))
    assert reader.page.locator("[data-shows=ranks] button").all_inner_texts() == [
        "mean of 12 ranks",
        "rank 7 (differs)",
    ]
    assert rows(reader)[0][3] == "300 ms" and "Not shown alone: 11 ranks" in reader.text("#lines")
    reader.page.click("text=rank 7 (differs) >> visible=true")
    assert rows(reader)[0][1:4] == ["lock.acquire()", "forward", "600 ms"]
    assert width(reader, "train.py:40") == pytest.approx(6 / 11, abs=0.01)


@pytest.mark.parametrize("evidence", [LINES, STEP_TIMES])
def test_a_finding_lands_on_its_line_phase_and_rank(show, evidence):
    others = [("data", (MAIN, Frame("a.py", "f", line, "pass")), 0.01) for line in range(1, 20)]
    run = sampled(100, lambda rank: [*USUAL, *others, ("data", (LOCK,), 0.001), ("forward", (LOCK,), 0.002)])
    finding = Finding("slow", "warning", "Slow.", "", phase="data", ranks=[50], where=LOCK.where, evidence=evidence)
    reader = show(run, finding)
    reader.page.click("#findings >> text=See the line")
    assert reader.page.locator("#lines [aria-pressed=true]").all_inner_texts() == ["rank 50 (in a finding)", "data"]
    assert "lock.acquire()\tdata" in reader.text("#lines [aria-current]")
    assert reader.page.locator(".calls .match").count() == 1
    assert 0 <= reader.page.locator("#lines [aria-current]").bounding_box()["y"] < 900
    assert "The mean is of 32 ranks, spread evenly over the 100" in reader.text("#lines")


def test_the_size_is_bounded_and_the_page_says_what_is_missing():
    def samples(rank):
        frames = [Frame(f"{rank}{'é' * 500}.py", "f", line, "<" * 5000) for line in range(40)]
        pairs = itertools.permutations(frames, 2)
        return [(f"phase {place % 20}", pair, 0.01) for place, pair in enumerate(pairs)]

    html = run_page(sampled(4, samples)).html
    assert len(html.encode()) - len(run_page(MadeUp(ranks=4)._run).html.encode()) < 350_000
    assert "smallest calls are left out" in html and "There is no flame graph of" in html


def test_hostile_text_stays_text(show):
    frame = Frame(f"{MARKUP}.py", MARKUP, 3, MARKUP)
    library = frame._replace(source=None)
    run = hung(1, lambda rank: (frame, library), threads=[(MARKUP, (frame,))], loaders=[(MARKUP, (frame,))])
    rows_ = [Sampled(phase, True, (frame, library), 1, 0) for phase in (MARKUP, "__proto__")]
    run.workers[0].windows = [Window(0, 59, rows_)]
    title = f"{frame.describe()} and {LOCK.describe()} are `slow`."
    reader = show(run, Finding("slow", "info", title, "", phase=MARKUP, where=frame.where, evidence=LINES), width=400)
    assert reader.page.locator(".notice.info h3 code").all_inner_texts() == [MARKUP, "lock.acquire()"]
    assert "are `slow`." in reader.text("#findings")
    reader.page.click("#findings >> text=See the line")
    reader.page.hover(".calls .match")
    assert reader.text("#lines .tooltip code") == reader.text("#lines [aria-current] code") == MARKUP
    reader.page.evaluate("() => document.querySelectorAll('details').forEach(one => one.open = true)")
    assert reader.page.locator("#threads li code").all_inner_texts() == [MARKUP] * 3
    assert reader.page.locator("img").count() == 0 and not reader.scrolls_sideways()


def test_the_odd_rank_is_first_and_open(show):
    worker_loop = Frame("torch/utils/data/_utils/worker.py", "_worker_loop", 300, None)
    loaders = [(f"worker {number}", (MAIN, worker_loop, LOAD)) for number in range(2)]
    reader = show(hung(8, lambda rank: (MAIN, WRAPPER, LOCK) if rank == 1 else (MAIN, BARRIER), loaders=loaders))
    assert reader.page.locator("#threads .ranks > summary").all_inner_texts() == [
        "STUCK Rank 1 in forward at train.py:40 lock.acquire()",
        "WAITING Ranks 0 and 2–7 in forward at train.py:8 step(batch)",
    ]
    reader.page.click("#findings >> text=See the stacks")
    assert reader.text(":focus") == "Stacks in the hang"
    assert reader.page.locator("#threads li code:visible").all_inner_texts() == ["step(batch)", "lock.acquire()"]
    reader.page.click("text=2 DataLoader workers >> visible=true")
    assert reader.text("#threads .ranks[open] details").count("step(batch)") == 0
    assert "worker 0 and worker 1" in reader.text("#threads")


def test_many_different_stacks_are_bounded_and_keep_the_users_line():
    deep = tuple(Frame("library.py", "call", line, None) for line in range(150))
    run = hung(256, lambda rank: (LOCK._replace(line=rank), *deep), threads=[("", deep[n:]) for n in range(50)])
    html = run_page(run).html
    section = html[html.index('id="threads"') :].partition("</section>")[0]
    assert len(section) < 100_000 and "Left out: 250 more stacks, of ranks 6–255." in section
    assert "<span>train.py:0</span>" in section and "… 126 more" in section


def test_an_old_folder_says_that_it_has_only_heartbeats(show):
    run = hung(2, lambda rank: ())
    for worker in run.workers:
        worker.snapshots = []
    reader = show(run)
    reader.page.click("#findings >> text=See the stacks")
    assert "Only heartbeats" in reader.text("#threads")


LOOP = """
import ctypes, os, signal, time
from collectors import Run
with Run(folder, system=False) as run:
    for step in range(60):
        run.log({{"loss": 1 / (step + 1)}})
        time.sleep(0.02)
    {}
"""


@pytest.mark.slow
@pytest.mark.parametrize("last", ["ctypes.string_at(0)", "os.kill(os.getpid(), signal.SIGTERM); time.sleep(30)"])
def test_a_real_crash_is_open_and_a_real_sigterm_folded(read, folder, tmp_path, last):
    script = tmp_path / "train.py"
    script.write_text(f"folder = {str(folder)!r}" + LOOP.format(last))
    subprocess.run([sys.executable, script], env=os.environ | {"PYTHONPATH": str(ROOT)}, cwd=tmp_path, timeout=120)
    reader = read(folder)
    if "SIGTERM" in last:
        assert reader.text("#threads").strip() == "Stacks at SIGTERM"
        assert rows(reader)[0][:2] == ["train.py:7 <module>", "time.sleep(0.02)"]
        reader.page.click("text=Stacks at SIGTERM")
    else:
        assert "Segmentation fault" in reader.text("#threads")
    assert "train.py:8" in reader.text("#threads .innermost")
