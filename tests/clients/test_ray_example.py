"""The Ray Data example, on a cluster that stays on this machine's loopback address."""

import sys

from support import languages, samples
from support.build import call


def test_ray_example(tmp_path):
    # Without this file, Ray queries the cloud's metadata service, even with statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    local = languages.environment(
        HOME=tmp_path,
        RAY_ADDRESS="local",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0,
        RAY_USAGE_STATS_ENABLED=0,
    )
    example = samples.ROOT / "examples/ray/batch_inference.py"
    printed = call(sys.executable, example, cwd=tmp_path, env=local)
    assert "images of each digit:" + " 1000" * 10 in printed
