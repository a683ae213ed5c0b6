"""torch.profiler's traces: their sums, which run they belong to, and what is said of bad ones."""

import gzip
import json
import tracemalloc

import pytest

from collectors import Run
from reporting import load_run, load_runs
from reporting.readers.formats import profiler_trace
from reporting.readers.parsing import chrome_trace

from ...fuzz.trace_seeds import events, span, trace
from ...helpers import ROOT
from ..views import views

LOG = b"step,loss\n0,2\n1,1\n"
TRACE = trace(events())


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def microseconds(costs):
    return {one.name: (one.calls, round(one.self_seconds * 1e6), round(one.total_seconds * 1e6)) for one in costs}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("host_1.2.pt.trace.json", TRACE),
        ("trace.json.gz", gzip.compress(TRACE)),
        ("profile.json", TRACE.decode().replace("\n", "\r\n").encode("utf-16")),
        ("result.json", json.dumps(json.loads(TRACE), sort_keys=True).encode()),
    ],
    ids=["handler", "gzip", "utf-16", "one line"],
)
def test_self_time_and_idle_time(folder, monkeypatch, name, content):
    monkeypatch.setattr(chrome_trace, "_CHUNK", 50)  # every event is cut in two
    run = load_run(write(folder, {name: content}))
    (found,) = run.profiler_traces
    assert microseconds(found.operators) == {
        "aten::addmm": (2, 650, 700),
        "ProfilerStep*": (1, 500, 1000),
        "aten::linear": (1, 100, 500),
        "cudaLaunchKernel": (1, 50, 50),
    }
    assert microseconds(found.kernels) == {"gemm": (3, 400, 400), "Memcpy HtoD": (1, 150, 150), "relu": (1, 20, 20)}
    assert {gpu.device: gpu.idle_share for gpu in found.gpus} == pytest.approx({"0": 0.6, "1": 0.9})
    assert (found.file, found.rank, run.traces, run.warnings) == (name, 0, {}, [])


@pytest.mark.slow
@pytest.mark.parametrize("with_stack", [False, True])
def test_the_operators_are_those_of_torchs_own_table(folder, with_stack):
    import torch

    layers = [torch.nn.Conv2d(1, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.Flatten(), torch.nn.Linear(144, 3)]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=3, repeat=1)
    handler = torch.profiler.tensorboard_trace_handler(str(folder), use_gzip=with_stack)
    with torch.profiler.profile(schedule=schedule, on_trace_ready=handler, with_stack=with_stack) as profiler:
        for _ in range(4):
            with torch.profiler.record_function("my forward"):
                loss = torch.nn.functional.cross_entropy(model(torch.randn(8, 1, 8, 8)), torch.randint(3, (8,)))
            loss.backward()
            optimizer.step()
            profiler.step()
    ours = {one.name: one for one in load_run(folder).profiler_traces[0].operators}
    theirs = {one.key: one for one in profiler.key_averages()}
    if with_stack:  # torch then lists Python's frames too, and takes their time from the blocks around them
        ours, theirs = ({name: one[name] for name in one if name.startswith("aten::")} for one in (ours, theirs))
    assert len(theirs) > 40
    assert {name: one.calls for name, one in ours.items()} == {name: one.count for name, one in theirs.items()}
    for name, one in theirs.items():
        assert ours[name].self_seconds * 1e6 == pytest.approx(one.self_cpu_time_total, abs=0.1), name
        assert ours[name].total_seconds * 1e6 == pytest.approx(one.cpu_time_total, abs=0.1), name


def test_the_public_trace():
    if not (public := ROOT.parent / "shared" / "more-logs").exists():
        pytest.skip("needs the public logs in ../shared/more-logs")
    expected = json.loads((public / "EXPECTED.json").read_text())["torch-profiler/cpu-only"]["trace"]
    (found,) = load_run(public / "torch-profiler/cpu-only").profiler_traces
    assert {"events": found.events, "complete_events": found.complete_events} == expected
    assert (found.rank, found.gpus, found.operators[0].name) == (34, [], "gloo:all_reduce")


def test_every_view_shows_the_traces_of_all_ranks(folder, tmp_path, capsys):
    named = [*events(), span("user_annotation", "<b>load</b> password=hunter2hunter2", 700, 10)]
    write(folder, {"log.csv": LOG, "prof/a.pt.trace.json": TRACE, "prof/b.pt.trace.json": trace(named, rank=1)})
    shown = views(folder, tmp_path, capsys)
    assert "idle for 60% to 90%" in shown.page and "idle for 60% to 90%" in shown.terminal
    assert "aten::addmm 1.3" in shown.page and "<b>load</b>" in shown.page and "kernels: gemm 70%" in shown.terminal
    assert [(one["file"], one["rank"]) for one in shown.numbers["profiler_traces"]] == [
        ("prof/a.pt.trace.json", 0),
        ("prof/b.pt.trace.json", 1),
    ]
    assert "hunter2" not in shown.page + json.dumps(shown.numbers)


