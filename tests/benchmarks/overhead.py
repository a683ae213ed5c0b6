"""What leaving a collector on costs: time a step, CPU, memory and import time."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
import torch

from collectors import Run
from collectors.keras import TrackingCallback
from collectors.torch import TorchHook

from .measure import MB, in_turn, timed

STEP = 0.005

_SAMPLERS = """
import sys, time
from collectors import NodeLogger
with NodeLogger(sys.argv[1]):
    time.sleep(1.5)
    before = time.process_time()
    time.sleep(15)
    print((time.process_time() - before) / 15)
"""
_MEMORY = """
import sys
from collectors import Run
with Run(sys.argv[1]) as run:
    for step in run.iterate(range(1, 10**7 + 1)):
        run.log({"loss": 1 / step})
        if step in (10**6, 10**7):
            print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def in_other_threads(work):
    """CPU seconds that the writer and the samplers use while `work` runs."""
    before = time.process_time() - time.thread_time()
    work()
    return time.process_time() - time.thread_time() - before


class Twins:
    """Two models on the same weights take turns step by step. A `light` one is tiny, and waits out its 5 ms."""

    def __init__(self, light):
        width = 8 if light else 512
        layers = [torch.nn.Linear(width, width), torch.nn.ReLU(), torch.nn.Linear(width, 10)]
        self.models = [torch.nn.Sequential(*layers) for _ in range(2)]
        self.optimizers = [torch.optim.SGD(model.parameters(), lr=1e-3) for model in self.models]
        self.wait, size = 0.0, 8 if light else 256
        for _ in range(3):
            self.batches = [(torch.randn(size, width), torch.randint(10, (size,)))] * 10_000
            took = statistics.median(self.step(1, iter(self.batches)) for _ in range(40))
            self.wait, size = (self.wait + STEP - took, size) if light else (0.0, round(size * STEP / took))

    def step(self, twin, batches, log=None):
        start = time.perf_counter()
        x, y = next(batches)
        loss = torch.nn.functional.cross_entropy(self.models[twin](x), y)
        loss.backward()
        until = time.perf_counter() + self.wait
        while time.perf_counter() < until:
            pass
        self.optimizers[twin].step()
        self.optimizers[twin].zero_grad()
        if log:
            log({"loss": loss})
        del loss
        return time.perf_counter() - start

    def extra(self, batches, log):
        """What the first twin's step takes beyond the second's, and what that takes."""
        plain = iter(self.batches)
        pairs = [(self.step(0, batches, log), self.step(1, plain)) for _ in range(1200)]
        return statistics.median(a - b for a, b in pairs), statistics.median(b for _, b in pairs)


def torch_hook(folder, light):
    twins = Twins(light)
    with TorchHook(folder, twins.models[0], twins.optimizers[0]) as hook:
        items = iter(hook.iterate(twins.batches))
        extra, step = twins.extra(items, hook.log)
        hook.flush()
        behind = in_other_threads(lambda: [twins.step(0, items, hook.log) for _ in range(1000)]) / 1000
    return extra, behind, step


def empty_hooks(light):
    """The floor for any tracker that sees the same moments: torch's hooks doing nothing, and `loss.item()`."""
    twins = Twins(light)
    queue = torch.autograd.Variable._execution_engine.queue_callback

    def watch(module, args, output):
        output.grad_fn.register_prehook(lambda _: queue(lambda: None))

    twins.models[0].register_forward_pre_hook(lambda *_: None, with_kwargs=True)
    twins.models[0].register_forward_hook(watch)
    twins.optimizers[0].register_step_pre_hook(lambda *_: None)
    twins.optimizers[0].register_step_post_hook(lambda *_: None)
    return twins.extra(iter(twins.batches), lambda values: values["loss"].item())[0]


def keras_callback(folder):
    """Short fits of one model take turns, inside one open run."""
    model = keras.Sequential([keras.Input((512,)), keras.layers.Dense(512, "relu"), keras.layers.Dense(10)])
    model.compile("sgd", "mse")

    def fit(size, steps, *callbacks):
        marks = []
        stopwatch = keras.callbacks.LambdaCallback(
            on_train_batch_begin=lambda *_, **__: marks.append(time.perf_counter())
        )
        rows = slice(size * steps)
        model.fit(x[rows], y[rows], batch_size=size, shuffle=False, verbose=0, callbacks=[stopwatch, *callbacks])
        return float(np.median(np.diff(marks)))

    x, y, size = np.ones((200_000, 512), "float32"), np.ones((200_000, 10), "float32"), 128
    for _ in range(4):
        size = min(400, max(1, round(size * STEP / fit(size, 20))))
    with Run(folder):
        callback = TrackingCallback(folder, batch_size=size)
        pairs = [(fit(size, 8, callback), fit(size, 8)) for _ in range(250)]
        with_it = in_other_threads(lambda: fit(size, 500, callback))
    behind = (with_it - in_other_threads(lambda: fit(size, 500))) / 500  # Keras has a thread of its own
    return statistics.median(a - b for a, b in pairs), behind, statistics.median(b for _, b in pairs)


def measure(scratch, results):
    torch.set_num_threads(1)

    def add(label, ahead, behind, step):
        share = (ahead + behind) / STEP
        text = (
            f"{1e6 * ahead:.0f} µs in a {1e3 * step:.1f} ms step, {1e6 * behind:.0f} µs in other threads: {share:.2%}"
        )
        results.add(label, text, "under 1% of 5 ms", share < 0.01)

    for light, kind in ((True, "a step that waits"), (False, "a step of CPU matrix work")):
        add(f"`TorchHook`, {kind}", *torch_hook(scratch / f"torch-{light}", light))
        results.add(f"empty torch hooks, {kind}", f"{1e6 * empty_hooks(light):.0f} µs")
    add("`TrackingCallback` on torch", *keras_callback(scratch / "keras"))

    source = Path(__file__).parents[1] / "fake_nvml.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", scratch / "libnvidia-ml.so.1", source], check=True)
    fake_gpus = {**os.environ, "LD_LIBRARY_PATH": str(scratch)}
    share = float(timed(sys.executable, "-c", _SAMPLERS, scratch / "samplers", env=fake_gpus)[1])
    results.add("host and device samplers at 1 s, two fake GPUs", f"{share:.2%} of a core", "under 0.3%", share < 0.003)

    early, late = (
        1024 * int(word) / MB for word in timed(sys.executable, "-c", _MEMORY, scratch / "memory")[1].split()
    )
    results.ratio("peak memory at 10 million steps, against 1 million", late, early, 1.1, "MB")

    def start(source):
        return lambda: 1000 * timed(sys.executable, "-c", source)[0]

    package, used, bare = in_turn(
        start("import collectors"), start("from collectors import Run"), start("pass"), rounds=21
    )
    results.ratio("`import collectors`, against a bare start", package, bare, 5, "ms")
    results.add("`from collectors import Run`, against a bare start", f"{used:.3g} ms: {used / bare:.2f}×")
