"""MLPerf, OpenMMLab, Stable-Baselines3, Keras's history, fastai, and counters that do not simply count on."""

import json

import pandas
import pytest

from reporting import load_run, load_runs
from reporting.analysis.learning import judged_metric, score
from tests.fuzz import other_logs as logs
from tests.fuzz.seeds import T0, json_lines
from tests.fuzz.targets import write

from ...helpers import values


def read(folder, files):
    (run,) = load_runs(
        write(folder, {name: raw if type(raw) is bytes else raw.encode() for name, raw in files.items()})
    )
    return run


def test_mlperf_gives_values_settings_times_and_status_once_for_all_ranks(tmp_path):
    twice = [event for event in logs.mlperf_events() for _ in range(2)]
    run = read(tmp_path, {"result_0.txt": b"mount\n" * 20_000 + logs.mlperf_log(twice)})
    assert (values(run, "eval_accuracy"), values(run, "eval_accuracy", "epoch")) == ([0.25, 0.5, 0.75], [1, 2, 3])
    assert (values(run, "throughput", "step"), values(run, "eval_seconds")) == ([1, 2, 3], [1, 1, 1])
    assert (run.params, run.status, run.warnings) == ({"global_batch_size": 64}, "finished", [])
    assert [(worker.start, worker.seconds) for worker in run.workers] == [(T0 + 1, 13)]


def test_mlperf_runs_that_missed_the_target_started_again_or_were_cut(tmp_path):
    run = read(tmp_path, {"a.log": logs.mlperf_log(logs.mlperf_events("aborted"))})
    assert run.status == "failed" and "aborted" in run.first_failure.reason
    run = read(tmp_path, {"a.log": logs.mlperf_log(logs.mlperf_events("aborted") + logs.mlperf_events())[:-40]})
    assert (values(run, "eval_accuracy", "attempt"), run.status) == ([0, 0, 0, 1, 1, 1], "unknown")
    assert "half-written" in run.warnings[0]


def test_mlperf_tells_settings_from_measurements_and_keeps_their_own_steps(tmp_path):
    events = logs.mlperf_events()
    more = [("eval_samples", 9, {"epoch_num": 0}), *(("seed", rank, {}) for rank in range(3))]
    later = [("speed", step, {}) for step in range(3)]
    later += [("tracked_stats", {"loss": 1 / step}, {"step": step}) for step in (10, 20, 30)]
    early, late = ([events[0] | {"key": a, "value": b, "metadata": c} for a, b, c in one] for one in (more, later))
    run = read(tmp_path, {"a.log": logs.mlperf_log(early + events[:3] + late + events[3:])})
    assert (run.params, len(run.attempts)) == ({"eval_samples": 9, "seed": [0, 1, 2], "global_batch_size": 64}, 1)
    assert (values(run, "speed"), values(run, "loss", "step")) == ([0, 1, 2], [10, 20, 30])


@pytest.mark.parametrize(("benchmark", "direction"), [("bert", "max"), ("llama2_70b_lora", "min"), ("rnnt", "min")])
def test_mlperfs_accuracy_may_be_a_loss(tmp_path, benchmark, direction):
    events = logs.mlperf_events()
    events.insert(0, events[0] | {"key": "submission_benchmark", "value": benchmark})
    run = read(tmp_path, {"a.log": logs.mlperf_log(events)})
    assert judged_metric(run).startswith("eval_accuracy") and score(run, judged_metric(run)).direction == direction


@pytest.mark.parametrize("counter", ["epoch_num", "samples_count"])
def test_mlperfs_samples_are_no_epochs(tmp_path, counter):
    run = read(tmp_path, {"a.log": logs.mlperf_log(logs.mlperf_events(counter=counter, stride=150_000))})
    assert values(run, "eval_accuracy", "step") == [150_000, 300_000, 450_000] and run.metrics.epoch.isna().all()


def test_mmdet_is_one_attempt_with_validation_where_it_happened(tmp_path):
    run = read(tmp_path, {"1.log.json": json_lines(logs.mmdet_rows())})
    assert (values(run, "loss", "step"), len(run.attempts)) == ([50, 100, 150, 200, 250, 300], 1)
    assert values(run, "bbox_mAP", "step") == values(run, "val/loss", "step") == [100, 200, 300]
    sizes = [[1, 2], {"a": None}]
    model = {"type": "Net", "depth": 50}
    assert run.params == {"model": model, "lr": 0.02, "sizes": sizes, "gpus": "range(0, 8)", "seed": 7}
    assert run.tags == {"environment": {"Python": "3.8", "GPU 0,1": "A100"}}


