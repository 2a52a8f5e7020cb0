"""Makes `import onnxruntime` give this engine, in this process only. No file is touched."""

import functools
import importlib.machinery
import importlib.util
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import sardonyx
from sardonyx import errors
from sardonyx.environment import ONNXRUNTIME_VERSION

_PACKAGE = "onnxruntime"
_EXTENSION = "onnxruntime_pybind11_state"
_CAPI_MODULES = (_EXTENSION, "_pybind_state", "onnxruntime_inference_collection")


def replace_onnxruntime() -> None:
    """Makes later `import onnxruntime` statements resolve to Sardonyx.

    This works whether or not the real package is installed. Where it is, its pure-Python tools,
    such as `onnxruntime.quantization`, stay importable, and run their models on Sardonyx.
    Modules that imported the real package earlier keep it.
    """
    if getattr(sys.modules.get(_PACKAGE), "InferenceSession", None) is sardonyx.InferenceSession:
        return
    installed = importlib.util.find_spec(_PACKAGE)
    folders = list(installed.submodule_search_locations or ()) if installed else []
    capi_folders = [str(Path(folder, "capi")) for folder in folders]
    names = {name: getattr(sardonyx, name) for name in sardonyx.__all__}
    names["get_version_string"] = lambda: ONNXRUNTIME_VERSION
    exceptions = {name: value for name, value in vars(errors).items() if isinstance(value, type)}

    # Tools that were imported already are bound to the real package, so they are imported anew.
    for name in [name for name in sys.modules if name.startswith(f"{_PACKAGE}.")]:
        del sys.modules[name]
    origin = installed.origin if installed else sardonyx.__file__
    _install(_PACKAGE, names | {"__version__": ONNXRUNTIME_VERSION, "__file__": origin}, folders)
    _install(f"{_PACKAGE}.capi", {}, capi_folders)
    fallback = {"__getattr__": functools.partial(_weight_quantizer, tuple(capi_folders))}
    for name in _CAPI_MODULES:
        _install(f"{_PACKAGE}.capi.{name}", names | exceptions | fallback)
    if installed is None:
        from sardonyx._distribution import Finder  # Slow to import.

        sys.meta_path.append(Finder())


def _install(name: str, contents: Mapping[str, Any], folders: list[str] | None = None) -> None:
    """Registers a module; with `folders`, a package whose other modules are found there."""
    spec = importlib.machinery.ModuleSpec(name, loader=None)
    spec.submodule_search_locations = folders
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(module).update(contents)
    if parent := name.rpartition(".")[0]:
        setattr(sys.modules[parent], name.rpartition(".")[2], module)


def _weight_quantizer(folders: tuple[str, ...], name: str) -> Any:
    """The quantization tools pack weights with `quantize_...` functions of the real extension."""
    extension = _real_extension(folders) if name.startswith("quantize_") else None
    if extension is None:
        raise AttributeError(f"Sardonyx has no '{name}'")
    return getattr(extension, name)


@functools.cache
def _real_extension(folders: tuple[str, ...]) -> ModuleType | None:
    name = f"{_PACKAGE}.capi.{_EXTENSION}"
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec is None or spec.loader is None:
        return None
    stand_in = sys.modules.pop(name)
    try:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    finally:
        sys.modules[name] = stand_in
    return module
