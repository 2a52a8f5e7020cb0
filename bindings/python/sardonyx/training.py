"""Training an ONNX model, with no other framework."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

from numpy.typing import ArrayLike, NDArray
from tqdm.auto import tqdm

from sardonyx import _core, errors
from sardonyx.options import SessionOptions

Feeds = Mapping[str, Any]
Path = str | os.PathLike[str]


class Trainer:
    """A model with an optimizer. A call that raises leaves all state as it was.

    `loss` is "cross_entropy", "binary_cross_entropy", "mse", "l1", or the name of an output that is
    itself the loss. `optimizer` is "adamw" or "sgd". `trainable` has shell patterns for the names
    of the initializers to train, and by default all the model's weights are. docs/training.md
    describes the other options.
    """

    def __init__(
        self,
        model: Path | bytes,
        loss: str = "cross_entropy",
        optimizer: str = "adamw",
        lr: float = 1e-3,
        trainable: str | Sequence[str] | None = None,
        *,
        output: str = "",
        class_axis: int | None = None,
        weight_decay: float | None = None,
        momentum: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        schedule: str = "constant",
        warmup_steps: int = 0,
        total_steps: int = 0,
        max_grad_norm: float = 0,
        accumulation_steps: int = 1,
        freeze_batch_norm: bool = False,
        seed: int = 0,
        sess_options: SessionOptions | None = None,
    ) -> None:
        patterns = [trainable] if isinstance(trainable, str) else list(trainable or [])
        if trainable is not None and not patterns:
            raise errors.InvalidArgument("trainable is empty, so there is nothing to train")
        options = _core.TrainerOptions(
            loss=loss,
            output=output,
            class_axis=class_axis,
            optimizer=optimizer,
            learning_rate=lr,
            weight_decay=weight_decay,
            momentum=momentum,
            beta2=beta2,
            epsilon=eps,
            schedule=schedule,
            warmup_steps=warmup_steps,
            total_steps=total_steps,
            max_gradient_norm=max_grad_norm,
            accumulation_steps=accumulation_steps,
            trainable=patterns,
            freeze_batch_norm=freeze_batch_norm,
            seed=seed,
            session=(sess_options or SessionOptions())._for_engine({}),
        )
        if isinstance(model, bytes):
            self._trainer = _core.Trainer.from_bytes(model, options)
        else:
            self._trainer = _core.Trainer.from_file(os.fspath(model), options)

    def step(self, feeds: Feeds, labels: ArrayLike | None = None) -> float:
        """Trains on one batch, and returns its loss."""
        return self._trainer.step(dict(feeds), labels)

    def gradients(self, feeds: Feeds, labels: ArrayLike | None = None) -> dict[str, NDArray[Any]]:
        """The gradients that `step` would find, by initializer name. It changes nothing."""
        return self._trainer.gradients(dict(feeds), labels)

    def evaluate(self, feeds: Feeds, labels: ArrayLike | None = None) -> float:
        """The loss in inference mode."""
        return self._trainer.evaluate(dict(feeds), labels)

    def predict(self, feeds: Feeds) -> list[Any]:
        """The model's outputs in inference mode."""
        return self._trainer.predict(dict(feeds))

    def fit(
        self,
        batches: Iterable[tuple[Feeds, ArrayLike | None]],
        epochs: int = 1,
        progress: bool = True,
    ) -> list[float]:
        """Steps through the (feeds, labels) pairs, and returns the mean loss of each epoch."""
        if epochs > 1 and isinstance(batches, Iterator):
            raise errors.InvalidArgument("an iterator lasts only one epoch: give a list of batches")
        total = len(batches) * epochs if isinstance(batches, Sized) else None
        means = []
        with tqdm(total=total, unit="batch", disable=not progress) as bar:
            for epoch in range(epochs):
                bar.set_description(f"epoch {epoch + 1}/{epochs}", refresh=False)
                losses = []
                for feeds, labels in batches:
                    losses.append(self.step(feeds, labels))
                    bar.set_postfix(loss=losses[-1], refresh=False)
                    bar.update()
                if not losses:
                    raise errors.InvalidArgument("there are no batches")
                means.append(math.fsum(losses) / len(losses))
        return means

    def weights(self) -> dict[str, NDArray[Any]]:
        """Copies of the trained weights, and of the running statistics that change with them."""
        return self._trainer.weights()

    @property
    def steps(self) -> int:
        """How often the weights have changed."""
        return self._trainer.steps()

    @property
    def lr(self) -> float:
        """The next step's learning rate. Setting it sets the rate that the schedule scales."""
        return self._trainer.learning_rate()

    @lr.setter
    def lr(self, rate: float) -> None:
        self._trainer.set_learning_rate(rate)

    def save(self, path: Path) -> None:
        """Writes a checkpoint. If that fails or is killed, what was at the path stays whole."""
        self._trainer.save(os.fspath(path))

    def load(self, path: Path) -> None:
        """Takes a checkpoint of the same model, trainable weights and optimizer."""
        self._trainer.load(os.fspath(path))

    def export(self, path: Path) -> None:
        """Writes the model with its present weights, as standard ONNX in inference mode."""
        self._trainer.export(os.fspath(path))
