"""Short steps are mostly light: what must stay exact there, and what is estimated."""

import copy
import io
import json
import math
import random
import time

import pytest
import torch
from torch import nn

from collectors.probes.stacks.phases import StackPhases
from collectors.recording import budget
from collectors.recording.splits import Splits
from collectors.torch import TorchHook
from reporting import create_report, findings, load_run, time_breakdown
from reporting.reports.options import Options
from reporting.reports.run import RunReport

from ..helpers import values
from .test_health import Apply

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning", "error::RuntimeWarning")
FIRST = 25


@pytest.fixture(autouse=True)
def soon_light(monkeypatch):
    """After the first steps, one in ten is detailed, however long steps take on this machine."""
    monkeypatch.setattr(budget, "FIRST_STEPS", FIRST)
    monkeypatch.setattr(budget, "_SHARE", 0)
    monkeypatch.setattr(budget, "_MOST_BETWEEN", 10)
    monkeypatch.setattr(budget, "Random", lambda: random.Random(0))


def estimated_steps(folder):
    """The numbers of the light steps, from the store itself."""
    found = set()
    for record in json.loads((folder / "logs.json").read_text())["_default"].values():
        if record["type"] == "steps" and "estimated" in record:
            first = record["step"]["from"] if isinstance(record["step"], dict) else record["step"]
            found |= {first + row for row, flag in enumerate(record["estimated"]) if flag}
    return found


def samples_by_step(run):
    steps = run.workers[0].steps
    return steps.step.tolist(), steps.samples.tolist()


def network(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), *middle, nn.Linear(8, 1))


def data(count, last=8):
    generator = torch.Generator().manual_seed(0)
    return [(x := torch.randn(size, 4, generator=generator), x.sum(1, True)) for size in [8] * (count - 1) + [last]]


def hooks_on(model):
    return sum(len(module._forward_hooks) + len(module._forward_pre_hooks) for module in model.modules())


def train(folder, model, batches, *, epochs=1, every=1, iterates=True, after=None, called=None, **options):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    schedule, step = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99), 0
    with TorchHook(folder, model, optimizer, system=False, **options) as hook:
        for _ in range(epochs):
            for number, (x, y) in enumerate(hook.iterate(batches) if iterates else batches, 1):
                loss = nn.functional.mse_loss((called or model)(x), y)
                loss.backward()
                if not number % every:
                    hook.log({"before": step})
                    optimizer.step()
                    optimizer.zero_grad()
                    schedule.step()
                    hook.log({"loss": loss, "after": step})
                    if after:
                        after(hook, step)
                    step += 1
    return load_run(folder)


@pytest.mark.parametrize(("iterates", "every"), [(True, 1), (True, 3), (False, 1), (False, 2)])
def test_light_steps_record_what_detailed_ones_do(folder, monkeypatch, iterates, every):
    def record(name):
        model, hooks = network(nn.Dropout(0.1)), []
        random.seed(0)
        options = {"every": every, "iterates": iterates, "after": lambda *_: hooks.append(hooks_on(model))}
        run = train(folder / name, model, data(60 * every, last=3), epochs=3, **options)
        assert (run.warnings, hooks_on(model), "train" in vars(model)) == ([], 0, False)
        logged = {
            name: [round(one, 9) for one in values(run, name)] for name in ("loss", "learning_rate", "epoch/loss")
        }
        assert run.metrics.query("metric in ('before', 'after')").eval("step == value").all()
        facts = samples_by_step(run), [*run.steps], run.layers.values.tolist(), run.params
        return run, hooks, (logged, facts, random.random(), torch.rand(1).item())

    run, hooks, light = record("light")
    monkeypatch.setattr(budget, "FIRST_STEPS", 10**6)
    assert light == record("detailed")[2] and not estimated_steps(folder / "detailed")
    estimated = estimated_steps(folder / "light")
    assert len(estimated) > 100 and min(estimated) >= FIRST
    if iterates:
        assert {step for step, count in enumerate(hooks) if not count} == estimated
    cost = run.workers[0].provenance["cost"]
    assert (cost["steps"], cost["estimated"]) == (180, len(estimated)) and cost["training_thread"] > 0
    assert time_breakdown(run).sum().sum() == pytest.approx(run.workers[0].seconds)
    page, detailed_page = (create_report(folder / name).read_text() for name in ("light", "detailed"))
    assert f"measured on {180 - len(estimated)} of 180 steps" in page and "is estimated" not in detailed_page
    assert "Runfolio itself took" in page and "Runfolio itself took" in detailed_page


def test_waits_are_exact_and_the_split_follows_the_detailed_steps(folder):
    def slow_data():
        for step, batch in enumerate(data(150)):
            time.sleep(0.03 * (step % 10 == 3))
            yield batch

    def work(x):
        time.sleep(0.004)
        return x

    steps = train(folder, network(Apply(work)), slow_data()).steps.set_index("step")
    light = steps.loc[sorted(estimated_steps(folder))]
    assert (light.data[light.index % 10 == 3] >= 0.03).all() and light.data.median() < 0.003
    assert light.forward.median() > max(0.002, light.backward.median(), light.other.median())
    assert light.backward.median() > 0


