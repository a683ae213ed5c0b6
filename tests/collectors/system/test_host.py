import os
import time

import pytest

from collectors import DeviceLogger, DeviceSpecs, HostLogger, HostSpec, NodeLogger, TrackingClient
from collectors.system.cgroups import Cgroups
from reporting import load_run

from ...helpers import logged


def test_host_spec(monkeypatch):
    monkeypatch.setenv("RUNFOLIO_NODE", "gpu_node.7")
    spec = HostSpec()
    assert (spec.node_name, spec.num_cores, spec.system) == ("gpu_node.7", os.cpu_count(), os.uname().sysname)
    assert spec.name and spec.release and spec.cpu_info["arch"]


def test_a_host_logger_samples_until_cancelled(folder):
    logger = HostLogger(folder, interval=0.1)
    logger.start()
    time.sleep(1)
    logger.cancel()
    assert logger.daemon and not logger.is_alive()
    samples = [record["data"] for record in logged(folder / "host.json", "host_log")]
    assert len(samples) >= 4
    for sample in samples:
        assert set(sample["cpu"]) == {"percent", "node_percent"}
        assert set(sample["memory"]) >= {"free", "used", "available", "utilization", "job"}
        assert "bytes_sent" in sample["net"] and "write_bytes" in sample["disk"]


def test_a_logger_samples_at_start_and_stop(folder):
    with HostLogger(folder, name="a_b.c", per_device=True, interval=60):
        pass
    first, _ = logged(folder / "a_b.c_host.json", "host_log")
    assert "bytes_sent" in first["data"]["net"]["lo"]
    assert list(load_run(folder).nodes) == ["a_b.c"]


def test_prefixes_stay_apart(folder):
    for prefix in ("train", "predict"):
        with NodeLogger(folder, name="n", prefix=prefix, interval=60):
            pass
    assert load_run(folder).system.query("metric == 'memory/job'")["mode"].tolist() == ["train"] * 2 + ["predict"] * 2
    assert TrackingClient(folder / "n_host.json").get_tags()[0]["name"] == "host_info"


def test_the_jobs_load_includes_its_children_but_not_its_neighbours(programs, folder):
    programs.ready("print('ready')\nwhile True: pass")
    result = programs.run("""
        import subprocess
        from collectors import HostLogger
        with HostLogger(folder, prefix="idle", interval=0.2):
            time.sleep(0.6)
        with HostLogger(folder, prefix="busy", interval=0.2):
            work = "import time; x = b'x' * 200 * 2**20\\nwhile time.process_time() < 1: pass"
            subprocess.run([sys.executable, "-c", work])
    """)
    assert result.stderr == ""
    system = load_run(folder).system
    cpu = system.query("metric == 'cpu/percent'")
    assert cpu.query("mode == 'idle'").value.median() < 15
    busy = cpu.query("mode == 'busy'")
    assert (busy.value / 100 * busy.time.diff()).sum() == pytest.approx(1, abs=0.25)
    memory = system.query("metric == 'memory/job'").groupby("mode").value.max()
    assert 200 < memory["busy"] - memory["idle"] < 240
    assert system.query("metric == 'cpu/node_percent'").value.median() > 40 / os.cpu_count()


@pytest.mark.filterwarnings("error")
def test_no_gpu_is_silent(folder, capfd):
    if DeviceSpecs().device_count:
        pytest.skip("this machine has a GPU")
    with DeviceLogger(folder, prefix="train"), NodeLogger(folder, name="n"):
        pass
    assert logged(folder / "devices.json", "device_log")[0]["data"] == {"execution_mode": "train", "name": ""}
    assert logged(folder / "n_devices.json", "device_info")[0]["data"]["gpu_count"] == 0
    assert not logged(folder / "n_devices.json", "device_log")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/step/memory.max": "max",
                "job/memory.max": str(2**30),
                "job/memory.current": str(2**29 + 2**20),
                "job/memory.stat": f"anon 1\ninactive_file {2**20}",
                "job/step/cpu.max": "150000 100000",
                "job/cpu.max": "max 100000",
            },
        ),
        (
            "5:memory:/seen/only/from/outside\n3:cpu,cpuacct:/",
            {
                "memory/memory.limit_in_bytes": str(2**30),
                "memory/memory.usage_in_bytes": str(2**29 + 2**20),
                "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {2**20}",
                "cpu/cpu.cfs_quota_us": "150000",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_container_limits(tmp_path, membership, files):
    for name, text in {**files, "self": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    cgroups = Cgroups(tmp_path, tmp_path / "self")
    assert (cgroups.limits(), cgroups.memory_used()) == ({"memory": 1024, "cpus": 1.5}, 512)
    assert Cgroups(tmp_path / "none", tmp_path / "self").limits() == {}
