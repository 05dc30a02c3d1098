"""Turn an item table into TF-IDF features."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from fastlrann.data.item_columns import tags_of
from fastlrann.data.item_table import ItemTable
from fastlrann.runtime.blas import serial_blas

# Chinese, Japanese and Thai put no spaces between words, so each two adjacent characters are one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W{_UNSPACED}]{{2,}})")
_NUMBER_BINS = (3, 10, 30)
_VECTOR_WIDTH, _CODES = 64, 24


@dataclass(frozen=True, eq=False)
class Features:
    """A row for each item. `tokens` has rows of length 1, or 0 where nothing is known."""

    tokens: sparse.csr_array
    vectors: np.ndarray


def item_features(table: ItemTable | None, item_ids: np.ndarray) -> Features | None:
    """None if the table says nothing that two items share."""
    if table is None or not table.cells.num_columns:
        return None
    count, blocks, vectors = len(item_ids), [], [np.empty((len(item_ids), 0), np.float32)]
    for name in table.cells.column_names:
        cells = table.cells_of(name, item_ids)
        if cells.type == pa.large_list(pa.float32()):
            vectors.append(_vectors(name, cells))
            found = _counts(list(_codes(vectors[-1])), count)
        else:
            found = _counts(list(_tokens(name, cells)), count)
        if found.shape[1]:
            # A column that tells few items apart counts for less.
            blocks.append(_tf_idf(found) * min(1, np.log1p(found.shape[1]) / 5))
    if not blocks:
        return None
    return Features(_unit_rows(sparse.hstack(blocks, "csr", np.float32)), np.hstack(vectors))


def _tf_idf(counts: sparse.csr_array) -> sparse.csr_array:
    holders = np.bincount(counts.indices, minlength=counts.shape[1])
    rarity = 1 + np.log((1 + counts.shape[0]) / (1 + holders))
    counts.data = (1 + np.log(counts.data)) * rarity[counts.indices]
    return _unit_rows(counts)


def _unit_rows(table: sparse.csr_array) -> sparse.csr_array:
    table.data /= np.repeat(np.sqrt(table.power(2).sum(axis=1)), np.diff(table.indptr))
    return table


def _counts(tokens: list[pd.Series], items: int) -> sparse.csr_array:
    """How often each item has each token, of those that several items have but not all."""
    blocks = [sparse.csr_array((items, 0))]
    for own in tokens:
        numbers, distinct = pd.factorize(own)
        where = own.index.to_numpy(np.int64), numbers
        found = sparse.csr_array((np.ones(len(own)), where), (items, len(distinct)))
        holders = np.bincount(found.indices, minlength=len(distinct))
        blocks.append(found[:, (holders > 1) & (holders < items)])
    return sparse.hstack(blocks, "csr")


def _tokens(name: str, cells: pa.ChunkedArray) -> Iterator[pd.Series]:
    """A cell's tags or value; the words of a text; and the ranges that a number lies in."""
    tags = tags_of(name, cells)
    yield tags
    if cells.type == pa.large_string() and tags.index.is_unique:
        words = tags.astype(object).map(
            lambda text: [a or b for a, b in _WORD.findall(text.casefold())]
        )
        if len(words) and words.map(len).mean() > 1.2:
            yield words.explode().dropna()
    elif tags.index.is_unique and tags.dtype.kind in "iufM" and tags.nunique() > _NUMBER_BINS[0]:
        shares = (tags.rank() - 0.5) / len(tags)
        yield from ((shares * bins).astype(int) for bins in _NUMBER_BINS)


def _vectors(name: str, cells: pa.ChunkedArray) -> np.ndarray:
    """The vectors' main directions around their mean, with rows of length 1, or 0 if missing."""
    lists = cells.combine_chunks()
    lengths = np.asarray(lists.value_lengths().fill_null(0))
    given, width = np.flatnonzero(lengths), lengths.max(initial=0)
    values = np.asarray(lists.flatten(), np.float64)
    if np.any(lengths[given] != width) or not np.isfinite(values).all():
        raise ValueError(
            f"the vectors in the item table's column {name!r} must be finite, and of one length"
        )
    found = np.zeros((len(lists), min(width, _VECTOR_WIDTH, len(given))), np.float32)
    if len(given):
        rows = values.reshape(len(given), width)
        rows -= rows.mean(axis=0)
        with serial_blas():
            axes = np.linalg.svd(rows[:: 1 + len(rows) // 2000], full_matrices=False)[2]
            rows = rows @ axes[:_VECTOR_WIDTH].T
        found[given] = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-30)
    return found


def _codes(vectors: np.ndarray) -> Iterator[pd.Series]:
    """Tokens that near vectors tend to share: the sides of some random planes that they lie on."""
    given, rng = np.flatnonzero(vectors.any(axis=1)), np.random.default_rng(0)
    bits = int(np.clip(np.log2(max(1, len(given)) / 12), 2, 16))
    for _ in range(_CODES):
        planes = rng.standard_normal((vectors.shape[1], bits), np.float32)
        with serial_blas():
            sides = vectors[given] @ planes > 0
        yield pd.Series(sides @ 2 ** np.arange(bits), given)
