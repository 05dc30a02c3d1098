"""An uncompressed NumPy archive whose arrays are aligned, so that they can be mapped in place."""

import struct
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from fastlrann.io.files import PathLike, atomic_write

_ALIGNMENT = 64  # NumPy pads its own header to the same
_LOCAL_HEADER, _ZIP64_FIELD = 30, 20  # bytes, in sections 4.3.7 and 4.5.3 of the ZIP specification
_PADDING_FIELD = 0xD935  # the id of Android's field for the same purpose, which readers skip


def write_archive(path: PathLike, members: dict[str, np.ndarray]) -> None:
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in members.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            start = (file.tell() if file.seekable() else 0) + _LOCAL_HEADER + len(entry.filename)
            size = 2 + -(start + 6 + _ZIP64_FIELD) % _ALIGNMENT
            entry.extra = struct.pack("<HHH", _PADDING_FIELD, size, _ALIGNMENT) + bytes(size - 2)
            with archive.open(entry, "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def read_archive(path: PathLike, mmap: bool) -> dict[str, np.ndarray]:
    """Every array, with its CRC checked. With `mmap`, those that are aligned are not copied."""
    members = {}
    with Path(path).expanduser().open("rb") as file, zipfile.ZipFile(file) as archive:
        whole = np.asarray(np.memmap(file, np.uint8, "r")) if mmap else None
        for entry in archive.infolist():
            if entry.compress_type != zipfile.ZIP_STORED:
                raise ValueError("it is compressed")
            with archive.open(entry) as member:
                array = _read(member, entry) if whole is None else _mapped(member, entry, whole)
            members[entry.filename.removesuffix(".npy")] = array
    return members


def _read(member: IO[bytes], entry: zipfile.ZipInfo) -> np.ndarray:
    array = npy.read_array(member)
    if member.read(1):  # reaching the end is also what checks the CRC
        raise ValueError(f"{entry.filename} is longer than its shape")
    return array


def _mapped(member: IO[bytes], entry: zipfile.ZipInfo, whole: np.ndarray) -> np.ndarray:
    header = whole[entry.header_offset :][:_LOCAL_HEADER]
    start = entry.header_offset + _LOCAL_HEADER + sum(struct.unpack("<HH", header[-4:].tobytes()))
    content = whole[start : start + entry.file_size]
    if zlib.crc32(content.data) != entry.CRC or npy.read_magic(member) != (1, 0):
        raise ValueError(f"{entry.filename} fails its check")
    shape, by_column, dtype = npy.read_array_header_1_0(member)
    array = content[member.tell() :].view(dtype).reshape(shape, order="F" if by_column else "C")
    return np.require(array, requirements="A")
