"""What a person watches: tables in a notebook, and progress bars on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape

import pandas as pd


def as_html(caption: str, *frames: pd.DataFrame, rows: int = 30) -> str:
    """The caller's text stays text."""
    tables = (frame.to_html(max_rows=rows, max_cols=20, index=False) for frame in frames)
    # Without these classes, a notebook would typeset whatever lies between two dollar signs.
    body = f"<p>{escape(caption)}</p>{''.join(tables)}"
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


@contextmanager
def progress_bar(
    wanted: bool | None, total: float, label: str, **style: str | float
) -> Iterator[Callable[[float, str], None]]:
    """Yield `advance(amount, note)`. `wanted=None` shows the bar on a terminal or in a notebook."""
    if wanted is None:
        wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not wanted:
        yield lambda amount, note: None
        return
    from tqdm import tqdm

    with tqdm(total=total, desc=label, **style) as bar:

        def advance(amount: float, note: str) -> None:
            bar.set_postfix_str(note, refresh=False)
            bar.update(amount)

        yield advance
