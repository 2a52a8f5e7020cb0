"""`IOBinding`: inputs and outputs that stay attached to their memory from run to run."""

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sardonyx import _core, errors
from sardonyx.options import RunOptions
from sardonyx.value import HOST, ElementType, OrtValue, copy_into, tensor_at, to_gpu

if TYPE_CHECKING:
    from sardonyx.session import InferenceSession


class IOBinding:
    """Bound inputs are read in place at each run, and bound outputs are filled by it."""

    def __init__(self, session: "InferenceSession") -> None:
        feedable = [*session.get_inputs(), *session.get_overridable_initializers()]
        self._input_names = {arg.name for arg in feedable}
        self._output_names = {arg.name for arg in session.get_outputs()}
        self._inputs: dict[str, Any] = {}
        # A number stands for an output that each run allocates anew, on that GPU or the host.
        self._outputs: dict[str, OrtValue | int] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[_known(name, self._input_names, "input")] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds a dense array at an address. The caller keeps its memory alive."""
        tensor = tensor_at(to_gpu(device_type, device_id), buffer_ptr, shape, element_type)
        self.bind_ortvalue_input(name, OrtValue(tensor))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[_known(name, self._input_names, "input")] = ortvalue._content

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output: in new memory, or at an address that the caller keeps alive."""
        gpu = to_gpu(device_type, device_id)
        if buffer_ptr is None:
            self._outputs[_known(name, self._output_names, "output")] = gpu
        elif element_type is None or shape is None:
            raise errors.InvalidArgument("a buffer_ptr needs its element_type and shape")
        else:
            self.bind_ortvalue_output(
                name, OrtValue(tensor_at(gpu, buffer_ptr, shape, element_type))
            )

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[_known(name, self._output_names, "output")] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [np.array(item) if item.is_tensor() else item._content for item in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """Does nothing: a run waits for the default stream, or is on `user_compute_stream`."""

    def synchronize_outputs(self) -> None:
        """Does nothing: a run's work is done when it returns."""

    def _run(self, session: "InferenceSession", options: RunOptions | None) -> None:
        if not self._outputs:
            raise errors.InvalidArgument("no output is bound")
        targets = {name: _target(bound) for name, bound in self._outputs.items()}
        cancel = options._cancel if options else None
        contents = session._sess.run_into(targets, self._inputs, cancel)
        results = []
        for (name, bound), content in zip(self._outputs.items(), contents, strict=True):
            if isinstance(bound, OrtValue) and bound.device_name() == "cpu":
                copy_into(bound.numpy(), content, f"the memory bound to output '{name}'")
            results.append(bound if isinstance(bound, OrtValue) else OrtValue(content))
        self._results = results


def _target(bound: OrtValue | int) -> _core.DeviceTensor | int:
    if isinstance(bound, int):
        return bound
    return bound._content if isinstance(bound._content, _core.DeviceTensor) else HOST


def _known(name: str, names: Container[str], role: str) -> str:
    if name not in names:
        raise errors.InvalidArgument(f"the model has no {role} named '{name}'")
    return name
