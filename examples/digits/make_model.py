"""Trains the bundled model, and writes digits.onnx and samples.npz. Needs scikit-learn and onnx.

The data is "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI Machine
Learning Repository), as scikit-learn ships it: 8x8 images with ink from 0 to 16.
"""

from pathlib import Path

import numpy as np
import onnx
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

HERE = Path(__file__).parent

GRAPH = """
<ir_version: 8, opset_import: ["" : 17], producer_name: "make_model.py">
digits (float[batch, 8, 8] pixels) => (int64[batch] digit, float[batch, 10] probabilities) {
    row = Flatten(pixels)
    sums = Gemm(row, weights0, bias0)
    hidden = Relu(sums)
    logits = Gemm(hidden, weights1, bias1)
    probabilities = Softmax(logits)
    digit = ArgMax<axis = 1, keepdims = 0>(logits)
}
"""


def main() -> None:
    rows, labels = load_digits(return_X_y=True)
    training, held_out, training_labels, held_out_labels = train_test_split(
        rows.astype(np.float32) / 16, labels, random_state=0
    )
    network = MLPClassifier((64,), max_iter=1000, random_state=0).fit(training, training_labels)
    print(f"held-out accuracy: {network.score(held_out, held_out_labels):.1%}")

    model = onnx.parser.parse_model(GRAPH)
    for kind, arrays in ("weights", network.coefs_), ("bias", network.intercepts_):
        for layer, array in enumerate(arrays):
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, f"{kind}{layer}"))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, HERE / "digits.onnx")

    # The first held-out image of each digit, in order.
    first = [np.argmax(held_out_labels == digit) for digit in range(10)]
    np.savez(HERE / "samples.npz", pixels=held_out[first].reshape(10, 8, 8))


if __name__ == "__main__":
    main()
