import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from .helpers import ROOT

os.environ.setdefault("KERAS_BACKEND", "torch")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # spinning threads would make small models' step times erratic
os.environ.setdefault("RUNFOLIO_OFF", "code")  # or each run would hold the changes in this checkout


@pytest.fixture(autouse=True)
def fresh_warnings():
    from collectors.recording import errors

    errors._warned.clear()


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Keeps every test out of the user's own cache."""
    path = tmp_path_factory.getbasetemp() / f"cache-{os.urandom(4).hex()}"
    monkeypatch.setenv("RUNFOLIO_CACHE_DIR", str(path))
    return path


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


class Programs:
    """Runs Python source as a real process. In it, `folder` is the test's run folder."""

    def __init__(self, tmp_path):
        self._tmp_path = tmp_path
        self.started = []
        self._count = 0

    def write(self, source):
        self._count += 1
        path = self._tmp_path / f"program_{self._count}.py"
        prelude = f"import os, signal, sys, time\nfolder = {str(self._tmp_path / 'run')!r}\n"
        path.write_text(prelude + textwrap.dedent(source))
        return path

    def start(self, source, *arguments, env=None, launcher=(sys.executable,)):
        process = subprocess.Popen(
            [*launcher, str(self.write(source)), *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1", **(env or {})},
            cwd=self._tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.started.append(process)
        return process

    def ready(self, source, *arguments, **options):
        """Starts a program and waits for its first line."""
        process = self.start(source, *arguments, **options)
        assert process.stdout.readline(), process.stderr.read()
        return process

    def run(self, source, *arguments, code=0, timeout=240, **options):
        process = self.start(source, *arguments, **options)
        out, err = process.communicate(timeout=timeout)
        assert code is None or process.returncode == code, err[-4000:]
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)


@pytest.fixture
def programs(tmp_path):
    programs = Programs(tmp_path)
    yield programs
    for process in programs.started:
        process.kill()
        process.wait()
        for stream in (process.stdin, process.stdout, process.stderr):
            stream.close()


@pytest.fixture(scope="session")
def nvml_library(tmp_path_factory):
    built = tmp_path_factory.mktemp("nvml")
    source = Path(__file__).with_name("fake_nvml.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", built / "libnvidia-ml.so.1", source], check=True)
    return built


@pytest.fixture
def gpus(nvml_library, tmp_path):
    """The environment of a program that sees two fake GPUs. Lines in the FAKE_NVML file change them."""
    state = tmp_path / "nvml-state"
    state.touch()
    return {"LD_LIBRARY_PATH": str(nvml_library), "FAKE_NVML": str(state)}


@pytest.fixture
def shared():
    path = ROOT.parent / "shared"
    if not (path / "sciml-run").is_dir():
        pytest.skip("needs the reference logs, which are kept outside this repository")
    return path
