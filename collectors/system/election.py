"""Picks the one process on this machine that samples it for a run folder.

LOCAL_RANK cannot tell, since launchers may set it to 0 for all. A lock on a local file can, and the kernel frees it
when its owner dies. One file serves every folder: each locks a byte of its own.
"""

import errno
import functools
import hashlib
import os
import sys
import tempfile

if sys.platform != "win32":
    import fcntl


@functools.cache
def _lock_file() -> int:
    # Never closed: closing any descriptor of a file drops all of the process's locks on it.
    folder = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()  # TMPDIR may differ between ranks
    return os.open(f"{folder}/runfolio-{os.getuid()}.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


class Election:
    def __init__(self, folder_key: str, node: str) -> None:
        self._byte = int.from_bytes(hashlib.sha256(ascii((folder_key, node)).encode()).digest()[:7])
        self._locked = False

    def win(self) -> bool:
        """True if this process is the sampler now. A loser may ask again, and wins once the owner has gone."""
        if sys.platform != "win32":
            try:
                lock_file = _lock_file()
            except OSError:
                return _is_first_local_rank()
            try:
                fcntl.lockf(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, self._byte)
                self._locked = True
                return True
            except OSError as error:
                if error.errno in (errno.EACCES, errno.EAGAIN):
                    return False
        return _is_first_local_rank()

    def resign(self) -> None:
        if self._locked and sys.platform != "win32":
            self._locked = False
            fcntl.lockf(_lock_file(), fcntl.LOCK_UN, 1, self._byte)


def _is_first_local_rank() -> bool:
    names = ("LOCAL_RANK", "HOROVOD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID")
    return next((os.environ[name] for name in names if name in os.environ), "0") == "0"
