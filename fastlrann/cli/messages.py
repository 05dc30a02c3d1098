"""What the commands say on stderr."""

import ast
import re
import shlex
import sys

from fastlrann.cli.arguments import READ_OPTIONS


def say(message: str) -> None:
    print(message, file=sys.stderr)


def in_flags(message: str) -> str:
    """Name options as they are typed here, not as Python spells them."""
    message = message.replace("use fold_in, or ask", "ask")
    message = re.sub(r"event_weights=(\{.*\})", _weights_flag, message)
    message = re.sub(r"\b(dayfirst|header|quotes)=True", r"--\1", message)
    names = "|".join([*READ_OPTIONS, "unknown"])
    message = message.replace("unknown_items='ignore'", "--unknown-items ignore")
    message = re.sub(r"(, or to fold_in,)? with items=", " with --items", message)
    message = message.replace("max_per", "--max-per").replace("half_life", "--half-life")
    message = re.sub(rf"\b({names})=False", r"--no-\1", message)
    message = re.sub(r"\b(unknown|kind|layout|repeats)='(\w+)'", r"--\1 \2", message)
    message = re.sub(rf" ({names})=", r" --\1 ", message)
    message = message.replace("event_weights", "--event-weights").replace(
        ", --event-w", " --event-w"
    )
    return re.sub(r" +([ ,.](?: |$))", r"\1", message).replace("  ", " ").strip()


def _weights_flag(found: re.Match[str]) -> str:
    weights = ast.literal_eval(found[1])
    return shlex.join(["--event-weights", *(f"{event}={n}" for event, n in weights.items())])
