"""Times single operators beside ONNX Runtime: `python -m bench.sweep`.

Each module lists the cases of some families, in small, large and awkward sizes.
"""

import os

# Comparing outputs would otherwise leave NumPy's threads spinning on the cores of the next turn.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
