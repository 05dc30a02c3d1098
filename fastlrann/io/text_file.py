"""Delimited text, cut into pieces at line ends so that Arrow can parse them side by side."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fastlrann.io.content import Content
from fastlrann.io.header import SEPARATORS, Dialect, HeaderTest, find_header
from fastlrann.runtime.checks import flag, one_of

LAYOUTS = ("long", "wide", "lists", "baskets")
LINE_END = re.compile(rb"\r\n?|\n")
_PIECE_BYTES = 2**19, 2**22  # Arrow is faster on large pieces, and a small file needs several
_SAMPLE_BYTES, _SAMPLE_LINES = 2**16, 20


@dataclass(frozen=True, kw_only=True)
class TextOptions:
    """What the caller says about a text file. `fastlrann.read` describes each option."""

    layout: str | None = None
    sep: str | None = None
    header: bool | None = None
    quotes: bool | None = None

    def __post_init__(self) -> None:
        if self.layout is not None:
            one_of("layout", self.layout, LAYOUTS)
        for name in ("header", "quotes"):
            if getattr(self, name) is not None:
                flag(name, getattr(self, name))


def text_start(content: Content) -> int:
    return len(codecs.BOM_UTF8) if content[:3] == codecs.BOM_UTF8 else 0


def sample_of(content: Content) -> bytes:
    """The first whole lines: enough bytes, and enough lines even where they are long."""
    lines = [end.end() for end in islice(re.finditer(rb"[\r\n]+|\Z", content), _SAMPLE_LINES)]
    end = LINE_END.search(content, max(_SAMPLE_BYTES, lines[-1] - 1))
    sample = memoryview(content)[text_start(content) : end and end.end()]
    if b"\0" in bytes(sample[:_SAMPLE_BYTES]):
        raise ValueError("the file holds NUL bytes, so it is neither text nor a format of ours")
    return bytes(sample)


def pieces_of(content: Content, start: int, whole: Sequence[slice] = ()) -> list[slice]:
    """Cut the text after line ends, but not inside the spans that must stay `whole`."""
    pieces, spans = [], iter(whole)
    span, size = next(spans, None), int(np.clip(len(content) // 16, *_PIECE_BYTES))
    while start < len(content):
        end = LINE_END.search(content, start + size)
        while end and span and span.start < end.start():
            if end.start() < span.stop:
                end = LINE_END.search(content, span.stop)
            span = next(spans, None)
        pieces.append(slice(start, start := end.end() if end else len(content)))
    return pieces


def line_at(content: Content, offset: int) -> int:
    before = bytes(content[:offset])
    return 1 + before.count(b"\n") + before.count(b"\r") - before.count(b"\r\n")


class TextFile:
    """The text of a table with a fixed number of columns."""

    def __init__(self, content: Content, is_header: HeaderTest, options: TextOptions) -> None:
        separators = [options.sep] if options.sep else SEPARATORS
        dialects = [Dialect(separator, options.quotes is not False) for separator in separators]
        self.content, self.options = content, options
        self.header = find_header(sample_of(content), is_header, dialects, options.header)
        self.dialect, self.width = self.header.dialect, len(self.header.names)
        above = islice(LINE_END.finditer(content), self.header.rows[0][0] - 1)
        self.start = max([text_start(content), *(end.end() for end in above)])

    def text(self, piece: slice) -> bytes | memoryview:
        return memoryview(self.content)[piece]

    def parse(self, piece: slice, places: Sequence[int], *, clean: bool) -> list[pa.StringArray]:
        """A piece's columns at these positions. With `clean`, rows of blank cells are left out."""
        text, mark = self.dialect.tidy(self.text(piece)), self.dialect.mark
        if clean:
            text = self._without_blank_rows(text)
        names = [str(place) for place in range(self.width)]
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text or b"\n"),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(text) + 2
            ),
            pyarrow.csv.ParseOptions(
                delimiter=mark,
                quote_char=self.dialect.quotes and '"',
                newlines_in_values=True,
                invalid_row_handler=lambda row: (
                    "error" if row.text.strip(mark + ' \t"') else "skip"
                ),
            ),
            pyarrow.csv.ConvertOptions(
                column_types={names[place]: pa.string() for place in places},
                include_columns=[names[place] for place in places],
                check_utf8=False,
            ),
        )
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def _without_blank_rows(self, text: bytes | memoryview) -> bytes:
        mark = re.escape(self.dialect.mark).encode()
        blank = rb'(?:[ \t%b]|"[ \t]*"(?!"))++(?![^\r\n])' % mark
        quoted = rb'(?<![^\r\n%b])"(?:[^"]++|"")*+"' % mark if self.dialect.quotes else b"(?!)"
        return re.sub(rb"(?<![^\r\n])%b|(%b)" % (blank, quoted), rb"\1", bytes(text))

    def rows(self, piece: slice) -> Iterator[tuple[int, list[str]]]:
        """A piece's rows with their lines. It is slow, and serves to name a bad row."""
        above = line_at(self.content, piece.start) - 1
        return ((above + line, cells) for line, cells in self.dialect.rows(self.text(piece)))

    def refuse_ragged_rows(self, piece: slice) -> None:
        for line, cells in self.rows(piece):
            if len(cells) != self.width:
                shown = [cell[:40] for cell in cells[:9]]
                raise ValueError(
                    f"line {line}: expected {self.width} cells, found {len(cells)}: {shown}"
                )
