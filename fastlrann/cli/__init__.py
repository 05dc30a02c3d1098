"""The `fastlrann` command."""

import os
import sys
import warnings
from collections.abc import Sequence

from fastlrann.cli.arguments import build_parser
from fastlrann.cli.commands import COMMANDS, say


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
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
    for keyword, flag in {
        "dayfirst=True": "--dayfirst",
        "dayfirst=False": "--no-dayfirst",
        "header=True": "--header",
        "header=False": "--no-header",
        "value=False": "--no-value",
        "time=False": "--no-time",
        "use fold_in, or ask": "ask",
        "unknown='popular'": "--unknown popular",
        **{
            f" {name}=": f" --{name} "
            for name in ("user", "item", "value", "time", "sep", "decimal", "ids")
        },
    }.items():
        message = message.replace(keyword, flag)
    return message.replace(" ,", ",").replace("  ", " ").strip()
