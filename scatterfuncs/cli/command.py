"""What every command shares: --json, exit codes, one-line errors and progress."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

from scatterfuncs.graph.termination import clean_termination

FINE, FINDING, COULD_NOT_RUN = 0, 1, 2

_PROGRESS_SECONDS = 0.5
_LOG_SECONDS = 5

target_option = click.option(
    "--target",
    type=click.Choice(["onnxruntime", "plain", "native", "portable", "kernels"]),
    default="onnxruntime",
    help="The kind of back end that the model is for.",
)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a command found, as lines for people and as data for --json."""

    lines: Sequence[str]
    data: dict[str, Any]
    code: int = FINE


class Commands(click.Group):
    """Keeps the promise of --json when click itself refuses the arguments."""

    def invoke(self, ctx: click.Context) -> Any:
        as_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if as_json:
                click.echo(json.dumps({"error": error.format_message()}, indent=2))
            raise


def reported(run: Callable[..., Outcome]) -> Callable[..., None]:
    """Make a command's callback of a function that returns an `Outcome` or raises."""

    @click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
    @click.option("--traceback", is_flag=True, help="Show where an error came from.")
    @functools.wraps(run)
    def callback(as_json: bool, traceback: bool, **arguments: Any) -> None:
        try:
            # A user's script may print, and stdout is for the result alone.
            with clean_termination(), contextlib.redirect_stdout(sys.stderr):
                outcome = run(**arguments)
        # Anything that escaped would exit with 1, which CI would take for a finding.
        except (Exception, KeyboardInterrupt) as error:
            if traceback:
                sys.excepthook(type(error), error, error.__traceback__)
            message = _printable(_explain(error))
            click.echo(f"error: {message}", err=True)
            outcome = Outcome([], {"error": message}, COULD_NOT_RUN)
        if as_json:
            click.echo(json.dumps(outcome.data, indent=2))
        elif outcome.lines:
            click.echo("\n".join(map(_printable, outcome.lines)))
        sys.exit(outcome.code)

    return callback


@contextlib.contextmanager
def progress(activity: str) -> Iterator[Callable[[str], None]]:
    """Show on stderr what is being done and for how long. Gives a function that adds a detail."""
    stream, done, start = sys.stderr, threading.Event(), time.monotonic()
    status = activity

    def update(detail: str) -> None:
        nonlocal status
        status = f"{activity}: {detail}"

    def log() -> None:
        pause: float = _PROGRESS_SECONDS
        while not done.wait(pause):
            text = status if status.isprintable() else ascii(status)
            click.echo(f"{text} ... {time.monotonic() - start:.0f} s", stream)
            pause = _LOG_SECONDS

    def redraw() -> None:
        width = 0
        while not done.wait(_PROGRESS_SECONDS):
            text = (status if status.isprintable() else ascii(status))[
                : shutil.get_terminal_size().columns - 16
            ]
            line = f"{text} ... {time.monotonic() - start:.0f} s".ljust(width)
            width = len(line)
            click.echo(f"\r{line}", stream, nl=False)
        if width:
            click.echo(f"\r{' ' * width}\r", stream, nl=False)

    ticker = threading.Thread(target=redraw if stream.isatty() else log, daemon=True)
    ticker.start()
    try:
        yield update
    finally:
        done.set()
        ticker.join()


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _explain(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    text = " ".join(line.strip() for line in str(error).splitlines())
    return text if isinstance(error, ValueError | TypeError) else f"{type(error).__name__}: {text}"


def _printable(line: str) -> str:
    from scatterfuncs.equivalence.model.formatting import printable

    return printable(line)
