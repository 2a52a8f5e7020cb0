"""`InferenceSession`: a loaded model."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sardonyx import _core, errors
from sardonyx.io_binding import IOBinding
from sardonyx.options import Providers, RunOptions, SessionOptions, merge_providers
from sardonyx.stream import Stream
from sardonyx.value import OrtValue


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as the model declares it."""

    name: str
    type: str
    """In ONNX's spelling, such as "tensor(float)"."""
    shape: list[Any]
    """For each axis its size, its name, or None."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """A model, loaded from a path or from bytes. Any number of threads may run it at once.

    It can be subclassed and pickled, and goes on working after a fork. Keyword arguments beyond
    the named ones are accepted and ignored, as ONNX Runtime ignores those that it does not know.
    """

    _sess: _core.Session
    _providers: list[str]
    _provider_options: dict[str, dict[str, str]]

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"a model is a path or bytes, got {type(path_or_bytes).__name__}")
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be sardonyx's SessionOptions, got {sess_options!r}")
        # Clients read these three by name.
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._sess_options = sess_options._snapshot() if sess_options else SessionOptions()
        self._file = None if self._model_path is None else _File.at(self._model_path)
        self._load(merge_providers(providers, provider_options))

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them for None or an empty list.

        A tensor is a NumPy array, a sequence a list, a map a dict and an empty optional None.
        """
        cancel = run_options._cancel if run_options else None
        return self._sess.run(output_names, input_feed, cancel)

    # The other ways to run use this, because subclasses give `run` signatures of their own.
    _run = run

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self._run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, then calls `callback(outputs, user_data, error)` there.

        `error` is empty on success.
        """
        names, feed = list(output_names or ()), dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self._run(names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            try:
                callback(outputs, user_data, message)
            except Exception as error:  # The pool would swallow it.
                thread = threading.current_thread()
                details = type(error), error, error.__traceback__, thread
                threading.excepthook(threading.ExceptHookArgs(details))

        _background().submit(work)

    def stream(
        self, feedback: Mapping[str, str], initial: Mapping[str, Any] | None = None
    ) -> Stream:
        """Starts a series of runs that keeps state. ONNX Runtime has no such method.

        `feedback` maps the names of outputs to the inputs that they become in the next run.
        `initial` has the first values of those inputs, which are otherwise zeros or empty.
        """
        return Stream(_core.Stream.open(self._sess, dict(feedback), initial or {}))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(self, run_options)

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(**fields) for fields in self._sess.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(**fields) for fields in self._sess.outputs()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Inputs that have a default, and so need not be fed."""
        return [NodeArg(**fields) for fields in self._sess.overridable_initializers()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self._sess.metadata())

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._provider_options.items()}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
    ) -> None:
        """Loads the model again. If that fails, the session stays as it was."""
        self._load(merge_providers(providers, provider_options))

    def disable_fallback(self) -> None:
        """Changes nothing: a run that fails is never quietly tried on another provider."""

    def enable_fallback(self) -> None:
        """Changes nothing: a run that fails is never quietly tried on another provider."""

    def get_profiling_start_time_ns(self) -> int:
        return self._sess.profiling_start_ns()

    def end_profiling(self) -> str:
        """Writes the profile as a Chrome trace. Returns its path, or "" if there is none."""
        return self._sess.end_profiling()

    def describe(self) -> str:
        """The optimized graph as text. ONNX Runtime has no such method."""
        return self._sess.describe()

    def __getstate__(self) -> dict[str, Any]:
        """The model travels inside the pickle. One over 2 GiB travels as its absolute path."""
        state = {name: value for name, value in vars(self).items() if name != "_sess"}
        state["_sess_options"] = options = self._sess_options._snapshot()
        options.optimized_model_filepath = ""
        if self._model_bytes is None:
            with contextlib.suppress(errors.NotImplemented):
                state["_model_bytes"] = _core.read_whole_model(self._unchanged_path())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._load(self._provider_options)

    def _unchanged_path(self) -> str:
        """The model's file, which must still be the one that this session loaded."""
        assert self._file is not None
        if _File.at(self._file.path) != self._file:
            raise errors.NoSuchFile(f"'{self._file.path}' has changed since the session loaded it")
        return self._file.path

    def _load(self, providers: dict[str, dict[str, str]]) -> None:
        options = self._sess_options._for_engine(providers)
        if self._model_bytes is None:
            session = _core.Session.from_file(self._unchanged_path(), options)
        else:
            session = _core.Session.from_bytes(self._model_bytes, options)
        self._providers = session.providers()
        self._provider_options = {name: providers.get(name, {}) for name in self._providers}
        self._sess = session


class _File(NamedTuple):
    """A model's file, and enough to tell whether it has been replaced."""

    path: str
    size_and_time: tuple[int, int] | None

    @staticmethod
    def at(path: str) -> "_File":
        absolute = str(Path(path).absolute())
        try:
            status = os.stat(absolute)
        except OSError:
            return _File(absolute, None)
        return _File(absolute, (status.st_size, status.st_mtime_ns))


@functools.cache
def _background() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="sardonyx")


def _adopt_process() -> None:
    """Runs at import, and again in the child of a fork, whose one thread is its main thread."""
    _background.cache_clear()
    _core.set_main_thread(threading.main_thread().ident or 0)


_adopt_process()
os.register_at_fork(after_in_child=_adopt_process)
