"""`record-run --attach` around scripts that know nothing of Runfolio."""

import json
import os
import subprocess
import sys
import textwrap
import time

import pytest

from reporting import findings, load_run, time_breakdown

from ..helpers import ROOT, documents, values, wait_for
from .test_record_run import RECORD_RUN

TORCH = """
import copy, hashlib, json, torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset
torch.manual_seed(0)
x = torch.randn(48, 4)
data = TensorDataset(x, x[:, :3].argmax(1))
loader = DataLoader(data, batch_size=8, shuffle=True)
def build():
    return nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 3))
losses = []
def tell(*models):
    weights = b"".join(weight.detach().numpy().tobytes() for model in models for weight in model.parameters())
    print("\\n" + json.dumps({"weights": hashlib.sha1(weights).hexdigest(), "losses": losses}))
"""


@pytest.fixture
def attach(folder):
    return (*RECORD_RUN, "--attach", str(folder), "--")


@pytest.fixture
def attached(programs, folder, attach):
    """Runs a torch script, and returns its run and what it told. With `compare`, also without Runfolio."""

    def run(source, *, compare=False, through=(), code=0, quiet=True):
        source = TORCH + textwrap.dedent(source)
        result = programs.run(source, launcher=(*attach, sys.executable, *through), code=code)
        assert not quiet or "runfolio" not in result.stderr, result.stderr
        told = [json.loads(line) for line in result.stdout.splitlines() if line.startswith('{"weights"')]
        if compare:
            assert json.loads(programs.run(source).stdout.splitlines()[-1]) == told[-1]
        return load_run(folder), told[-1]["losses"] if told else None

    return run


def model_of(run):
    return run.workers[0].provenance["model"]


def kinds(run):
    return {finding.kind for finding in findings(run)}


def collectors_in(folder):
    starts = [record for record in documents(folder / "logs.json") if record["type"] == "attempt"]
    return len({record["attempt"] for record in starts if not record["data"].get("command")})


def test_a_plain_loop_with_a_teacher_an_average_and_validation(attached):
    run, losses = attached(
        """
        import argparse
        def main():
            parser = argparse.ArgumentParser()
            parser.add_argument("--width", default=16)
            parser.add_argument("--api-key", default="hunter2hunter2")
            parsed = parser.parse_args()
            teacher, model, criterion = build().eval().requires_grad_(False), build(), nn.CrossEntropyLoss()
            average = copy.deepcopy(model)
            optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
            collate = lambda rows: time.sleep(0.02) or loader.collate_fn(rows)
            slow = DataLoader(data, 8, num_workers=1, collate_fn=collate)
            next(iter(loader))
            for epoch in range(3):
                model.train()
                for x, y in slow:
                    loss = (teacher(x) * 0).sum() + criterion(model(x), y)
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
                    losses.append(loss.item())
                model.eval()
                for x, y in loader:
                    with torch.no_grad():
                        model(x), average(x)
                torch.save(model, "model.pt")
            assert b"collectors" not in open("model.pt", "rb").read()
            assert not {"keras", "lightning", "transformers", "pandas"} & set(sys.modules)
            tell(model)
        main()
        """,
        compare=True,
    )
    assert (run.status, list(run.steps.step), values(run, "loss")) == ("finished", list(range(18)), losses)
    assert values(run, "loss", "epoch") == [0] * 6 + [1] * 6 + [2] * 6
    assert model_of(run) == {"class": "Sequential", "parameters": 131, "optimizer": "Adam"}
    assert (run.params["width"], run.params["api_key"], run.params["batch_size"]) == (16, "***", 8)
    seconds = time_breakdown(run).loc[0]
    assert all(seconds[phase] > 0 for phase in ("data", "forward", "backward", "optimizer", "validation", "checkpoint"))
    assert set(run.layers.layer) == {"0", "3"}
    assert not kinds(run) & {"wrong_mode", "untrained_weights", "stale_gradients"}


