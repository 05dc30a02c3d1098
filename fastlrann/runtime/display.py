"""Tables for a notebook, in which the caller's text stays text."""

from html import escape

import pandas as pd


def as_html(caption: str, *frames: pd.DataFrame, rows: int = 30) -> str:
    tables = (frame.to_html(max_rows=rows, max_cols=20, index=False) for frame in frames)
    # Without these classes, a notebook would typeset whatever lies between two dollar signs.
    body = f"<p>{escape(caption)}</p>{''.join(tables)}"
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
