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


def torch_hook(folder):
    """Twins take turns step by step, and trade places so that neither's memory layout decides."""
    twins = [torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10)) for _ in range(2)]
    optimizers = [torch.optim.SGD(model.parameters(), lr=1e-3) for model in twins]

    def step(twin, batches, log):
        start = time.perf_counter()
        x, y = next(batches)
        loss = torch.nn.functional.cross_entropy(twins[twin](x), y)
        loss.backward()
        optimizers[twin].step()
        optimizers[twin].zero_grad()
        if log:
            log({"loss": loss})
        del loss
        return time.perf_counter() - start

    size = 256
    for _ in range(3):
        batches = [(torch.randn(size, 512), torch.randint(10, (size,)))] * 3000
        plain = iter(batches * 2)
        size = round(size * STEP / statistics.median(step(0, plain, None) for _ in range(40)))
    extra, bare, behind = [], [], []
    for hooked in (0, 1):
        with TorchHook(folder, twins[hooked], optimizers[hooked]) as hook:
            items = iter(hook.iterate(batches))
            pairs = [(step(hooked, items, hook.log), step(1 - hooked, plain, None)) for _ in range(1000)]
            hook.flush()
            alone = lambda hooked=hooked, items=items, hook=hook: [step(hooked, items, hook.log) for _ in range(800)]  # noqa: E731
            behind.append(in_other_threads(alone) / 800)
        extra.append(statistics.median(a - b for a, b in pairs))
        bare += [b for _, b in pairs]
    return statistics.mean(extra), statistics.mean(behind), statistics.median(bare)


def keras_callback(folder):
    """Short fits of one model take turns, inside one open run."""
    model = keras.Sequential([keras.Input((512,)), keras.layers.Dense(512, "relu"), keras.layers.Dense(10)])
    model.compile("sgd", "mse")

    def fit(size, steps, *callbacks):
        marks = []
        stopwatch = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda *_, **__: marks.append(time.perf_counter()))
        rows = slice(size * steps)
        model.fit(x[rows], y[rows], batch_size=size, shuffle=False, verbose=0, callbacks=[stopwatch, *callbacks])
        return float(np.median(np.diff(marks)))

    x, y, size = np.ones((200_000, 512), "float32"), np.ones((200_000, 10), "float32"), 128
    for _ in range(4):
        size = min(400, max(1, round(size * STEP / fit(size, 20))))
    with Run(folder):
        callback = TrackingCallback(folder, batch_size=size)
        pairs = [(fit(size, 8, callback), fit(size, 8)) for _ in range(250)]
        behind = in_other_threads(lambda: fit(size, 500, callback)) / 500
    return statistics.median(a - b for a, b in pairs), behind, statistics.median(b for _, b in pairs)


def measure(scratch, results):
    torch.set_num_threads(1)
    for label, work in (("`TorchHook` with `iterate` and `log`", torch_hook), ("`TrackingCallback`", keras_callback)):
        ahead, behind, step = work(scratch / work.__name__)
        share = (ahead + behind) / STEP
        text = f"{1e6 * ahead:.0f} µs in a {1e3 * step:.1f} ms step, and {1e6 * behind:.0f} µs in other threads: {share:.2%}"
        results.add(f"{label}, samplers on", text, "under 1% of 5 ms", share < 0.01)

    source = Path(__file__).parents[1] / "fake_nvml.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", scratch / "libnvidia-ml.so.1", source], check=True)
    fake_gpus = {**os.environ, "LD_LIBRARY_PATH": str(scratch)}
    share = float(timed(sys.executable, "-c", _SAMPLERS, scratch / "samplers", env=fake_gpus)[1])
    results.add("host and device samplers at 1 s, two fake GPUs", f"{share:.2%} of a core", "under 0.3%", share < 0.003)

    early, late = (1024 * int(word) / MB for word in timed(sys.executable, "-c", _MEMORY, scratch / "memory")[1].split())
    results.ratio("peak memory at 10 million steps, against 1 million", late, early, 1.1, "MB")

    def start(source):
        return lambda: 1000 * timed(sys.executable, "-c", source)[0]

    package, used, bare = in_turn(start("import collectors"), start("from collectors import Run"), start("pass"), rounds=21)
    results.ratio("`import collectors`, against a bare start", package, bare, 5, "ms")
    results.add("`from collectors import Run`, against a bare start", f"{used:.3g} ms: {used / bare:.2f}×")
