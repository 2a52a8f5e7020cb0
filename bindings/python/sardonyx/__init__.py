"""A fast runtime for ONNX models, with ONNX Runtime's interface.

::

    import sardonyx

    session = sardonyx.InferenceSession("model.onnx")
    outputs = session.run(None, {"input": array})
"""

from sardonyx import errors
from sardonyx.environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_build_info,
    get_device,
    get_version_string,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from sardonyx.io_binding import IOBinding
from sardonyx.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from sardonyx.replace import replace_onnxruntime
from sardonyx.session import InferenceSession, ModelMetadata, NodeArg
from sardonyx.stream import Stream
from sardonyx.value import OrtValue

__version__ = get_version_string()

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "Stream",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "errors",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
