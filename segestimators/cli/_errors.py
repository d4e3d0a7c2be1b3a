"""Turn errors and warnings into single lines."""

import re
import sys
import warnings
from typing import Any

import click

_SELF_EXPLAINING = (ValueError, TypeError, OSError, ImportError, RuntimeError)
# The library's messages speak of arguments in Python.
_POSITION = re.compile(r"\b(?:X|y|y_true|y_pred)\[\d+\] \(('.*?')\)")
_OPTIONS = {"seeds=": "--seeds", "channel_axis=": "--channel-axis or --channel-files"}


def _reworded(message: Any) -> str:
    text = _POSITION.sub(r"\1", " ".join(str(message).split()))
    hints = [f"On the command line, use {flag}." for key, flag in _OPTIONS.items() if key in text]
    return " ".join([text, *hints])


def one_line(error: BaseException) -> str:
    """Return an error's message without line breaks, and its type where that helps."""
    text = _reworded(error)
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.strerror}: '{error.filename}'."
    return (
        text if text and isinstance(error, _SELF_EXPLAINING) else f"{type(error).__name__}: {text}"
    )


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {_reworded(message)}", file=sys.stderr)


class OneLineErrors(click.Group):
    """Reports a command's failure without a traceback, unless ``--debug`` is given."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(error.format_message()) from error  # without the usage lines
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.params["debug"]:
                raise
            raise click.ClickException(one_line(error)) from error