def test_the_loss_is_unscaled_and_summed_with_no_loader(attached):
    run, losses = attached(
        """
        from torch.utils.checkpoint import checkpoint
        config = {"depth": 2, "data": data}
        model = build()
        optimizer, scaler = torch.optim.SGD(model.parameters(), lr=0.1), torch.amp.GradScaler("cpu", growth_interval=3)
        model(x[:8]).sum().backward()  # a trial
        optimizer.zero_grad()
        for step in range(150):
            total = 0
            for part in range(3):
                inputs, labels = data[torch.randint(48, (8,))]
                loss = checkpoint(cross_entropy, model(inputs), labels, use_reentrant=True)
                (scaler.scale(loss) / 3 if part else scaler.scale(loss / 3)).backward()
                total += loss.item() / 3
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            losses.append(total)
        tell(model)
        """,
        compare=True,
    )
    assert values(run, "loss") == pytest.approx(losses, rel=1e-5)
    assert values(run, "loss", "step") == list(run.steps.step) == list(range(150))
    assert (run.params["depth"], run.params["global_batch_size"], "data" in run.params) == (2, 24, False)


def test_a_gan_has_a_loss_for_each_half(attached):
    run, losses = attached("""
        maker, critic = nn.Linear(2, 4), nn.Sequential(nn.Linear(4, 1))
        first, second = torch.optim.SGD(maker.parameters(), lr=0.1), torch.optim.SGD(critic.parameters(), lr=0.1)
        for real, _ in loader:
            fake = maker(torch.randn(8, 2))
            first.zero_grad()
            (fooled := critic(fake).mean()).backward()
            first.step()
            second.zero_grad()
            (one := critic(real).mean()).backward()
            (other := -critic(fake.detach()).mean()).backward()
            second.step()
            losses.append([fooled.item(), one.item() + other.item()])
        tell()
    """)
    assert [list(pair) for pair in zip(values(run, "loss/maker"), values(run, "loss/critic"), strict=True)] == losses
    assert values(run, "loss/maker", "step") == values(run, "loss/critic", "step") == list(range(6))
    assert set(run.layers.layer) == {"maker", "critic.0"}


def test_two_optimizers_with_one_backward_pass_and_loaders_read_ahead(attached):
    run, losses = attached("""
        model = build()
        optimizers = [torch.optim.SGD(model[0].parameters(), lr=0.1), torch.optim.Adam(model[3].parameters())]
        def ahead(batches):
            held = next(batches)
            for batch in batches:
                yield held
                held = batch
            yield held
        for epoch in range(2):
            for (inputs, labels), _ in zip(ahead(iter(loader)), DataLoader(data, 4)):
                model.zero_grad()
                (loss := cross_entropy(model(inputs), labels)).backward()
                [optimizer.step() for optimizer in optimizers]
                losses.append(loss.item())
        tell()
    """)
    assert (values(run, "loss"), values(run, "loss", "step")) == (losses, list(range(12)))
    assert values(run, "loss", "epoch") == [0] * 6 + [1] * 6


def test_a_new_optimizer_goes_on_and_a_new_model_is_another_training(attached):
    run, losses = attached("""
        for fold in range(2):
            model = build().eval()
            for optimizer in (kind(model.parameters(), lr=0.1) for kind in (torch.optim.SGD, torch.optim.LBFGS)):
                for inputs, labels in loader:
                    def closure():
                        optimizer.zero_grad()
                        (loss := cross_entropy(model(inputs), labels)).backward()
                        return loss
                    losses.append(optimizer.step(closure).item())
        tell()
    """)
    assert values(run, "loss") == losses
    assert values(run, "loss", "step") == 2 * list(range(12))
    assert len(run.workers) == 2


def test_models_that_are_made_together_and_trained_in_turn_stay_apart(attached):
    run, losses = attached("""
        models = [build(), build()]
        for model, optimizer in [(model, torch.optim.SGD(model.parameters(), lr=0.1)) for model in models]:
            for inputs, labels in [*loader, *loader]:
                optimizer.zero_grad()
                (loss := cross_entropy(model(inputs), labels)).backward()
                optimizer.step()
                losses.append(loss.item())
        tell()
    """)
    assert (values(run, "loss"), values(run, "loss", "step")) == (losses, 2 * list(range(12)))
    assert "untrained_weights" not in kinds(run)


