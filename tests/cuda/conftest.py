import pytest
from gpu_cases import CUDA

import sardonyx


@pytest.fixture(scope="session")
def gpu(request):
    """Skips the test where there is no GPU, unless the suite was told to run on one."""
    if request.config.getoption("provider") is None:
        pytest.skip("needs a GPU: make test-gpu")
    assert CUDA in sardonyx.get_available_providers()
