"""The one place where a failure of any command becomes a line and an exit code."""

import os
import sys
import warnings
from collections.abc import Sequence

import typer

from clearprop.cli.terminal import as_flag, say
from clearprop.core.messages import Message

FAILED, INTERRUPTED, BROKEN_PIPE = 1, 130, 141
"""A usage error gives 2. The last two are the codes that a shell gives for those signals."""


def run(app: typer.Typer, arguments: Sequence[str]) -> int:
    """Run a command, with its warnings as notes, and return its exit code."""
    command = typer.main.get_command(app)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say(f"note: {_worded(message)}")
            with command.make_context("clearprop", list(arguments) or ["--help"]) as context:
                command.invoke(context)
        sys.stdout.flush()
    except typer.Exit as done:
        return done.exit_code
    except KeyboardInterrupt, typer.Abort:
        say("interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return BROKEN_PIPE
    except Exception as error:
        if os.environ.get("CLEARPROP_DEBUG"):
            raise
        say(f"error: {' '.join(map(str.strip, _describe(error).splitlines()))}")
        return error.exit_code if isinstance(error, typer.TyperException) else FAILED
    return 0


def _describe(error: Exception) -> str:
    match error:
        case typer.TyperException():
            return error.format_message()
        case OSError(filename=None) | ImportError() | ArithmeticError():
            return str(error)
        case OSError():
            return f"{error.filename}: {error.strerror}"
        case ValueError():
            return _worded(error)
        case MemoryError():
            return "there is not enough memory"
    return f"unexpected {type(error).__name__}: {error} (CLEARPROP_DEBUG=1 shows where)"


def _worded(message: object) -> str:
    return message.worded(as_flag) if isinstance(message, Message) else str(message)
