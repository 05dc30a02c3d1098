"""A file's bytes, unpacked, and those bytes as UTF-8."""

import bz2
import codecs
import gzip
import io
import json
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
from fastlrann.runtime.threads import slices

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

_WINDOWS_BYTES = "fastlrann.windows-1252"


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "backslashreplace"), error.end


codecs.register_error(_WINDOWS_BYTES, _as_windows_text)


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


def transcoded(content: Content, encoding: str | None) -> Content:
    """The content in UTF-8. What is already UTF-8 is left for `as_utf8`, a piece at a time."""
    found = encoding or json.detect_encoding(bytes(content[:4]))
    if encoding is None and found.startswith("utf-8"):
        return content
    text, blocks = bytearray(), (bytes(content[part]) for part in slices(len(content), 2**16))
    try:
        for piece in codecs.iterdecode(blocks, found):
            text += piece.encode()
    except UnicodeDecodeError as error:
        line = 1 + text.count(b"\n") + error.object.count(b"\n", 0, error.start)
        raise ValueError(f"line {line} is not {found} text; name another encoding=") from None
    return text


def as_utf8(piece: memoryview) -> bytes | memoryview:
    """Valid UTF-8. Any byte that is not part of a UTF-8 character is read as Windows-1252."""
    edges = pa.py_buffer(np.array([0, len(piece)], np.int64))
    with suppress(pa.ArrowInvalid):
        pa.LargeStringArray.from_buffers(1, edges, pa.py_buffer(piece)).validate(full=True)
        return piece
    return str(piece, "utf-8", _WINDOWS_BYTES).encode()
