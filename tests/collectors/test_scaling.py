"""A scaling study of real jobs of one and two ranks: DDP over gloo, under torchrun."""

import json
import sys

import pytest

from reporting import load_run
from reporting.cli import main

pytestmark = pytest.mark.slow

JOB = """
    import torch.distributed as dist
    from torch.nn.parallel import DistributedDataParallel
    from tests.training import Training
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", init_method=f"file://{folder}.group{size}", rank=rank, world_size=size)
    out = f"{folder}/ranks{size}"
    params = {"out": out, "name": f"job-{size}", "checkpoint_dir": f"{out}/checkpoints", "lr": 0.01 * size}
    Training(forward=0.02).run(out, steps=40, wrap=DistributedDataParallel, params=params)
    dist.barrier()
    dist.destroy_process_group()
"""


def test_jobs_of_one_and_two_ranks(programs, folder, tmp_path):
    for size in (1, 2):
        launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={size}"]
        launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        programs.run(JOB, launcher=launcher, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert main([str(folder), "--json", str(tmp_path / "r.json")]) == 0
    numbers = json.loads((tmp_path / "r.json").read_text())
    assert numbers["bookkeeping_params"] == ["out", "name", "checkpoint_dir"]
    one, two = numbers["scaling"]
    assert [(point["world_size"], point["n"]) for point in (one, two)] == [(1, 1), (2, 1)]
    # Against the steps as they were timed, so that the load of the machine does not matter.
    rates = []
    for size in (1, 2):
        steps = load_run(folder / f"ranks{size}").steps
        rates.append(sum(8 / own.duration.iloc[1:].mean() for _, own in steps.groupby("rank")))
    assert [one["samples_per_sec"], two["samples_per_sec"]] == pytest.approx(rates, rel=0.25)
    assert two["speedup"] == pytest.approx(two["samples_per_sec"] / one["samples_per_sec"])
    assert two["efficiency"] == pytest.approx(two["speedup"] / 2)
    assert 'id="scaling"' in (folder / "report.html").read_text()
