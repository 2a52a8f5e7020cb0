"""Whole models against the CPU back end. The first use of each exports or downloads it."""

import numpy as np
import pytest
from gpu_cases import CUDA

import sardonyx
from bench.catalog import WORKLOADS

pytestmark = pytest.mark.usefixtures("gpu")

FLOAT = """resnet18 resnet18_dynamo mobilenet_v3 efficientnet_b0 vit_b_32 vit_b_32_dynamo minilm_16
    minilm_classifier minilm_classifier_dynamo lstm mlp magika silero_vad
    rapidocr_cls rapidocr_det"""
QUANTIZED = "minilm_int8 resnet50_qdq"


@pytest.mark.parametrize("name", FLOAT.split() + QUANTIZED.split())
def test_model(name):
    workload = WORKLOADS[name]
    feeds = workload.feeds()[:3]
    reference = sardonyx.InferenceSession(workload.model.path)
    expected = [reference.run(None, feed) for feed in feeds]
    precisions = {"exact": workload.tolerance} | ({"fast": 3e-2} if name in FLOAT.split() else {})
    for precision, tolerance in precisions.items():
        providers = [(CUDA, {"precision": precision})]
        session = sardonyx.InferenceSession(workload.model.path, providers=providers)
        for feed, wanted in 2 * list(zip(feeds, expected, strict=True)):
            for actual, output in zip(session.run(None, feed), wanted, strict=True):
                assert (actual.dtype, actual.shape) == (output.dtype, output.shape)
                assert np.linalg.norm(actual - output) <= tolerance * np.linalg.norm(output)
