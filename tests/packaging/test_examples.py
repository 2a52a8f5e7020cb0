"""The examples, built and run as their readers would."""

import sys

from support.build import BUILD, call
from support.samples import DIGITS, ROOT


def test_python_example():
    assert "10 of 10 right" in call(sys.executable, DIGITS / "classify.py")


def test_cpp_example_finds_the_installed_package(tmp_path):
    call("cmake", "--install", BUILD, "--prefix", tmp_path / "staged")
    prefix = (tmp_path / "staged").rename(tmp_path / "moved")
    build = tmp_path / "build"
    call("cmake", "-S", ROOT / "examples/cpp", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", build)
    assert call(build / "classify", DIGITS / "digits.onnx") == "digit: 7\n"
    assert "absent.onnx" in call(build / "classify", "absent.onnx", status=1)
    assert call(prefix / "bin/sardonyx", "--version").startswith("sardonyx ")
