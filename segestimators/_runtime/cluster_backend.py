"""A joblib backend for Dask that sends large inputs once, and survives the loss of a worker.

joblib's own backend resends whatever is not a bare array with every task, and scatters the rest.
Scattered data dies with its worker. Here a shared input is the result of a task, which the
scheduler can run again.
"""

import io
import pickle
import warnings
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from joblib import ParallelBackendBase
from sklearn.base import BaseEstimator

SHARED_BYTES = 2**12  # a smaller array costs less to resend than to track

_constants: dict[tuple[str, int], Any] = {}  # futures by client and object, while the object lives


class ClusterBackend(ParallelBackendBase):
    """Submits each joblib task to ``client``.

    An estimator or a large array that turns up in a second task of one call is shared from then
    on. ``constants`` are shared at once, and with later calls too. Keywords go to ``submit``.
    """

    default_n_jobs = -1
    supports_retrieve_callback = True

    def __init__(self, client: Any, constants: Sequence[Any] = (), **submit_kwargs: Any) -> None:
        super().__init__()
        self.client, self.submit_kwargs = client, submit_kwargs
        self._constants = {id(constant): constant for constant in constants}
        self._seen: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._shared: dict[int, tuple[Any, Any]] = {}  # holding the object keeps its id its own
        self._running: weakref.WeakSet[Any] = weakref.WeakSet()
        self._warned: dict[Any, Any] = {}

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 1:
            return 1
        n_threads = sum(self.client.nthreads().values())
        if not n_threads:
            warnings.warn("The Dask scheduler has no workers yet. Waiting for one.", stacklevel=2)
        return max(n_threads, 2)  # joblib takes 1 to mean this process

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        try:
            pickled, parts = self._pack(func)
            future = self._submit(_run_task, pickled, *parts.values(), names=" ".join(parts))
            self._running.add(future)
        except Exception as error:  # raised in a callback's thread, it would leave joblib waiting
            future = Future()
            future.set_exception(error)
        future.add_done_callback(callback)
        return future

    def _pack(self, func: Callable[[], Any]) -> tuple[bytes, dict[str, Any]]:
        """Pickle a task, and return by name the shared inputs that the pickle leaves out."""
        import cloudpickle

        parts, met = {}, {}

        def refer(value: Any) -> str | None:
            if id(value) in self._constants:
                future = self._constant(value)
            elif not _is_worth_sharing(value):
                return None
            elif id(value) not in self._seen:
                met[id(value)] = value
                return None
            else:
                if id(value) not in self._shared:
                    self._shared[id(value)] = value, self._send(value)
                future = self._shared[id(value)][1]
            parts[future.key] = future
            return future.key

        stream = io.BytesIO()
        pickler = cloudpickle.Pickler(stream)
        pickler.persistent_id = refer
        pickler.dump(func)
        self._seen.update(met)
        return stream.getvalue(), parts

    def retrieve_result_callback(self, future: Any) -> Any:
        result, caught = future.result()
        for message, filename, line in caught:
            warnings.warn_explicit(message, type(message), filename, line, registry=self._warned)
        return result

    def abort_everything(self, ensure_ready: bool = True) -> None:
        self.client.cancel(list(self._running))

    def stop_call(self) -> None:
        # The caller may change these before its next call.
        self._seen.clear()
        self._shared.clear()

    def _constant(self, value: Any) -> Any:
        key = self.client.id, id(value)
        if key not in _constants:
            weakref.finalize(value, _constants.pop, key, None)
        if key not in _constants or _constants[key].cancelled():  # as after a restart
            _constants[key] = self._send(value)
        return _constants[key]

    def _send(self, value: Any) -> Any:
        import cloudpickle

        return self._submit(_shared_input, cloudpickle.dumps(value))

    def _submit(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        import dask

        # That warning's advice is to scatter.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            options = {"pure": False, **self.submit_kwargs, **keywords}
            return self.client.submit(function, *arguments, **options)


def _is_worth_sharing(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.nbytes >= SHARED_BYTES
    return isinstance(value, BaseEstimator)


def _shared_input(pickled: bytes) -> Any:
    return pickle.loads(pickled)


class _Unpickler(pickle.Unpickler):
    parts: dict[str, Any]

    def persistent_load(self, name: str) -> Any:
        return self.parts[name]


def _run_task(pickled: bytes, *parts: Any, names: str) -> tuple[Any, list[tuple[Any, str, int]]]:
    """Return a task's result, and its warnings, which nobody would see in a worker's log."""
    unpickler = _Unpickler(io.BytesIO(pickled))
    unpickler.parts = dict(zip(names.split(), parts, strict=True))
    with warnings.catch_warnings(record=True) as caught:
        result = unpickler.load()()
    return result, [(warning.message, warning.filename, warning.lineno) for warning in caught]
