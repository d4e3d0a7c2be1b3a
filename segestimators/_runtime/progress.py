"""Progress bars for long work, shown only on a terminal."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from .cluster import sending_once
from .threads import in_parallel_task

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
R = TypeVar("R")

QUIET_SECONDS = 2.0


@cache
def _display() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Give a function to call after each step. The bar appears once the work proves long."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    on_main_thread = threading.current_thread() is threading.main_thread()
    if total < 2 or not on_terminal or not on_main_thread or in_parallel_task():
        yield lambda: None
        return

    display = _display()
    task = display.add_task(description, total=total, visible=False)

    def show() -> None:
        display.update(task, visible=True)
        display.start()

    timer = threading.Timer(QUIET_SECONDS, show)
    timer.start()
    try:
        yield lambda: display.advance(task)
    finally:
        timer.cancel()
        timer.join()
        display.remove_task(task)
        if not display.tasks and display.live.is_started:
            display.stop()


def map_jobs(
    function: Callable[[T], R],
    items: Iterable[T],
    *,
    n_jobs: int | None,
    description: str,
    constants: Sequence[Any] = (),
) -> list[R]:
    """Apply ``function`` to images or atlases through joblib, in order, with a progress bar.

    ``constants`` are parts of the items that never change, which a cluster keeps for later calls.
    """
    items = list(items)
    if len(items) == 1:  # a lone item stays here, where it may use every core or the cluster
        return [function(items[0])]
    results: list[Any] = []
    with sending_once(constants), progress(description, len(items)) as advance:
        streams = get_active_backend()[0].supports_return_generator
        parallel = Parallel(n_jobs, return_as="generator" if streams else "list")
        for result in parallel(delayed(function)(item) for item in items):
            results.append(result)
            advance()
    return results
