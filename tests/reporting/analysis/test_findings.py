"""Each fault is planted in a real training, and stands beside its healthy twin."""

import math
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from collectors import Run
from collectors.torch import TorchHook
from reporting import findings, load_run

from ...helpers import ROOT, rewrite
from ...training import Training


def warnings_of(folder):
    return {finding.kind: finding for finding in findings(load_run(folder)) if finding.severity != "info"}


def only(folder, kind):
    found = warnings_of(folder)
    assert list(found) == [kind]
    assert found[kind].advice and found[kind].evidence
    return found[kind]


def planted(seconds):
    return pytest.approx(seconds, rel=0.2)


@pytest.mark.parametrize(
    ("delays", "options"),
    [
        ({}, {"epochs": 3}),
        ({}, {"steps": 2}),
        ({"forward": 0}, {"steps": 300}),
        ({"forward": lambda step: 1.5 if step == 0 else 0.008}, {}),
        ({"data": 0.001, "validation": 0.03, "checkpoint": 0.02, "startup": 1}, {"epochs": 3}),
    ],
    ids=["plain", "short", "tiny steps", "compiles", "modest overheads"],
)
def test_a_healthy_run_gets_no_warning(folder, delays, options):
    Training(**delays).run(folder, **options)
    assert warnings_of(folder) == {}


def test_a_machine_that_is_busy_throughout_is_no_finding(folder, programs):
    for _ in range(os.cpu_count() + 1):
        programs.ready("print('ready')\nwhile True: pass")
    programs.run("from tests.training import Training\nTraining().run(folder, 150)")
    assert warnings_of(folder) == {}


def test_the_sample_runs():
    assert [list(warnings_of(ROOT / "sample_runs" / name)) for name in ("keras", "torch")] == [[], []]
    only(ROOT / "sample_runs" / "slow_loader", "input_bound")


@pytest.mark.parametrize("delay", [0.012, 0.03, lambda step: 0.06 * (step % 4 == 0)], ids=["mild", "strong", "workers"])
def test_input_bound(folder, delay):
    training = Training(data=delay).run(folder)
    finding = only(folder, "input_bound")
    assert (finding.phase, finding.seconds) == ("data", planted(training.spent["data"]))


@pytest.mark.parametrize(
    ("phase", "steps", "seconds"),
    [("data", [17], 1.5), ("data", [5, 30, 55], 0.4), ("backward", [59], 0.8), ("other", [12, 41], 0.5)],
)
def test_stall(folder, phase, steps, seconds):
    Training(**{phase: lambda step: seconds * (step in steps)}).run(folder)
    finding = only(folder, "stall")
    assert (finding.phase, finding.steps, finding.seconds) == (phase, steps, planted(seconds * len(steps)))


def test_a_pause_between_epochs_is_a_stall(folder):
    Training(between_epochs=lambda step: 1.0 * (step == 40)).run(folder, epochs=3)
    finding = only(folder, "stall")
    assert (finding.phase, finding.steps, finding.seconds) == ("other", [39], planted(1))


def test_a_stall_on_top_of_a_slow_loader_is_told_apart(folder):
    Training(data=lambda step: 0.02 + 1.0 * (step == 33)).run(folder)
    found = warnings_of(folder)
    assert {kind: finding.seconds for kind, finding in found.items()} == {
        "input_bound": planted(1.2),
        "stall": planted(1),
    }


@pytest.mark.parametrize(("phase", "seconds"), [("validation", 0.3), ("checkpoint", 0.5), ("plotting", 0.4)])
def test_overhead(folder, phase, seconds):
    Training(**{phase: seconds}).run(folder, epochs=3)
    finding = only(folder, "overhead")
    assert (finding.phase, finding.seconds) == (phase, planted(3 * seconds))


@pytest.mark.parametrize(
    ("phase", "delay"), [("backward", lambda step: 0.0004 * step), ("other", lambda step: 0.03 * (step >= 50))]
)
def test_slowdown(folder, phase, delay):
    Training(**{phase: delay}).run(folder, 80)
    finding = only(folder, "slowdown")
    assert (finding.phase, finding.seconds) == (phase, planted(sum(map(delay, range(80)))))


