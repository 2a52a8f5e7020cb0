"""Runs that keep their state from one to the next."""

from collections.abc import Iterable, Mapping
from typing import Any

from sardonyx import _core
from sardonyx.options import RunOptions


class Stream:
    """A series of runs in which some outputs become inputs. `InferenceSession.stream` makes one."""

    def __init__(self, stream: _core.Stream) -> None:
        self._stream = stream

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs or, for None, all that do not feed back.

        Feeding an input that has a state replaces that. A run that fails changes no state.
        """
        cancel = run_options._cancel if run_options else None
        return self._stream.run(list(output_names or ()), input_feed, cancel)

    def state(self, input_name: str) -> Any:
        """A copy of what the next run gets as this input, or None if no run has decided that."""
        return self._stream.state(input_name)

    def reset(self) -> None:
        """Goes back to the initial state."""
        self._stream.reset()
