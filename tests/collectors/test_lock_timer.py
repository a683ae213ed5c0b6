"""The timer must fire while C code holds Python's lock, and at no other time."""

import os
import signal
import subprocess
import sys
import time

import pytest

from collectors.probes.stacks.lock_timer import LockTimer

pytestmark = pytest.mark.skipif(not LockTimer.is_supported(), reason="needs Linux with glibc")

PROGRAM = """
import ctypes, faulthandler, os, signal, sys, threading, time
from collectors.probes.stacks.lock_timer import LockTimer
faulthandler.register(signal.SIGURG)
files = len(os.listdir("/proc/self/fd"))
timer = LockTimer(2)
def run_python(seconds):
    for _ in range(seconds * 20):
        timer.put_off()
        time.sleep(0.05)
def hold_the_lock():
    assert ctypes.PyDLL(None).sleep(4) == 0, "the call was interrupted"
print("ready", flush=True)
{work}
timer.close()
assert (threading.active_count(), len(os.listdir("/proc/self/fd"))) == (1, files)
"""


def start(work):
    command = [sys.executable, "-c", PROGRAM.format(work=work)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "ready\n"
    return process


def stacks_written(process):
    written = process.communicate(timeout=60)[1]
    assert process.returncode == 0, written
    return written


def test_it_fires_once_for_each_time_that_the_lock_is_held():
    process = start("run_python(1); hold_the_lock(); run_python(1); hold_the_lock()")
    assert stacks_written(process).count("in hold_the_lock") == 2


def test_a_job_that_is_suspended_and_resumed_does_not_set_it_off():
    process = start("run_python(3)")
    time.sleep(0.3)
    os.kill(process.pid, signal.SIGSTOP)
    time.sleep(3)
    os.kill(process.pid, signal.SIGCONT)
    assert stacks_written(process) == ""
