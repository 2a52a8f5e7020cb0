"""`replace_onnxruntime` and `python -m sardonyx`, each in a process of its own."""

from pathlib import Path

import numpy as np

import sardonyx
from support import samples

CLIENT = """
    import importlib.metadata, importlib.util, sys
    import onnxruntime as ort
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

    session = ort.InferenceSession(sys.argv[1], providers=ort.get_available_providers())
    try:
        session.run(None, {"z": [1]})
    except InvalidArgument:
        print(__name__, type(session).__module__, session.run(None, {"x": [4]})[0])
    assert importlib.util.find_spec("onnxruntime") is not None
    for version in ort.__version__, importlib.metadata.version("onnxruntime"):
        assert version.startswith("1.3")
"""
PRINTED = "__main__ sardonyx.session [8.]\n"


def test_an_unchanged_script_runs_on_sardonyx(tmp_path, run_script):
    model = samples.save(samples.SCALED, tmp_path / "model.onnx")
    assert run_script(CLIENT, model, launcher=["-m", "sardonyx"]) == PRINTED


def test_the_real_package_need_not_be_installed(tmp_path, run_script, monkeypatch):
    packages = tmp_path / "packages"
    packages.mkdir()
    for module in np, sardonyx:
        (packages / module.__name__).symlink_to(Path(module.__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(packages))
    model = samples.save(samples.SCALED, tmp_path / "model.onnx")
    assert run_script(CLIENT, model, launcher=["-S", "-m", "sardonyx"]) == PRINTED


def test_the_real_packages_tools_stay_usable(run_script):
    script = """
        import sys, numpy as np, sardonyx
        sardonyx.replace_onnxruntime()
        sardonyx.replace_onnxruntime()
        import onnxruntime
        from onnxruntime.capi._pybind_state import quantize_matmul_4bits
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(f"{sys.argv[1]}/digits.onnx", "small.onnx")
        session = onnxruntime.InferenceSession("small.onnx")
        [digits] = session.run(["digit"], dict(np.load(f"{sys.argv[1]}/samples.npz")))
        print(type(session).__module__, digits)
    """
    assert run_script(script, samples.DIGITS) == "sardonyx.session [0 1 2 3 4 5 6 7 8 9]\n"
