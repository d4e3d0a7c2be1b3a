"""Run joblib's tasks on a Dask cluster."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from joblib import parallel_config
from joblib.parallel import get_active_backend

from .cluster_backend import ClusterBackend
from .extras import import_extra


@contextmanager
def on_cluster(address: Any, *, timeout: float = 5) -> Iterator[Any]:
    """Run searches, atlas registration and prediction on a Dask cluster, inside a ``with`` block.

    Images and models are sent once however many tasks read them, and the tasks of a worker that
    dies run again elsewhere. A step or search with ``n_jobs=1`` stays in this process.

    Parameters
    ----------
    address : str or Dask cluster
        The scheduler, such as ``"tcp://127.0.0.1:8786"``. Its workers need the same packages and
        plugins, and must see files under the same paths.
    timeout : float, default=5
        Seconds to wait for the scheduler to answer.

    Yields
    ------
    distributed.Client
        It is closed at the end of the block. The cluster keeps running.

    Raises
    ------
    ConnectionError
        If no scheduler answers.
    """
    distributed = import_extra("distributed", extra="dask", needed_for="Running on a cluster")
    if not address:  # Dask would start a cluster of its own
        raise ValueError(f"Give the scheduler's address, as in tcp://HOST:8786, not {address!r}.")
    try:
        client = distributed.Client(address, timeout=timeout, set_as_default=False)
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answered at {address} within {timeout:g} s. Check the address, "
            "and that `dask scheduler` is running there."
        ) from error
    except ValueError as error:
        raise ValueError(
            f"{address!r} is no scheduler address ({error}). Write it as tcp://HOST:8786."
        ) from error
    with client, parallel_config(backend=ClusterBackend(client)):
        yield client


def is_on_cluster() -> bool:
    """Tell whether joblib would send this thread's tasks to Dask, by our backend or its own."""
    return hasattr(get_active_backend()[0], "client")


def staying_here() -> AbstractContextManager[Any]:
    """Keep the joblib calls of a library off the cluster, where their tasks are too small."""
    return parallel_config(backend="threading", n_jobs=1) if is_on_cluster() else nullcontext()


def sending_once(constants: Sequence[Any] = ()) -> AbstractContextManager[Any]:
    """On a cluster, use our backend even if the caller chose joblib's ``"dask"``.

    ``constants`` never change, so they stay on the cluster for later calls.
    """
    if not is_on_cluster() or _in_worker():
        return staying_here()  # a task is already one share of the work
    active = get_active_backend()[0]
    return parallel_config(backend=ClusterBackend(active.client, constants, **active.submit_kwargs))


def _in_worker() -> bool:
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True