def test_no_period_beats_with_the_detailed_steps():
    plan, step, detailed = budget.Budget(), 0, []
    plan.begin_detail(0)
    budget.METER.spent += 1000
    plan.end_detail(1)
    for _ in range(3000):
        detailed.append(step := step + 1 + plan.light_steps())
    for period in (2, 10):
        counts = [sum(step % period == rest for step in detailed) for rest in range(period)]
        assert min(counts) > 0.75 * max(counts)


def test_long_steps_are_all_detailed(monkeypatch):
    monkeypatch.setattr(budget, "_SHARE", 0.006)
    plan = budget.Budget()
    plan.begin_detail(0)
    budget.METER.spent += 10_000
    time.sleep(0.01)
    plan.end_detail(1)
    assert not any(plan.light_steps() for _ in range(100))


def test_a_light_step_is_split_like_its_kind_and_a_stall_like_none():
    def estimate(milliseconds):
        splits.estimate(phases := {"data": 7, "compute": milliseconds * 10**6})
        assert sum(phases.values()) == milliseconds * 10**6 + 7
        return {name: round(part / 1e6) for name, part in phases.items()}

    splits = Splits()
    for step in range(50):
        forward = 3000 if step in (20, 30) else 2
        splits.measure({"data": 5, "forward": forward * 10**6, "backward": (24 if step % 10 == 5 else 4) * 10**6})
    assert estimate(6) == {"data": 0, "forward": 2, "backward": 4, "other": 0}
    assert estimate(26) == {"data": 0, "forward": 2, "backward": 24, "other": 0}
    assert estimate(3004)["other"] == 2978


@pytest.mark.parametrize("switches_back", [True, False])
def test_an_unmarked_validation_among_light_steps(folder, switches_back):
    def validate(hook, step):
        if step >= 60 and not step % 20:
            model.eval()
            with torch.no_grad():
                model(torch.zeros(5, 4))
            model.train(switches_back)

    model = network(nn.Dropout(0.1), Apply(lambda x: (time.sleep(0.05 * (len(x) == 5)), x)[1]))
    run = train(folder, model, data(150), after=validate)
    assert estimated_steps(folder) and run.steps.step.tolist() == [*range(150)]
    assert time_breakdown(run).validation[0] >= 0.25
    assert ("wrong_mode" in [finding.kind for finding in findings(run)]) != switches_back


def test_a_marked_validation_in_training_mode_among_light_steps(folder):
    def validate(hook, step):
        if step > 60 and not hooks_on(model):
            with hook.phase("validation"), torch.no_grad():
                model(torch.zeros(5, 4))

    model = network(nn.Dropout(0.1))
    assert "wrong_mode" in [finding.kind for finding in findings(train(folder, model, data(100), after=validate))]


@pytest.mark.parametrize("iterates", [True, False])
@pytest.mark.parametrize(("value", "layers"), [(math.nan, ["input"]), (1e5, ["1"])])
def test_the_origin_of_a_nan_in_a_light_step(folder, monkeypatch, iterates, value, layers):
    def batches():
        for step, (x, y) in enumerate(data(120)):
            if step > 60 and hooks_on(model) < 2 and not spoilt:
                spoilt.append(step)
                x[0] = value
            yield x, y

    model, spoilt = network(Apply(torch.exp)), []
    monkeypatch.setattr(budget, "_MOST_BETWEEN", 10**6)
    finding = findings(train(folder, model, batches(), iterates=iterates))[0]
    assert spoilt[0] in estimated_steps(folder)
    assert (finding.kind, finding.layers) == ("diverged", layers) and f"at step {spoilt[0]}" in finding.title


def test_copies_made_in_a_light_step_hold_nothing_of_ours(folder):
    def save(hook, step):
        if not hooks_on(model) and not copies:
            torch.save(model, file := io.BytesIO())
            assert b"collectors" not in file.getvalue()
            copies.append(copy.deepcopy(model).eval())
            assert model.training and not hooks_on(model)

    model, copies = network(), []
    assert train(folder, model, data(60), after=save).warnings == []
    assert not copies[0].training and vars(copies[0]).keys() == vars(model).keys()


@pytest.mark.parametrize("hooked", ["wrapper", "inside"])
def test_hooks_that_come_and_go_cause_no_recompilation(folder, hooked):
    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    torch._dynamo.reset()
    model, graphs = network(), []
    compiled = torch.compile(model, backend=backend)
    run = train(folder, compiled if hooked == "wrapper" else model, data(100), called=compiled)
    assert (len(graphs), len(run.steps), run.warnings) == (1, 100, [])
    assert hooked == "inside" or estimated_steps(folder)


