"""What the commands say on stderr."""

import ast
import re
import shlex
import sys
from collections.abc import Callable, Sequence

import fastlrann as fl
from fastlrann.cli.arguments import READ_OPTIONS
from fastlrann.data.seen import ExcludeSeen


def say(message: str) -> None:
    print(message, file=sys.stderr)


def comparison_text(
    model: fl.Model,
    test: fl.Interactions,
    k: int = 10,
    task: str | None = None,
    exclude_seen: ExcludeSeen | None = None,
) -> str:
    repeats = None if exclude_seen is None else bool(exclude_seen)
    table = fl.compare(model, test, k, task=task, exclude_seen=repeats).drop(columns="p_value")
    table.loc[table["model"] == "model", ["lead", "lead_low", "lead_high"]] = None
    say(f"NDCG@{k} by how many items users had, and the model's lead with its 95% interval:")
    return table.to_string(index=False, float_format="{:.4f}".format, na_rep="")


_OPTIONS = "|".join([*READ_OPTIONS, "unknown", "unknown_items"])
_QUOTED = r"""(?<!\w)'(?:[^'\\]|\\.)*'|(?<!\w)"(?:[^"\\]|\\.)*\""""
_SPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"use fold_in, or ask", "ask"),
    (r"(, or to fold_in,)? with items=", " with --items"),
    (r",? event_weights=(\{.*\})", lambda found: " " + _weights_flag(found[1])),
    (r"\b(dayfirst|header|quotes)=True", r"--\1"),
    (rf"\b({_OPTIONS})=False", r"--no-\1"),
    (r"\b(unknown|unknown_items|kind|layout|repeats)='(\w+)'", r"--\1 \2"),
    (rf"(?<= )({_OPTIONS})=(?![^ ,.]|[,.]\S)", r"--\1"),
    (rf"(?<= )({_OPTIONS})=", r"--\1 "),
    (r"\b(max_per|half_life|event_weights)\b", r"--\1"),
]


def in_flags(message: str, typed: Sequence[str] = ()) -> str:
    """Name options as they are typed here, not as Python spells them.

    The user's own text stays as it is. It is in quotes, or is one of the words that they `typed`.
    """
    theirs = [re.escape(word) for word in typed if re.search(r"[=_]", word)]
    ours = [pattern for pattern, _ in _SPELLINGS]

    def respelt(found: re.Match[str]) -> str:
        if found["theirs"] is None:
            for pattern, spelling in _SPELLINGS:
                if own := re.compile(pattern).match(message, found.start()):
                    if callable(spelling):
                        return spelling(own)
                    return own.expand(spelling).replace("_", "-")
        return found[0]

    return re.sub(
        "|".join([f"(?P<theirs>{'|'.join([*theirs, _QUOTED])})", *ours]), respelt, message
    )


def _weights_flag(weights: str) -> str:
    pairs = ast.literal_eval(weights).items()
    return shlex.join(["--event-weights", *(f"{event}={weight}" for event, weight in pairs)])