def test_bare_tensors_a_model_that_is_never_called_and_a_skipped_update(attached):
    run, losses = attached("""
        model, weight = build(), torch.ones(4, 3, requires_grad=True)
        scaler = torch.amp.GradScaler("cpu")
        for weights, forward in [(model.parameters(), model.forward), ([weight], lambda inputs: inputs @ weight)]:
            optimizer = torch.optim.SGD(weights, lr=0.1)
            for index, (inputs, labels) in enumerate(loader):
                optimizer.zero_grad()
                loss = cross_entropy(forward(inputs), labels) * (float("inf") if index == 3 else 1)
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
                losses.append(loss.item())
        tell()
    """)
    assert (values(run, "loss"), list(run.steps.step)) == (losses, 2 * list(range(5)))
    assert values(run, "loss", "step") == 2 * [0, 1, 2, 3, 3, 4]
    assert set(run.layers.layer) == {"0", "3", "weight_0"}


@pytest.mark.parametrize("epochs", [5, 180])
def test_an_optimizer_that_never_steps_is_named_and_keeps_every_loss(attached, epochs):
    source = f"""
        model = build()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for epoch in range({epochs}):
            for inputs, labels in loader:
                optimizer.zero_grad()
                (loss := cross_entropy(model(inputs), labels)).backward()
                losses.append(loss.item())
        tell()
    """
    run, losses = attached(source, quiet=False)
    steps = list(range(6 * epochs))
    assert (values(run, "loss"), values(run, "loss", "step"), list(run.steps.step)) == (losses, steps, steps)
    assert "untrained_weights" in kinds(run) and len(run.warnings) == 1


@pytest.mark.parametrize("clears", [True, False])
def test_backward_passes_that_no_update_uses_are_no_steps(attached, clears):
    source = f"""
        model = build()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for epoch in range(3):
            for inputs, labels in loader:
                cross_entropy(model(inputs), labels).backward()  # an attack
                optimizer.zero_grad()
                (loss := cross_entropy(model(inputs), labels)).backward()
                optimizer.step()
                losses.append(loss.item())
            for _ in range(200 * (epoch < 2)):
                {clears} and model.zero_grad()
                model(x[:2]).sum().backward()
        tell()
    """
    run, losses = attached(source, quiet=not clears)
    assert (values(run, "loss"), list(run.steps.step)) == (losses, list(range(18)))
    assert run.params["global_batch_size"] == 8


def test_an_optimizer_that_joins_late_a_given_gradient_and_a_trained_input(attached):
    run, losses = attached("""
        critic, picture, minus_one = nn.Linear(4, 1), torch.ones(4, requires_grad=True), -torch.ones(1)
        first, painter = torch.optim.SGD(critic.parameters(), lr=0.1), torch.optim.SGD([picture], lr=0.1)
        for index, (inputs, _) in enumerate(loader):
            first.zero_grad()
            (score := critic(inputs).mean(0)).backward(minus_one)
            first.step()
            losses.append(-score.item())
            if index % 3 == 2:
                painter.zero_grad()
                picture.square().sum().backward()
                painter.step()
        tell()
    """)
    assert (values(run, "loss"), values(run, "loss/first")) == ([], losses)
    assert values(run, "loss/painter") == pytest.approx([4, 2.56])


