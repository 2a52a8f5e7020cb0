"""What can be checked with no GPU. A process loads its driver once, so each test starts its own."""

import os
import sys
from pathlib import Path

import pytest

from support.build import BUILD, call
from support.samples import DIGITS

pytestmark = pytest.mark.skipif(
    not (BUILD / "libsardonyx_cuda.so").exists(), reason="built without the CUDA back end"
)

FAKE = BUILD / "tests" / "fake_gpu"
MODEL = next(DIGITS.glob("*.onnx"))


def machine(*folders, **settings):
    return os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, folders)), **settings}


@pytest.mark.parametrize(
    "selection", ["compiles and 80", "compiles and 90", "not test_every_kernel"]
)
def test_on_a_fake_gpu(selection):
    tests = Path(__file__).with_name("on_fake_gpu.py")
    call(sys.executable, "-m", "pytest", "-q", tests, "-k", selection, env=machine(FAKE))


def run_digits(environment, *providers, status):
    choices = [word for provider in providers for word in ("--provider", provider)]
    return call(BUILD / "sardonyx", "run", MODEL, *choices, status=status, env=environment)


@pytest.mark.parametrize(
    ("library", "remedy"),
    [
        ("libcuda.so.1", "GPU driver"),
        ("libnvrtc.so.13", "sardonyx[cuda]"),
        ("libcublasLt.so.13", "sardonyx[cuda]"),
    ],
)
def test_a_library_that_does_not_load_is_named(tmp_path, library, remedy):
    (tmp_path / library).touch()
    output = run_digits(machine(tmp_path, FAKE), "cuda", status=1)
    assert f"cannot load {library}" in output
    assert remedy in output


def test_an_old_driver_is_an_error_unless_the_cpu_is_listed_too():
    old = machine(FAKE, FAKE_VERSION="12040")
    assert "supports CUDA 12.4" in run_digits(old, "cuda", status=1)
    warning = run_digits(old, "cuda", "cpu", status=0)
    assert "supports CUDA 12.4" in warning
    assert "using CPUExecutionProvider" in warning
