"""What is process-wide: versions, providers and settings."""

from sardonyx import _core

ONNXRUNTIME_VERSION = "1.32.0"
"""The release of ONNX Runtime whose interface this package follows."""


def get_available_providers() -> list[str]:
    """The providers that can run on this machine."""
    return _core.available_providers()


def get_all_providers() -> list[str]:
    return get_available_providers()


def get_device() -> str:
    return "GPU" if "CUDAExecutionProvider" in get_available_providers() else "CPU"


def get_version_string() -> str:
    return _core.version()


def get_build_info() -> str:
    """The version, and the instruction set that the CPU kernels use here."""
    return f"Sardonyx {_core.version()}, CPU kernels: {_core.cpu_isa()}"


def set_default_logger_severity(severity: int) -> None:
    """Changes nothing: the engine keeps no log."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Changes nothing: the engine keeps no log."""


def preload_dlls(*arguments: object, **options: object) -> None:
    """Changes nothing: a provider loads its libraries when a session first asks for it."""


def disable_telemetry_events() -> None:
    """Changes nothing: there is no telemetry."""


def enable_telemetry_events() -> None:
    """Changes nothing: there is no telemetry."""