def test_a_trace_of_the_host_alone_claims_no_idle_gpu(folder, tmp_path, capsys):
    shown = views(write(folder, {"t.json": trace(events()[:5])}) / "t.json", tmp_path, capsys)
    assert "holds no GPU kernel or copy" in shown.page and "idle" not in shown.terminal


@pytest.mark.parametrize("log", ["log.csv", "logs/version_0/log.csv"])
@pytest.mark.parametrize("place", ["trace.json", "profile/deep/trace.json"])
def test_a_trace_is_no_second_run(folder, log, place):
    for name in "ab":
        write(folder / name, {log: LOG, place: TRACE})
    assert [(list(run.traces), len(run.profiler_traces)) for run in load_runs(folder)] == [(["loss"], 1)] * 2


def test_a_recorded_run_takes_the_traces_below_it(folder):
    with Run(folder, system=False) as run:
        run.log({"accuracy": 1})
    write(folder, {"tb/log.csv": LOG, "tb/t.json": TRACE} | {f"rank{n}/t.json": TRACE for n in range(6)})
    (run,) = load_runs(folder)
    assert len(run.profiler_traces) == 7 and "loss" in run.traces


def test_a_trace_among_several_runs_is_given_to_none(folder, tmp_path, capsys):
    write(folder, {"a/log.csv": LOG, "b/log.csv": LOG, "trace.json": TRACE})
    assert [run.profiler_traces for run in load_runs(folder)] == [[], []]
    assert "trace.json is left out, because it is not clear" in views(folder, tmp_path, capsys).page


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (TRACE[:-400], "cut short"),
        (gzip.compress(TRACE)[:-40], "gzip data is cut short"),
        (b"", "no list of events"),
        (trace([span("other", "x", 0, 1)]), "no operator or kernel"),
    ],
    ids=["cut", "cut gzip", "empty", "foreign"],
)
def test_a_bad_trace_costs_only_itself(folder, content, reason):
    with pytest.raises(ValueError, match=rf"a\.pt\.trace\.json: .*{reason}"):
        load_run(write(folder, {"a.pt.trace.json": content}))
    run = load_run(write(folder, {"log.csv": LOG}))
    assert list(run.traces) == ["loss"] and reason in run.warnings[0]


def test_unusable_events_are_counted(folder):
    bad = [3, {"ph": "X", "cat": "kernel"}, span("cpu_op", "x", 0, -1), span("cpu_op", "x", float("nan"), 1)]
    (warning,) = load_run(write(folder, {"t.json": trace(events() + bad)})).warnings
    assert warning.startswith("t.json: skipped 4 events")


def test_another_accelerators_events_are_not_dropped_in_silence(folder):
    run = load_run(write(folder, {"t.json": trace([*events(), span("mtia_runtime", "x", 0, 1)])}))
    assert run.warnings == ["t.json: skipped 1 event of other kinds, such as 'mtia_runtime'"]


def test_a_large_trace_is_never_in_memory(folder):
    rows = [span("cpu_op", "aten::add", 2 * n, 1, shapes="x" * 4000) for n in range(8000)]
    write(folder, {"t.json": trace(rows)})
    tracemalloc.start()
    (found,) = load_run(folder).profiler_traces
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.operators[0].calls == 8000 and peak < (folder / "t.json").stat().st_size / 3


@pytest.mark.parametrize("limit", ["MOST_SPANS", "MOST_NAMES", "MOST_CHARACTERS"])
def test_a_trace_past_a_limit_is_refused(folder, monkeypatch, limit):
    monkeypatch.setattr(profiler_trace, limit, 500)
    write(folder, {"t.json": trace([span("cpu_op", f"op{n}", n, 1) for n in range(1500)])})
    with pytest.raises(ValueError, match=r"t\.json: left out, because it has more than 500.*Profile fewer steps"):
        load_run(folder)


def test_of_many_traces_each_workers_latest_is_read_first(folder, monkeypatch):
    monkeypatch.setattr(profiler_trace, "MOST_FILES", 2)
    run = load_run(write(folder, {f"{worker}.{time}.pt.trace.json": TRACE for worker in "ab" for time in (1, 2)}))
    assert [one.file[:3] for one in run.profiler_traces] == ["a.2", "b.2"] and "read 2 of 4 traces" in run.warnings[0]


def test_the_rank_may_stand_after_the_process_groups(folder):
    whole = json.loads(TRACE) | {"distributedInfo": {"pg_config": [{"ranks": [0, 3]}], "rank": 3}}
    assert load_run(write(folder, {"t.json": json.dumps(whole).encode()})).profiler_traces[0].rank == 3
