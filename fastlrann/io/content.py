"""A file's bytes, unpacked, and those bytes as UTF-8."""

import bz2
import gzip
import io
import lzma
import mmap
import zipfile
import zlib
from collections.abc import Callable
from compression import zstd
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from fastlrann.runtime.limits import require_memory

type Content = bytes | bytearray | mmap.mmap
DAMAGE = (
    EOFError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    zstd.ZstdError,
    pa.ArrowTypeError,
)
MEMORY_PER_BYTE = 4  # the text, and the arrays that are made from it

_UTF_16 = ["utf_16", "utf_16_le", "utf_16_be"]


def _unzip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise ValueError(f"the archive holds {names[:10]}; unpack the file that you want")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], IO[bytes] | io.BufferedIOBase]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _unzip,
    ".zst": zstd.open,
}


def content_of(path: Path) -> Content:
    """The file's bytes. A plain file is mapped, since copying it takes as long as parsing it."""
    refuse_past = partial(require_memory, job=f"Reading {path.name}", remedy="Use Parquet")
    opener = _OPENERS.get(path.suffix.lower())
    with opener(path) if opener else path.open("rb") as file:
        if not opener and path.is_file() and (size := path.stat().st_size):
            refuse_past(MEMORY_PER_BYTE * size)
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        content = bytearray()
        while piece := file.read(2**20):  # in pieces, as a compressed file hides its size
            content += piece
            refuse_past(MEMORY_PER_BYTE * len(content))
        return content


def as_utf8(content: Content, encoding: str | None = None) -> Content:
    """The content in UTF-8, from the stated encoding or from one of ours."""
    wide = b"\0" in content[:1024]  # in UTF-16, each separator has such a byte
    if encoding is None and not wide and _is_utf8(content):
        return content
    if encoding is None:
        from charset_normalizer import from_bytes

        choices = _UTF_16 if wide else ["cp1252"]
        lines = content[: end // 2 * 2] if (end := content.find(b"\n", 4096)) > 0 else content
        found = from_bytes(bytes(lines), cp_isolation=choices, threshold=10).best()
        encoding = found.encoding if found and not _is_mixed(content, found.encoding) else "utf-8"
    try:
        return str(content, encoding).encode()
    except UnicodeDecodeError as error:
        line = 1 + error.object.count(b"\n", 0, error.start)
        raise ValueError(
            f"line {line} is not {encoding} text; mend it, or name another encoding="
        ) from None


def _is_utf8(content: Content) -> bool:
    edges = pa.py_buffer(np.array([0, len(content)], np.int64))
    with suppress(pa.ArrowInvalid):
        pa.LargeStringArray.from_buffers(1, edges, pa.py_buffer(content)).validate(full=True)
        return True
    return False


def _is_mixed(content: Content, encoding: str) -> bool:
    """Whether much of it is UTF-8 after all, which Windows-1252 would garble in silence."""
    if encoding != "cp1252":
        return False
    octets = np.frombuffer(content, np.uint8)
    leads = np.flatnonzero(octets >= 0xC2)
    second, third = (octets.take(leads + n, mode="clip") >> 6 == 2 for n in (1, 2))
    return 10 * int(np.count_nonzero(second & (third | (octets[leads] < 0xE0)))) > len(leads)
