"""The entry point: run one command, and turn whatever ends it into an exit status."""

import argparse
import os
import sys
import threading
import traceback
from collections.abc import Sequence
from typing import TYPE_CHECKING

from satheory.cli.arguments import parse_arguments

if TYPE_CHECKING:
    from satheory.cli.output import Output

BAD_INPUT, CRASH, INTERRUPTED, BROKEN_PIPE = 2, 4, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``satheory`` with these arguments, and return its exit status."""
    words = sys.argv[1:] if argv is None else list(argv)
    options = parse_arguments(words or ["--help"])
    output = None
    try:
        from satheory.cli.output import Output

        output = Output(options, words)
        status = [CRASH]
        # Python hears Ctrl-C only between calls into compiled code, which can last for minutes.
        # So the work has a thread of its own, and this one only waits.
        worker = threading.Thread(target=lambda: status.append(_run(options, output)), daemon=True)
        worker.start()
        while worker.is_alive():
            worker.join(0.1)
        return status[-1]
    except KeyboardInterrupt:
        try:
            if output is not None:
                output.interrupt()
        finally:
            os._exit(INTERRUPTED)


def _run(options: argparse.Namespace, output: "Output") -> int:
    from satheory.cli import commands

    try:
        with output.capturing():
            return getattr(commands, options.command)(options, output)
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (ValueError, OSError) as error:
        output.tell(f"error: {error}")
        return BAD_INPUT
    except Exception:
        traceback.print_exc()
        return CRASH