class CopiesItsDict(nn.Linear):
    def __deepcopy__(self, memo):
        twin = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


@pytest.mark.parametrize("make", [lambda: torch.fx.symbolic_trace(network()), lambda: CopiesItsDict(4, 1)])
def test_a_model_with_its_own_way_of_copying_can_always_be_saved(folder, make):
    model = make()
    run = train(folder, model, data(60), after=lambda *_: torch.save([model, copy.deepcopy(model)], io.BytesIO()))
    assert len(run.steps) == 60 and not estimated_steps(folder)


def test_skipped_batches_are_no_samples(folder):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with TorchHook(folder, model, optimizer, system=False) as hook:
        for number, (x, y) in enumerate(hook.iterate(data(200))):
            if number < 100 or number % 7:
                nn.functional.mse_loss(model(x), y).backward()
                optimizer.step()
                optimizer.zero_grad()
    steps, samples = samples_by_step(load_run(folder))
    assert (steps, samples[1:]) == (list(range(186)), [8] * 185) and estimated_steps(folder)


@pytest.mark.parametrize("stacks", [True, False])
def test_a_stall_in_a_light_steps_forward_pass_is_not_put_outside_the_model(folder, stacks):
    stalled = []

    def stall_once(x):
        if not stalled and len(calls) > 150 and not hooks_on(model):
            stalled.append(time.sleep(3))
        calls.append(None)
        return x

    calls, model = [], network(Apply(stall_once))
    run = train(folder, model, data(200), stacks=stacks)
    (found,) = [one for one in findings(run) if one.kind == "stall"]
    assert "between steps" not in found.title and "lies outside the model" not in found.advice
    assert ("time.sleep(3)" in found.title) == stacks


def test_a_few_samples_of_the_outer_frames_do_not_decide_the_phase_of_a_pass():
    def stack(line, *functions):
        return (("train.py", "main", 9), ("train.py", "train", line), *(("torch.py", name, 1) for name in functions))

    phases = StackPhases()
    for _ in range(3):
        phases.learn(stack(5, "item"), "other")
    assert phases.phase_of(stack(2, "_wrapped_call_impl", "_call_impl", "forward"), "compute") == "forward"
    assert phases.phase_of(stack(3, "backward"), "compute") == "backward"
    assert phases.phase_of(stack(5, "_wrapped_call_impl", "_call_impl", "forward"), "compute") == "other"  # a metric


def test_a_validation_that_no_hook_saw_is_not_called_checked(folder):
    def validate(hook, step):
        if step > 50 and not hooks_on(model):
            with torch.no_grad():
                hook.log({"val_loss": model(torch.ones(2, 4)).mean()})

    model = network(nn.Dropout(0.1))
    run = train(folder, model, data(100), after=validate)
    assert "a wrong train or eval mode" not in RunReport(run, Options()).numbers()["checked"]


def test_a_gan(folder):
    models = {"generator": nn.Linear(2, 4), "critic": nn.Linear(4, 1)}
    optimizers = {name: torch.optim.SGD(model.parameters(), lr=1e-3) for name, model in models.items()}
    with TorchHook(folder, models, optimizers, system=False) as hook:
        for step, (real, _) in enumerate(hook.iterate(data(100))):
            for name in optimizers:
                fake = models["generator"](torch.randn(8, 2))
                (models["critic"](fake).mean() - models["critic"](real).mean()).backward()
                optimizers[name].step()
                optimizers[name].zero_grad()
                if not step % 15:
                    models["critic"].eval().train()
    run = load_run(folder)
    assert (run.steps.step.tolist(), set(run.workers[0].steps.samples[1:]), run.warnings) == ([*range(100)], {8}, [])
    assert len(estimated_steps(folder)) > 30 and len(values(run, "learning_rate/critic")) == 100


@pytest.mark.parametrize("twice_from", [0, 60])
def test_several_updates_for_one_item_are_several_steps(folder, twice_from):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with TorchHook(folder, model, optimizer, system=False) as hook:
        for item, (x, _) in enumerate(hook.iterate(data(100))):
            for _ in range(1 + (item >= twice_from)):
                model(x).square().mean().backward()
                optimizer.step()
                optimizer.zero_grad()
    run = load_run(folder)
    assert (run.steps.step.tolist(), run.warnings) == ([*range(200 - twice_from)], [])
    assert bool(estimated_steps(folder)) == bool(twice_from)


def test_lines_keep_their_phase_in_light_steps(folder):
    def slow_layer(x):
        time.sleep(0.01)
        return x

    spots = train(folder, network(Apply(slow_layer)), data(150)).hot_spots
    seconds = spots[spots.function == "slow_layer"].groupby("phase").seconds.sum()
    assert seconds["forward"] > 0.9 * seconds.sum() > 0.5
