"""The `fastlrann` command."""

import ast
import os
import re
import shlex
import sys
import warnings
from collections.abc import Sequence

from fastlrann.cli.arguments import READ_OPTIONS, build_parser
from fastlrann.cli.commands import COMMANDS
from fastlrann.cli.inputs import say
from fastlrann.runtime.errors import SkippedRowsWarning


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            warnings.simplefilter("ignore", SkippedRowsWarning)  # the commands report them
            COMMANDS[arguments.command](arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        say("interrupted" + "; the same command resumes" * (arguments.command == "grid"))
        return 130
    except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
        say(f"fastlrann: error: {_in_flags(' '.join(str(error).split()))}")
        return 1
    return 0


def _in_flags(message: str) -> str:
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
