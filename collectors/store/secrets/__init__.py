"""Masks credentials, since reports get e-mailed. Recording and reading both use it; docs/secrets.md has the rules."""

from .cuts import first_words, last_lines
from .masker import MASK, Masker, mask
from .records import mask_record, mask_rows
from .source import holds_secrets, mask_patch, mask_source

__all__ = [
    "MASK",
    "Masker",
    "first_words",
    "holds_secrets",
    "last_lines",
    "mask",
    "mask_patch",
    "mask_record",
    "mask_rows",
    "mask_source",
]
