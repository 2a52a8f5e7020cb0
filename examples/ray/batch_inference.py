"""Batch inference on Ray Data. Needs `pip install "ray[data]"`.

It starts a local cluster, or joins the one that RAY_ADDRESS names. A pickled session carries its
model, so the workers need Sardonyx but not the model's file.
"""

from pathlib import Path

import numpy as np
import ray
from numpy.typing import NDArray

import sardonyx

DIGITS = Path(__file__).parent.parent / "digits"
COPIES = 1000

Batch = dict[str, NDArray[np.generic]]


class Classifier:
    """Ray makes one in each worker, so the model is loaded once per worker."""

    def __init__(self, session: sardonyx.InferenceSession) -> None:
        self.session = session

    def __call__(self, batch: Batch) -> Batch:
        [digits] = self.session.run(["digit"], {"pixels": batch["data"]})
        return {"digit": digits}


def main() -> None:
    options = sardonyx.SessionOptions()
    options.intra_op_num_threads = 1  # As many as each worker is given below.
    session = sardonyx.InferenceSession(DIGITS / "digits.onnx", options)

    ray.init(include_dashboard=False)
    images = np.load(DIGITS / "samples.npz")["pixels"]
    dataset = ray.data.from_numpy([np.tile(images, (COPIES // 4, 1, 1))] * 4)
    answers = dataset.map_batches(
        Classifier,
        fn_constructor_args=[session],
        batch_size=512,
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=4),
    )
    counts = sum(np.bincount(batch["digit"], minlength=10) for batch in answers.iter_batches())
    print("images of each digit:", *counts)


if __name__ == "__main__":
    main()
