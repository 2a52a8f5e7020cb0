"""The exceptions, under ONNX Runtime's names. Every one of them is a `Fail`."""


class Fail(Exception):
    """Any error from the engine. Its message names the node, input or file at fault."""


class InvalidArgument(Fail, ValueError):
    """An input, an option or the data inside a tensor is wrong."""


class NoSuchFile(Fail):
    """A file is missing or cannot be read."""


class InvalidProtobuf(Fail):
    """A file is damaged, or is not ONNX."""


class InvalidGraph(Fail):
    """The model parses, but breaks the rules of ONNX."""


class NotImplemented(Fail):
    """The model or an option asks for something that this engine lacks."""


class EPFail(Fail):
    """A device or its driver failed."""


class EngineError(Fail):
    """A fault in the engine itself."""


class Cancelled(Fail):
    """The run was ended through `RunOptions.terminate`."""


class RuntimeException(Fail):
    """The run could not get what it needs."""


class OutOfMemory(RuntimeException, MemoryError):
    """An allocation failed."""


class NoModel(Fail):
    """Never raised. Programs written for ONNX Runtime import it."""


class ModelLoaded(Fail):
    """Never raised. Programs written for ONNX Runtime import it."""