def test_mmdet_that_was_resumed_has_two_attempts(tmp_path):
    run = read(tmp_path, {"1.log.json": json_lines(logs.mmdet_rows((1, 2, 3, 2, 3, 4)))})
    assert values(run, "bbox_mAP", "step") == [100, 200, 300, 200, 300, 400]
    assert values(run, "bbox_mAP", "attempt") == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("by_epoch", [True, False])
def test_mmengine_counts_its_copies_once(tmp_path, by_epoch):
    rows = json_lines(logs.mmengine_rows(by_epoch))
    files = {"vis_data/scalars.json": rows, "vis_data/20260102_030405.json": rows, "vis_data/config.py": logs.CONFIG}
    for run in (read(tmp_path, files), load_run(tmp_path / "vis_data")):
        assert values(run, "coco/bbox_mAP", "step") == values(run, "val/time", "step") == [100, 200, 300]
        assert (len(run.attempts), values(run, "time"), run.params["lr"]) == (1, [0.5] * 6, 0.02)


@pytest.mark.parametrize(
    ("rows", "steps"),
    [
        ("1,10,t 1,20,t 1,7,v 2,10,t 2,20,t 2,7,v 3,10,t 3,20,t 3,7,v", [20, 40, 60]),
        ("1,10,t 1,20,t 1,99,v 2,10,t 2,20,t 2,99,v 3,10,t 3,20,t 3,99,v", [20, 40, 60]),
        ("1,10,t 1,20,t 1,25,v 2,10,t 2,20,t 2,25,v", [25, 50]),
        ("0,0,t 0,1,t 0,2,t 0,0,v 0,1,v 1,0,t 1,1,t 1,2,t 1,0,v 1,1,v", [2, 2, 5, 5]),
        (",10,t ,20,t ,1,v ,30,t ,40,t ,2,v", [20, 40]),
        ("1,10,t 1,20,t 1,,v 2,30,t 2,40,t 2,,v", [20, 40]),
        ("1,20,t 1,7,v 2,20,t 2,7,v", [20, 40]),
        (",10,t ,20,t ,30,t ,20,v ,40,t ,50,t ,40,v", [20, 40]),  # evaluated beside the training
        (",10,t ,20,t ,30,t ,40,t ,50,t ,10,v ,20,v", [10, 20]),  # sorted by split
    ],
)
def test_validation_rows_of_any_table_lie_where_they_happened(tmp_path, rows, steps):
    text = "epoch,iter,mode,loss\n" + "".join(f"{row},1.5\n" for row in rows.split())
    run = read(tmp_path, {"log.csv": text.replace(",t,", ",train,").replace(",v,", ",val,")})
    assert (values(run, "val/loss", "step"), len(run.attempts), run.warnings) == (steps, 1, [])


def test_stable_baselines_progress_in_both_forms_counts_once(tmp_path):
    table = pandas.read_csv(write(tmp_path, {"progress.csv": logs.PROGRESS}) / "progress.csv")
    lines = json_lines([row.dropna().to_dict() for _, row in table.iterrows()])
    for run in (
        read(tmp_path, {"progress.json": lines, "monitor.csv": logs.MONITOR}),
        load_run(tmp_path / "progress.json"),
    ):
        assert values(run, "rollout/ep_rew_mean", "step") == [100, 200, 300]
        assert (values(run, "eval/mean_reward", "step"), run.workers[0].seconds) == ([150], 7)


def test_the_monitors_of_several_environments_are_one_run_in_order_of_time(tmp_path):
    later = b'#{"t_start": 1700000002.5, "env_id": "Pole-v1"}\nr,l,t\n-1.5,5,0.5\n'
    run = read(tmp_path, {"0.monitor.csv": logs.MONITOR, "1.monitor.csv": later})
    assert (values(run, "r"), values(run, "r", "step")) == ([10.5, -1.5, 30.5, 20.5], [10, 15, 45, 65])
    assert (values(run, "r", "time")[1], run.workers[0].seconds, run.params) == (T0 + 3, 6.25, {"env_id": "Pole-v1"})
    seeds = write(tmp_path / "seeds", {"seed1.monitor.csv": logs.MONITOR, "seed2.monitor.csv": later})
    assert len(load_runs(seeds)) == 2


