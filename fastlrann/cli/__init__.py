"""The `fastlrann` command."""

import atexit
import gc
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence

from fastlrann.cli.parser import build_parser, runner
from fastlrann.runtime.errors import SkippedRowsWarning


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    # Looking for garbage during the imports and on the way out takes a fifth of a short command.
    atexit.register(gc.freeze)
    gc.disable()
    try:
        arguments = build_parser(words[0] if words else None).parse_args(words)
        run = runner(arguments.command)
    finally:
        gc.enable()
    return _exit_code(run, arguments, words)


def _exit_code(run: Callable[[Namespace], None], arguments: Namespace, words: Sequence[str]) -> int:
    from fastlrann.cli.messages import in_flags, say

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            warnings.simplefilter("ignore", SkippedRowsWarning)  # the commands report them
            run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        say("interrupted" + "; the same command resumes" * (arguments.command == "grid"))
        return 130
    except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
        say(f"fastlrann: error: {in_flags(' '.join(str(error).splitlines()), words)}")
        return 1
    return 0
