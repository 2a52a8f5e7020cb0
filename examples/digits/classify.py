"""Classifies ten handwritten digits, which the model did not see in training."""

import statistics
import timeit
from pathlib import Path

import numpy as np

import sardonyx

HERE = Path(__file__).parent
SHADES = np.array(list(" .+#"))

session = sardonyx.InferenceSession(HERE / "digits.onnx")
images = np.load(HERE / "samples.npz")["pixels"]
digits, probabilities = session.run(None, {"pixels": images})

for line in SHADES[np.rint(images * 3).astype(int)].swapaxes(0, 1):
    print(" ".join("".join(pixels) for pixels in line))
print()
print(" ".join(f"{digit:^8}" for digit in digits))
print(" ".join(f"{chance:^8.1%}" for chance in probabilities.max(axis=1)))

one_image = {"pixels": images[:1]}
seconds = statistics.median(
    timeit.repeat(lambda: session.run(None, one_image), number=1, repeat=999)
)
right = np.count_nonzero(digits == np.arange(10))
print(f"\n{right} of 10 right; one image takes {seconds * 1e6:.1f} microseconds")
print(sardonyx.get_build_info())