@pytest.mark.parametrize(("start", "end"), [(60, 130), (120, 200)])
def test_noisy_neighbour(folder, programs, start, end):
    neighbours = [programs.ready("print('ready')\nwhile True: pass") for _ in range(3 * os.cpu_count())]
    for neighbour in neighbours:
        neighbour.send_signal(signal.SIGSTOP)
    source = f"""
        from tests.training import Training
        seconds = []
        def compute(step):
            if step in ({start}, {end}):
                for pid in sys.argv[1:]:
                    os.kill(int(pid), signal.SIGCONT if step == {start} else signal.SIGSTOP)
            seconds.append(time.perf_counter())
            until = time.thread_time() + 0.01
            while time.thread_time() < until: pass
        Training(forward=compute).run(folder, 201)
        print(seconds[{end}] - seconds[{start}] - {end - start} * (seconds[{start}] - seconds[10]) / {start - 10})
    """
    lost = float(programs.run(source, *(neighbour.pid for neighbour in neighbours)).stdout)
    assert only(folder, "noisy_neighbour").seconds == planted(lost)


def test_a_neighbour_that_slows_nothing_is_no_finding(folder, programs):
    neighbour = programs.ready("print('ready')\nwhile True: pass")
    Training(other=lambda step: neighbour.kill() if step == 60 else 0).run(folder, 120)
    assert warnings_of(folder) == {}


@pytest.mark.parametrize("step", [7, 41])
def test_a_bad_batch_diverges(folder, step):
    Training().run(folder, epochs=2, spoil=lambda now, x: x * math.nan if now == step else x)
    finding = only(folder, "diverged")
    assert (finding.severity, finding.steps[0]) == ("critical", step)


def test_an_explosion_that_stays_finite_diverges(folder):
    Training(forward=0).run(folder, spoil=lambda now, x: x * 300 if now >= 25 else x, lr=1e-9)
    assert only(folder, "diverged").steps[0] == 25


@pytest.mark.parametrize(("samples", "noise", "overfits"), [(80, 0.4, True), (200, 0.6, True), (1400, 0, False)])
def test_overfitting(folder, samples, noise, overfits):
    torch.manual_seed(0)
    digits = load_digits()
    x, y = torch.tensor(digits.data / 16).float(), torch.tensor(digits.target)
    labels = torch.where(torch.rand(samples) < noise, torch.randint(10, (samples,)), y[:samples])
    model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10))
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.005 if overfits else 0.001), []
    with TorchHook(folder, model, optimizer, system=False) as hook:
        for _ in range(40 if overfits else 12):
            for rows in hook.iterate(torch.randperm(samples).split(20)):
                loss = torch.nn.functional.cross_entropy(model(x[rows]), labels[rows])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                hook.log({"loss": loss})
            with hook.phase("validation"), torch.no_grad():
                losses.append(torch.nn.functional.cross_entropy(model(x[1400:]), y[1400:]).item())
                hook.log({"val_loss": losses[-1]})
    if overfits:
        assert f"epoch {np.argmin(losses)} " in only(folder, "overfitting").title
    else:
        assert warnings_of(folder) == {}


def test_noisy_losses_raise_no_alarm(tmp_path):
    for seed in range(150):
        random = np.random.default_rng(seed)
        epochs, noise = random.integers(5, 60), random.uniform(0.02, 0.25)
        with Run(tmp_path / str(seed), system=False) as run:
            for epoch in range(epochs):
                level = 0.3 + 2 * math.exp(-epoch / 4)
                run.log(
                    {
                        "loss": (level - 0.004 * epoch) * random.lognormal(0, noise),
                        "val_loss": level * random.lognormal(0, noise),
                    }
                )
    assert [seed for seed in range(150) if warnings_of(tmp_path / str(seed))] == []


LEAKS = """
    from tests.training import Training
    kept = []
    def leak(step):
        if {when}:
            kept.append(b"x" * {megabytes} * 2**20)
    Training(forward=0.02, other=leak).run(folder, 100)
"""


@pytest.mark.parametrize(
    ("when", "megabytes", "leaks"), [("True", 2, True), ("step % 2", 8, True), ("step == 50", 100, False)]
)
def test_memory_growth(folder, programs, when, megabytes, leaks):
    programs.run(LEAKS.format(when=when, megabytes=megabytes))
    found = warnings_of(folder)
    assert ("memory_growth" in found) == leaks
    assert not leaks or "are left until the limit" in found["memory_growth"].title