@pytest.mark.parametrize(("steps", "new_model", "followed"), [(12, False, 55), (1, False, 55), (2, True, 50)])
def test_a_new_optimizer_in_every_round(attached, steps, new_model, followed):
    source = f"""
        import gc
        gc.freeze()  # which makes the search for each model quick
        model = build()
        for _ in range(55):
            model = build() if {new_model} else model
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for _ in range({steps}):
                optimizer.zero_grad()
                (loss := cross_entropy(model(x), data.tensors[1])).backward()
                optimizer.step()
                losses.append(loss.item())
        tell()
    """
    run, losses = attached(source, quiet=steps == 12)
    assert (values(run, "loss"), len(run.steps)) == (losses[: followed * steps], followed * steps)
    assert values(run, "loss", "step") == list(run.steps.step)


def test_a_resumed_script_goes_on_from_its_optimizers_count(attached):
    source = """
        model = build()
        optimizer = torch.optim.Adam(model.parameters())
        if os.path.exists("state.pt"):
            optimizer.load_state_dict(torch.load("state.pt"))
        for inputs, labels in loader:
            optimizer.zero_grad()
            cross_entropy(model(inputs), labels).backward()
            optimizer.step()
        torch.save(optimizer.state_dict(), "state.pt")
    """
    attached(source)
    run, _ = attached(source)
    assert values(run, "loss", "step") == list(run.steps.step) == list(range(12))


def test_updates_by_hand_are_a_training_and_attribution_is_none(attached, folder):
    source = """
        model = build()
        for _ in range(10):
            model.zero_grad()
            (loss := cross_entropy(model(x), data.tensors[1])).backward()
            for weight in model.parameters():
                weight.data.add_(weight.grad, alpha=-RATE)
            losses.append(loss.item())
        tell()
    """
    attached(source.replace("RATE", "0"), quiet=False)
    assert collectors_in(folder) == 0
    run, losses = attached(source.replace("RATE", "0.1"))
    assert (values(run, "loss"), values(run, "loss", "step")) == (losses[1:], list(range(1, 10)))


def test_silent_bugs_and_the_traceback_are_found(attached):
    run, _ = attached(
        """
        model = build()
        optimizer = torch.optim.SGD(model[3].parameters(), lr=0.01)
        for epoch in range(8):
            for inputs, labels in loader:
                cross_entropy(model(inputs).softmax(1), labels).backward()
                optimizer.step()
            with torch.no_grad():
                [model(inputs) for inputs, _ in loader]
        model(torch.ones(2, 5))
        """,
        code=1,
    )
    assert {"untrained_weights", "stale_gradients", "double_softmax", "wrong_mode"} <= kinds(run)
    assert run.status == "failed" and "shapes cannot be multiplied" in run.error


@pytest.mark.parametrize("trial", ["", "model(x)"])
def test_a_script_with_its_own_collector_is_left_alone(attached, folder, trial):
    run, _ = attached(f"""
        model = build()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        {trial}
        from collectors.torch import TorchHook
        with TorchHook(folder, model, optimizer) as hook:
            for inputs, labels in hook.iterate(loader):
                cross_entropy(model(inputs), labels).backward()
                optimizer.step()
                hook.log({{"mine": 1.0}})
    """)
    assert (list(run.steps.step), values(run, "loss"), len(values(run, "mine"))) == (list(range(6)), [], 6)
    assert (len(run.workers), run.status) == (1, "finished")
    assert trial or collectors_in(folder) == 1


