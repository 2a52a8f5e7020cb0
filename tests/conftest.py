import os

import pytest

# What these assert is the CPU's own, beyond the results.
CPU_ONLY = (
    "test_operands_that_disagree_are_named",  # With sizes left open the GPU words it otherwise.
    "test_other_results_are_not_held_to_exactness",  # It looks for Winograd's rounding.
)


def pytest_addoption(parser):
    parser.addoption("--provider", help="run the operators' tests on this execution provider")


def pytest_configure(config):
    if (provider := config.getoption("provider")) is None:
        return
    from support import running

    # The workers share their compiled kernels.
    cache = os.fspath(config.cache.mkdir("kernels"))
    options = {"trt_engine_cache_enable": 1, "trt_engine_cache_path": cache}
    running.PROVIDERS[:] = [(provider, options)]


def pytest_runtest_setup(item):
    if item.config.getoption("provider") is not None and item.originalname in CPU_ONLY:
        pytest.skip("for the CPU only")
