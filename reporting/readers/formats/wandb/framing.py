"""The records of a `.wandb` file, which is a LevelDB log: blocks of 32 KiB that hold checksummed pieces."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from ....model.errors import NothingToRead, ReportError

_MAGIC = b":W&B\xe1\xbe"  # and then a byte for the version
_BLOCK = 2**15
_PIECE = struct.Struct("<IHB")  # checksum, length, kind
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4


def records(path: Path, warnings: list[str]) -> Iterator[bytes]:
    """Each intact record. Damage costs the rest of its block; a file that is still growing may end anywhere."""
    with open(path, "rb") as stream:
        block = stream.read(_BLOCK)
        _check_header(path, block)
        at, damaged = len(_MAGIC) + 1, 0
        begun: list[bytes] = []
        while block:
            following = stream.read(_BLOCK) if len(block) == _BLOCK else b""
            while at + _PIECE.size <= len(block):
                checksum, length, kind = _PIECE.unpack_from(block, at)
                end = at + _PIECE.size + length
                if len(block) < end <= _BLOCK:
                    break
                if end > _BLOCK or not kind or zlib.crc32(block[at + _PIECE.size - 1 : end]) != checksum:
                    damaged += bool(following or block[at:].strip(b"\0"))  # the writer pads its last block
                    begun = []
                    break
                piece, at = block[at + _PIECE.size : end], end
                if kind in (_WHOLE, _FIRST):
                    begun = [piece]
                elif begun:
                    begun.append(piece)
                if begun and kind in (_WHOLE, _LAST):
                    yield b"".join(begun)
                    begun = []
            block, at = following, 0
    if damaged:
        warnings.append(f"{path.name} is damaged: skipped the records in up to {damaged * _BLOCK // 1024:,} KiB of it")


def _check_header(path: Path, start: bytes) -> None:
    if _MAGIC.startswith(start):
        raise NothingToRead(f"{path} holds no records yet")
    if start.startswith(b"version https://git-lfs"):
        raise ReportError(f"{path} is only a Git LFS pointer; fetch the file with git lfs pull")
    if not start.startswith(_MAGIC):
        raise ReportError(f"{path} does not begin like a W&B run file")
    if version := start[len(_MAGIC)]:
        raise ReportError(f"{path} is in version {version} of W&B's format, and only version 0 can be read")