def test_other_pythons_start_as_ever_with_the_users_sitecustomize(programs, attach, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("mine = True")
    source = "import sitecustomize; print(sitecustomize.mine, sys.path, sorted(sys.modules))"
    env = {"PYTHONPATH": f"{ROOT}:{tmp_path / 'site'}"}
    result = programs.run(source, launcher=(*attach, sys.executable), env=env)
    assert result.stdout == programs.run(source, env=env).stdout


def test_a_python_without_runfolio_or_with_another_collectors_goes_on(attach, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (tmp_path / "torch.py").write_text("")
    for own in ("", "collectors.py"):
        (tmp_path / (own or "other.py")).write_text("raise SystemExit(9)")
        command = [*attach, tmp_path / "venv/bin/python", "-c", "import torch; print('trained')"]
        command[1:3] = [
            "-c",
            f"import sys; sys.path[0] = {str(ROOT)!r}; import collectors.cli as c; sys.exit(c.main())",
        ]
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert (result.returncode, result.stdout) == (0, "trained\n")
        assert result.stderr.count("Runfolio is not installed in") == 1


def test_any_python_can_parse_the_start_up_file():
    import ast

    source = (ROOT / "collectors/attach/startup/sitecustomize.py").read_text()
    nodes = list(ast.walk(ast.parse(source, feature_version=(3, 4))))
    assert not any(isinstance(node, ast.JoinedStr) or getattr(node, "annotation", None) for node in nodes)


DDP = """
def train(rank, address):
    torch.distributed.init_process_group("gloo", init_method=address, rank=rank, world_size=2)
    model = build()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model(x)
    model = nn.parallel.DistributedDataParallel(model)
    for inputs, labels in loader:
        optimizer.zero_grad()
        cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    torch.distributed.barrier()
    if rank and FAILS:
        raise KeyError("rank one")
    time.sleep(60 * FAILS)
"""


@pytest.mark.slow
def test_torchrun_records_each_rank_and_not_its_agent(attached, folder):
    through = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    run, _ = attached(DDP + "FAILS = False\ntrain(int(os.environ['RANK']), 'env://')", through=through)
    assert ([worker.rank for worker in run.workers], len(run.steps), run.status) == ([0, 1], 12, "finished")
    assert (collectors_in(folder), model_of(run)["class"]) == (1, "DistributedDataParallel")
    assert (time_breakdown(run)["communication"] > 0).all()


@pytest.mark.slow
def test_a_spawned_rank_keeps_its_own_exception(attached):
    start = "FAILS = True\nif __name__ == '__main__':\n"
    start += "    torch.multiprocessing.spawn(train, (f'file://{folder}.group',), 2)"
    run, _ = attached(DDP + start, code=1)
    assert (len(run.steps), run.status, run.first_failure.rank) == (12, "failed", 1)
    assert "KeyError" in run.first_failure.reason


@pytest.mark.slow
@pytest.mark.parametrize("compiled", ["model", "forward", "update"])
def test_compiled_code_is_not_compiled_again(attached, compiled):
    run, losses = attached(
        f"""
        import warnings
        warnings.simplefilter("error", UserWarning)
        graphs = []
        def compiled(name, function):
            backend = lambda graph, _: graphs.append(graph) or graph.forward
            return torch.compile(function, backend=backend) if name == {compiled!r} else function
        inner = build()
        optimizer = torch.optim.SGD(inner.parameters(), lr=0.1)
        model, update = compiled("model", inner), compiled("update", lambda: optimizer.step())
        forward = compiled("forward", lambda inputs, labels: cross_entropy(model(inputs), labels))
        for inputs, labels in loader:
            optimizer.zero_grad()
            (loss := forward(inputs, labels)).backward()
            update()
            losses.append(loss.item())
        losses.append(len(graphs))
        tell(inner)
        """,
        compare=True,
    )
    assert (values(run, "loss"), values(run, "loss", "step")) == (losses[:-1], list(range(6)))
    assert list(run.steps.step) == list(range(6))


@pytest.mark.slow
def test_a_hang_names_its_line(programs, attach, folder):
    source = """
        model = build()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(50):
            optimizer.zero_grad()
            cross_entropy(model(x), data.tensors[1]).backward()
            optimizer.step()
        print("stuck")
        time.sleep(600)
    """
    programs.ready(TORCH + textwrap.dedent(source), launcher=(*attach, sys.executable))
    wait_for(lambda: time.sleep(1) or "hung" in kinds(load_run(folder)), 200)
    (hung,) = (finding for finding in findings(load_run(folder)) if finding.kind == "hung")
    file, line = hung.where.split(":")
    assert (folder.parent / file).read_text().splitlines()[int(line) - 1] == "time.sleep(600)"


@pytest.mark.slow
def test_accelerate_counts_as_plain_torch(attached):
    run, losses = attached("""
        from accelerate import Accelerator
        accelerator, model = Accelerator(cpu=True, gradient_accumulation_steps=2), build()
        model, optimizer, batches = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1), loader)
        for epoch in range(2):
            for inputs, labels in batches:
                with accelerator.accumulate(model):
                    accelerator.backward(loss := cross_entropy(model(inputs), labels))
                    optimizer.step()
                    optimizer.zero_grad()
                losses.append(loss.item())
        tell()
    """)
    assert values(run, "loss") == pytest.approx([(a + b) / 2 for a, b in zip(losses[::2], losses[1::2], strict=True)])
    assert (values(run, "loss", "step"), values(run, "loss", "epoch")) == (list(range(6)), [0, 0, 0, 1, 1, 1])


@pytest.mark.slow
def test_keras(attached):
    run, losses = attached(
        """
        import keras
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
        model.compile("adam", "mse")
        inputs = x.numpy()
        losses = model.fit(inputs, inputs[:, :3], 8, 3, 0, validation_split=1 / 6).history["loss"]
        model.evaluate(inputs, inputs[:, :3], verbose=0)
        tell(model)
        """,
        compare=True,
    )
    assert (len(run.steps), values(run, "epoch/loss"), run.params["batch_size"]) == (15, losses, 8)
    assert len(run.workers) == 1 and len(run.layers)


@pytest.mark.slow
@pytest.mark.parametrize(("package", "logger"), [("lightning", False), ("pytorch_lightning", True)])
def test_lightning_keeps_its_loggers_and_checkpoint_folder(attached, tmp_path, package, logger):
    run, losses = attached(
        f"""
        import {package} as L
        class Model(L.LightningModule):
            def __init__(self, width=16):
                super().__init__()
                self.save_hyperparameters()
                self.net = build()
            def training_step(self, batch, index):
                assert len(self.loggers) == {logger}
                losses.append((loss := cross_entropy(self.net(batch[0]), batch[1])).item())
                return loss
            def validation_step(self, batch, index):
                self.log("val_loss", cross_entropy(self.net(batch[0]), batch[1]))
            def configure_optimizers(self):
                return torch.optim.Adam(self.parameters())
        trainer = L.Trainer(max_epochs=2, accumulate_grad_batches=2, logger={logger})
        trainer.fit(model := Model(), loader, DataLoader(data, 8))
        tell(model)
        """,
        compare=not logger,
    )
    assert values(run, "loss") == pytest.approx([(a + b) / 2 for a, b in zip(losses[::2], losses[1::2], strict=True)])
    assert (len(run.steps), values(run, "val_loss", "step"), run.params["width"]) == (6, [2, 5], 16)
    assert list(tmp_path.rglob("*.ckpt")) and not list((tmp_path / "run").rglob("*.ckpt"))


@pytest.mark.slow
@pytest.mark.parametrize(("every", "name"), [(500, "loss"), (2, "batch_loss")])
def test_hugging_face(attached, every, name):
    run, losses = attached(
        """
        from transformers import Trainer, TrainingArguments
        class Model(nn.Linear):
            def forward(self, inputs, labels):
                loss = cross_entropy(super().forward(inputs), labels)
                losses.extend([loss.item()] * self.training)
                return {"loss": loss}
        rows = [{"inputs": inputs, "labels": label} for inputs, label in data]
        args = TrainingArguments("out", max_steps=5, report_to=[], use_cpu=True, save_strategy="no")
        args.logging_steps = EVERY
        trainer = Trainer(model := Model(4, 3), args, train_dataset=rows, eval_dataset=rows)
        trainer.train()
        trainer.evaluate()
        tell(model)
        """.replace("EVERY", str(every)),
        compare=every == 500,
    )
    assert (values(run, name), values(run, name, "step")) == (losses, [1, 2, 3, 4, 5])
    assert name == "loss" or values(run, "loss", "step") == [2, 4]
    assert (len(run.steps), len(values(run, "eval_loss")), run.params["max_steps"]) == (5, 1, 5)
