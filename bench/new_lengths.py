"""What a new input length costs: `python -m bench.new_lengths`.

Each call with a length that the session has no plan for is followed by one that repeats it. The
lengths go round in a cycle that is longer than the cache of plans.
"""

import statistics
import time

import numpy as np

import sardonyx
from bench.recipes.pretrained import MINILM

LENGTHS = range(4, 84)
ROUNDS = 5


def main() -> None:
    session = sardonyx.InferenceSession(MINILM.build())

    def seconds(length: int) -> float:
        ones = np.ones((1, length), np.int64)
        feeds = {"input_ids": ones * 2000, "attention_mask": ones, "token_type_ids": ones * 0}
        start = time.perf_counter()
        session.run(None, feeds)
        return time.perf_counter() - start

    rounds = [[(seconds(length), seconds(length)) for length in LENGTHS] for _ in range(ROUNDS)]
    new, known = np.median(rounds, axis=0).T
    print(f"a new length adds {statistics.median(new - known) * 1e6:.0f} us to a call")
    print(f"over lengths {LENGTHS[0]} to {LENGTHS[-1]} that is {new.sum() / known.sum() - 1:.1%}")


if __name__ == "__main__":
    main()
