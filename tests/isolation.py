"""Runs programs that would contact outside addresses, such as Ray, where only loopback exists."""

import functools
import subprocess
import sys

import pytest

_SETTINGS = ["RAY_USAGE_STATS_ENABLED=0", "DO_NOT_TRACK=1", "GLOO_SOCKET_IFNAME=lo"]
_LOOPBACK_UP = ["sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh"]


def isolated_python():
    """A launcher for Python in a network namespace of its own. Skips the test where none can be made."""
    prefix, reason = _find_prefix()
    if not prefix:
        pytest.skip(f"needs a network namespace that holds just loopback: {reason}")
    return (*prefix, sys.executable)


@functools.cache
def _find_prefix():
    for options in (["--net"], ["--net", "--map-root-user"]):
        prefix = ["unshare", *options, *_LOOPBACK_UP, "env", "-u", "RAY_ADDRESS", *_SETTINGS]
        try:
            probe = subprocess.run([*prefix, "true"], capture_output=True, text=True)
        except OSError as error:
            return None, str(error)
        if probe.returncode == 0:
            return prefix, None
    return None, probe.stderr.strip()
