"""The backend cases of the installed `onnx` package.

The package computes its node cases when they are imported, which takes long, so they are kept in
the user's cache folder.
"""

import os
import pickle
import warnings
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper

# Not every release of the package has them all.
KINDS = ["node", "simple", "pytorch-converted", "pytorch-operator"]

# The cases that are left out, with the reason.
_RANDOM = "the expected values come from NumPy's random generator"
_IMAGES = "ImageDecoder is not supported, as it would need a library for each image format"
_NOISE = "it expects the rounding error of NumPy's float32 FFT, 1.9e-7, where the answer is 0"
EXCEPTIONS = {
    "dft_inverse": _NOISE,
    "dft_inverse_opset19": _NOISE,
    **{
        f"bernoulli{kind}{form}": _RANDOM
        for kind in ("", "_double", "_seed")
        for form in ("", "_expanded")
    },
    **{f"training_dropout{kind}": _RANDOM for kind in ("", "_default", "_default_mask", "_mask")},
    **{
        f"image_decoder_decode_{kind}_rgb": _IMAGES
        for kind in ("bmp", "jpeg", "jpeg2k", "png", "pnm", "tiff", "webp")
    },
    **{f"image_decoder_decode_jpeg_{kind}": _IMAGES for kind in ("bgr", "grayscale")},
}


@dataclass
class Case:
    model: onnx.ModelProto
    data_sets: list
    """Pairs of inputs and expected outputs."""
    rtol: float
    atol: float


def load_cases():
    """Maps each name to a pickled `Case`."""
    home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    versions = "-".join(package.__version__ for package in (onnx, np, ml_dtypes))
    path = home / "sardonyx" / f"onnx-cases-{versions}.pickle"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pickle.dumps({name: pickle.dumps(case) for name, case in _collect()}))
        draft.replace(path)
    return pickle.loads(path.read_bytes())


def _collect():
    from onnx.backend.test.loader import DATA_DIR, load_model_tests

    for kind in KINDS:
        if kind != "node" and not Path(DATA_DIR, kind).exists():
            continue
        with warnings.catch_warnings(action="ignore"):
            cases = load_model_tests(kind=kind)
        for case in sorted(cases, key=lambda case: case.name):
            model = case.model or onnx.load(Path(case.model_dir, "model.onnx"))
            data_sets = case.data_sets or _read_data_sets(Path(case.model_dir), model.graph)
            data_sets = [[list(map(_to_value, values)) for values in pair] for pair in data_sets]
            name = case.name.removeprefix("test_")
            name = name if kind == "node" else f"{kind}-{name}"
            # The package's own runner allows bfloat16 two units in the last place.
            coarse = any(
                getattr(value, "dtype", None) == ml_dtypes.bfloat16 for value in data_sets[0][1]
            )
            yield name, Case(model, data_sets, max(case.rtol, 2**-6 if coarse else 0), case.atol)


def _read_data_sets(folder, graph):
    def read(data_set, role, declared):
        files = (data_set / f"{role}_{i}.pb" for i in range(len(declared)))
        return [
            _read(file, info.type)
            for file, info in zip(files, declared, strict=True)
            if file.exists()
        ]

    return [
        (read(data_set, "input", graph.input), read(data_set, "output", graph.output))
        for data_set in sorted(folder.glob("test_data_set_*"))
    ]


def _read(file, declared):
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(file.read_bytes()))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(file.read_bytes()))
    return onnx.TensorProto.FromString(file.read_bytes())


def _to_value(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return list(map(_to_value, value))
    return value if value is None or isinstance(value, dict) else np.asarray(value)