FRAME = pandas.DataFrame(logs.HISTORY)
HISTORIES = {orient: FRAME.to_json(orient=orient) for orient in ("columns", "index", "records", "split", "table")}
HISTORIES |= {"lines": FRAME.to_json(orient="records", lines=True), "csv": FRAME.to_csv()}
HISTORIES |= {"no index": FRAME.to_csv(index=False), "json": json.dumps(logs.HISTORY)}
HISTORIES |= {"quoted": FRAME.to_csv(quoting=1)}
HISTORIES |= {"with epochs": json.dumps({"epoch": [0, 1, 2]} | logs.HISTORY)}
HISTORIES |= {"whole": json.dumps({"history": logs.HISTORY, "epoch": [0, 1, 2], "params": {}}, indent=1)}


@pytest.mark.parametrize("form", HISTORIES)
def test_keras_history_however_it_was_saved(tmp_path, form):
    run = read(tmp_path, {"out.txt": HISTORIES[form]})
    assert {name: values(run, name) for name in run.traces} == logs.HISTORY
    assert (values(run, "loss", "epoch"), run.params, run.warnings) == ([0, 1, 2], {}, [])


def test_lists_of_unequal_length_are_said_to_be_placed_by_guess(tmp_path):
    run = read(tmp_path, {"losses.json": '{"train_loss": [3, 2, 1, 0.5], "val_loss": [2, 1], "lr": 0.1}'})
    assert (values(run, "val_loss"), run.params) == ([2, 1], {"lr": 0.1}) and "'val_loss' has fewer" in run.warnings[0]


def test_data_and_results_with_a_loss_are_no_history(tmp_path):
    files = {"claims.csv": b",age,loss\n0,31,2.5\n1,45,9.5\n", "sweep.csv": b",lr,val_loss\n0,0.1,2.5\n1,0.2,1.5\n"}
    files |= {"final.json": b'{"loss": 0.5, "accuracy": 0.9}', "net.json": b'{"loss": "mse", "sizes": [1, 2]}'}
    with pytest.raises(ValueError, match="no run in"):
        load_runs(write(tmp_path, files))


def test_fastai_and_yolo_give_their_durations(tmp_path):
    run = read(tmp_path / "a", {"history.csv": logs.FASTAI + b"2,1.25,#na#\n"})
    assert (values(run, "time"), run.workers[0].seconds) == ([65, 3610], 3675)
    assert (values(run, "train_loss"), run.warnings) == ([2.5, 1.5, 1.25], [])
    run = read(tmp_path / "b", {"results.csv": "epoch,time,train/box_loss,lr/pg0\n1,9.5,2,0.1\n2,18.5,1,0.1\n"})
    assert run.workers[0].seconds == 18.5


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("timestamp", ["1700000000", "1700000001"]),
        ("timestamp", ["1700000000.000", "1700000001.000"]),
        ("time", ["1700000000000", "1700000001000"]),
        ("timestamp", ["1700000000000000000", "1700000001000000000"]),
    ],
)
def test_a_gpu_log_with_unix_times(tmp_path, name, times):
    run = read(tmp_path, {"gpu.csv": f"{name}, power.draw [W]\n" + "".join(f"{time}, 70.5 W\n" for time in times)})
    assert (run.system.time.tolist(), run.warnings) == ([T0, T0 + 1], [])


@pytest.mark.parametrize(("left", "status"), [(0, "finished"), (5, "unknown")])
def test_detectron2_has_finished_when_no_time_is_left(tmp_path, left, status):
    rows = [
        {"iteration": 19, "total_loss": 2, "eta_seconds": 9},
        {"iteration": 39, "total_loss": 1, "eta_seconds": left},
    ]
    run = read(tmp_path, {"metrics.json": json_lines([*rows, {"iteration": 40, "bbox/AP": 31.5}])})
    assert (run.status, run.step_count, values(run, "bbox/AP", "step")) == (status, 40, [40])