@pytest.mark.parametrize(("fill", "pressed"), [(0.97, True), (0.5, False)])
def test_a_kill_near_the_containers_limit(folder, programs, fill, pressed):
    source = """
        from collectors import Run
        with Run(folder, interval=0.1) as run:
            ballast = b"x" * 200 * 2**20
            for step in run.iterate(range(100)):
                run.log({"loss": 1})
                if step == 12:
                    time.sleep(1.2)
                    os.kill(os.getpid(), signal.SIGKILL)
    """
    programs.run(source, code=-9)
    peak = load_run(folder).system.query("metric == 'memory/job'").value.max()

    def in_a_container(record):
        if record["name"] == "host_info":
            record["data"]["limits"]["memory"] = peak / fill
        elif record["name"] == "host_log":
            record["data"]["memory"].pop("container", None)

    rewrite(next(folder.glob("*_host.json")), in_a_container)
    found = warnings_of(folder)
    assert (next(iter(found)), found["killed"].steps) == ("killed", [12])
    assert ("memory_pressure" in found) == ("container's memory was last at" in found["killed"].title) == pressed


@pytest.mark.parametrize("step", [3, 28])
def test_failed(folder, step):
    with pytest.raises(ZeroDivisionError):
        Training(backward=lambda now: 0 / (now - step)).run(folder)
    finding = only(folder, "failed")
    assert (finding.steps, finding.severity) == ([step], "critical")
    assert f"at step {step}: ZeroDivisionError" in finding.title


@pytest.mark.parametrize(
    ("state", "kinds"),
    [
        ("", []),
        ("1 utilization 0\n1 reasons 64\n1 memory 16800000000", []),
        ("0 reasons 4", []),
        ("0 utilization 0", ["gpu_idle"]),
        ("0 utilization 18", ["gpu_idle"]),
        ("0 reasons 64", ["gpu_throttled"]),
        ("0 reasons 136", ["gpu_throttled"]),
        (f"0 memory {79 * 2**30}", ["memory_pressure"]),
    ],
)
def test_gpu_findings_concern_this_jobs_cards_only(folder, programs, gpus, state, kinds):
    Path(gpus["FAKE_NVML"]).write_text(state + "\n")
    source = "from tests.training import Training\nTraining().run(folder, 80)"
    programs.run(source, env=gpus | {"CUDA_VISIBLE_DEVICES": "GPU-aaaa"})
    assert list(warnings_of(folder)) == kinds


@pytest.mark.parametrize(
    ("curves", "kinds"),
    [
        ({"loss": [2.3, 0.85, 0.17, 0.1, 0.08, 11.8, 2.43, 2.42]}, ["diverged"]),
        ({"loss": [1, 0.5, 0.4], "val_loss": [1, 0.6, 1e8]}, ["diverged"]),
        ({"mean_squared_error": [2, 1, math.nan]}, ["diverged"]),
        ({"energy_gap": [2, 1, math.nan], "kl": [1, 1, math.nan]}, ["diverged"]),
        ({"loss": [2, 1, 0.5], "best_val_loss": [math.inf, 1, 1]}, []),
        ({"value_loss": [0.05, 1, 8], "reward": [10, 90, 200]}, []),
        ({"loss": [1, 0.6, 0.4, 0.25, 0.15, 0.08], "val_loss": [1, 0.6, 0.45, 0.5, 0.7, 1.1]}, ["overfitting"]),
    ],
)
def test_shapes_of_curves(folder, curves, kinds):
    with Run(folder, system=False) as run:
        for row in zip(*curves.values(), strict=True):
            run.log(dict(zip(curves, row, strict=True)))
    assert list(warnings_of(folder)) == kinds


@pytest.mark.parametrize(
    ("phase", "step", "kinds"), [("save_model", 9, ["overhead"]), ("train_step", 9, []), ("load", None, [])]
)
def test_which_named_phases_are_overhead(folder, phase, step, kinds):
    with Run(folder, system=False) as run:
        with run.phase(phase):
            time.sleep(step is None)
        for now in run.iterate(range(20)):
            time.sleep(0.01)
            if now == step:
                with run.phase(phase):
                    time.sleep(1)
    assert list(warnings_of(folder)) == kinds
