"""Options for a session and for a run.

ONNX Runtime's tuning hints are all accepted, though most mean nothing here. An option that would
change a result, and that this engine lacks, is refused.
"""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

from sardonyx import _core, errors
from sardonyx.value import OrtValue

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]
"""Provider names in order of preference, each alone or with its options."""


class GraphOptimizationLevel(IntEnum):
    """`ORT_DISABLE_ALL` runs the graph as it is written. Every other level optimizes fully."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    """The most threads that one run uses. Zero means every core that the process may use."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_profiling: bool = False
    """Records every step until `InferenceSession.end_profiling`."""
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    """Where to write the model as one ONNX file. Its graph is written as it was given."""

    # Hints that change nothing here.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _dimensions: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, OrtValue] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        _core.SessionOptions().configure(key, value)  # Refuses now what it would refuse later.
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes every input axis of this name to a size."""
        self._dimensions[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """A hint that changes nothing here: kernels are chosen when the sizes are known."""

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the model's initializer of this name. A session copies it when it loads."""
        self._initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        self._initializers.update(zip(names, values, strict=True))

    def register_custom_ops_library(self, path: str | os.PathLike[str]) -> NoReturn:
        raise errors.NotImplemented(
            f"cannot load '{os.fspath(path)}': custom-operator libraries are not supported"
        )

    def _snapshot(self) -> "SessionOptions":
        """A copy that later changes to these options do not reach."""
        snapshot = copy.copy(self)
        snapshot._entries = dict(self._entries)
        snapshot._dimensions = dict(self._dimensions)
        snapshot._initializers = dict(self._initializers)
        return snapshot

    def _for_engine(self, providers: Mapping[str, Mapping[str, str]]) -> _core.SessionOptions:
        options = _core.SessionOptions()
        options.threads = max(self.intra_op_num_threads, 0)
        options.optimize = self.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        options.providers = [_core.Provider(*provider) for provider in providers.items()]
        options.dimension_overrides = self._dimensions
        options.saved_model_path = os.fspath(self.optimized_model_filepath)
        if self.enable_profiling:
            options.profile_prefix = os.fspath(self.profile_file_prefix)
        for key, value in self._entries.items():
            options.configure(key, value)
        for name, initializer in self._initializers.items():
            options.add_initializer(name, initializer)
        return options


@dataclass(slots=True, eq=False)
class RunOptions:
    # Hints that change nothing here.
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _cancel: _core.CancelFlag = field(default_factory=_core.CancelFlag, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """Set it, from any thread, to end every run with these options in `errors.Cancelled`."""
        return self._cancel.is_set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._cancel.is_set = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


def _entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"no configuration entry has the key '{key}'")
    return entries[key]


def merge_providers(
    providers: Providers | None, options: Sequence[Mapping[Any, Any]] | None
) -> dict[str, dict[str, str]]:
    """Each provider's options by its name, from either of the two ways to give them."""
    if isinstance(providers, str):
        raise errors.InvalidArgument(f"providers must be a list, such as ['{providers}']")
    entries = list(providers or ())
    if entries and options:
        if len(options) != len(entries) or not all(isinstance(name, str) for name in entries):
            raise errors.InvalidArgument("provider_options needs one dict for each provider name")
        entries = list(zip(map(str, entries), options, strict=True))
    merged: dict[str, dict[str, str]] = {}
    for entry in entries:
        match (entry, {}) if isinstance(entry, str) else entry:
            case (str(name), Mapping() as settings):
                merged.setdefault(name, {str(key): str(value) for key, value in settings.items()})
            case _:
                raise errors.InvalidArgument(
                    f"a provider is a name or a (name, options) pair, got {entry!r}"
                )
    return merged
