"""The back end's host side. test_without_gpu.py runs these with fake_driver.cc as the driver."""

import ctypes
import gc
import re

import numpy as np
import pytest
from gpu_cases import CUDA, EXACT, FAST, PRODUCTS, graph, node, normal

import sardonyx
from sardonyx import OrtValue, errors
from support.samples import ROOT

driver = ctypes.CDLL("libcuda.so.1")
DOUBLING = graph("y = Add(x, x)", {"x": normal(3, 8)})
RESHAPING = graph("y = Flatten<axis = 0>(x)", {"x": normal(3, 8)})


def load(case, provider=CUDA, **options):
    return sardonyx.InferenceSession(
        case.model.SerializeToString(), providers=[(provider, options)]
    )


def cached_in(folder):
    return {"trt_engine_cache_enable": True, "trt_engine_cache_path": folder}


def steps(case, **options):
    return re.findall(r" = (\w+).*# CUDA", load(case, **options).describe())


@pytest.mark.parametrize("capability", [80, 90])
def test_every_kernel_compiles(capability, monkeypatch, tmp_path):
    monkeypatch.setenv("FAKE_CAPABILITY", str(capability))
    exact = """chain integer_chain range pad_reflect concat gather scatter_nd arg_max cumulative_sum
        resize mean_in_parts softmax_streamed conv_depthwise max_pool transpose_tiles"""
    for case in (EXACT[name]() for name in exact.split()):
        load(case, **cached_in(tmp_path)).run(None, case.feeds)
    for case in (
        FAST["encoder_layer"](),
        FAST["batched_product"](),
        FAST["conv_3d"](),
        PRODUCTS["stem"](),
    ):
        load(case, precision="fast", tuning_candidate=0, **cached_in(tmp_path)).run(
            None, case.feeds
        )

    sources = b"".join(file.read_bytes() for file in tmp_path.iterdir()).decode("latin-1")
    files = (ROOT / "src/cuda/kernels").iterdir()
    kernels = {file.name for file in files if f" {file.stem}(ARGS)" in file.read_text()}
    missing = kernels - set(re.findall(r'#include "(\w+\.cuh)"', sources))
    assert missing == ({"tile_product.cuh"} if capability < 90 else set())


def test_no_text_of_the_model_reaches_a_kernel(tmp_path):
    case = node("Gather", normal(4, 8), np.array([1]))
    case.model.graph.node[0].name = "MARKER"
    load(case, **cached_in(tmp_path)).run(None, case.feeds)
    assert [b"MARKER" in file.read_bytes() for file in tmp_path.iterdir()] == [False]


def test_attention_reads_one_joint_projection_in_place():
    found = steps(FAST["encoder_layer"](), precision="fast")
    assert found[1:3] == ["MatMul", "FusedAttention"]
    assert found.count("MatMul") == 1


def test_a_projection_goes_ahead_of_a_transpose_that_only_reorders_its_rows():
    assert "Transpose" not in steps(FAST["length_first"]())
    assert steps(FAST["length_first_near_miss"]()).count("Transpose") >= 1


def test_work_that_a_shape_follows_from_stays_on_the_gpu():
    body = """c = Conv(x, w) s = ReduceSum<keepdims = 0>(c) n = Cast<to = 7>(s) m = Add(n, one)
        y = Expand(s, m)"""
    case = graph(body, {"x": normal(1, 8, 9, 9)}, w=normal(8, 8, 3, 3), one=np.array([1]))
    assert "PackedConv" in steps(case)


def test_operators_without_a_gpu_form_run_on_the_cpu():
    case = graph("a = Add(x, x) b = Cast<to = 8>(a) y = StringConcat(b, b)", {"x": normal(3)})
    places = re.findall(r"# (\w+)ExecutionProvider", load(case).describe())
    assert places == ["CUDA", "CPU", "CPU"]


@pytest.mark.parametrize(("replay", "expected"), [(True, (2, 9)), (False, (10, 0))])
def test_a_plan_is_launched_then_captured_then_replayed(replay, expected):
    session = load(DOUBLING, enable_cuda_graph=replay)
    launches, replays = driver.fake_launches(), driver.fake_replays()
    for _ in range(10):
        session.run(None, DOUBLING.feeds)
    assert (driver.fake_launches() - launches, driver.fake_replays() - replays) == expected


def test_a_plan_is_not_replayed_once_its_scratch_has_moved():
    case = node("ScatterND", normal(4), np.array([[1]]), normal(1))
    case.model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    session = load(case)
    for feeds in (case.feeds, case.feeds, case.feeds | {"x0": normal(5_000_000)}):
        session.run(None, feeds)
    replays = driver.fake_replays()
    session.run(None, case.feeds)
    assert driver.fake_replays() == replays


def test_a_new_size_compiles_and_tunes_nothing(tmp_path):
    case = PRODUCTS["linear_thin"]()
    session = load(case, precision="fast", **cached_in(tmp_path))
    session.run(None, case.feeds)
    files = set(tmp_path.iterdir())
    session.run(None, {name: array[:777] for name, array in case.feeds.items()})
    assert set(tmp_path.iterdir()) == files


def test_a_session_leaves_nothing_behind(monkeypatch):
    monkeypatch.setenv("FAKE_GPUS", "2")
    gc.collect()
    before = driver.fake_live_objects()
    sessions = [load(DOUBLING, device_id=gpu) for gpu in (0, 1)]
    for session in sessions * 3:
        session.run(None, DOUBLING.feeds)
    assert driver.fake_live_objects() > before
    del sessions, session
    assert (driver.fake_live_objects(), driver.fake_current_contexts()) == (before, 0)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"\xa5"]
)
def test_a_damaged_cache_is_rebuilt(tmp_path, damage):
    def run():
        load(DOUBLING, "TensorrtExecutionProvider", **cached_in(tmp_path)).run(None, DOUBLING.feeds)

    run()
    (file,) = tmp_path.iterdir()
    whole, identity = file.read_bytes(), file.stat().st_ino
    run()
    assert file.stat().st_ino == identity
    file.write_bytes(damage(whole))
    run()
    assert file.read_bytes() == whole


def test_another_gpu_does_not_use_the_cache(tmp_path, monkeypatch):
    for capability in ("80", "90"):
        monkeypatch.setenv("FAKE_CAPABILITY", capability)
        load(DOUBLING, **cached_in(tmp_path)).run(None, DOUBLING.feeds)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("machine", "options", "error", "message"),
    [
        ({"FAKE_GPUS": "0"}, {}, errors.EPFail, "no CUDA-capable device"),
        ({"FAKE_CAPABILITY": "75"}, {}, errors.EPFail, "compute capability 7.5"),
        ({"FAKE_CUDNN_CUDA": "12080"}, {}, errors.EPFail, "libcudnn.so.9 was built for CUDA 12"),
        ({"FAKE_MEMORY": "1000"}, {}, errors.OutOfMemory, "out of memory on GPU 0"),
        ({}, {"gpu_mem_limit": 1000}, errors.OutOfMemory, "gpu_mem_limit is 1000"),
        ({}, {"device_id": 1}, errors.InvalidArgument, "device_id is 1.* visible GPUs is 1"),
        ({}, {"device_id": "first"}, errors.InvalidArgument, "device_id must be a whole number"),
        ({}, {"precision": "low"}, errors.InvalidArgument, "'exact' or 'fast'"),
        ({}, {"use_tf23": 1}, errors.InvalidArgument, "no option 'use_tf23'"),
        ({}, {"trt_int8_enable": True}, errors.NotImplemented, "trt_int8_enable"),
        ({}, cached_in("/dev/null/cache"), errors.NoSuchFile, "cache folder"),
    ],
)
def test_errors_name_their_cause(monkeypatch, machine, options, error, message):
    for name, value in machine.items():
        monkeypatch.setenv(name, value)
    case = EXACT["conv"]()
    with pytest.raises(error, match=message):
        load(case, **options).run(None, case.feeds)


def test_values_move_to_the_device_and_back():
    x = RESHAPING.feeds["x"]
    value = OrtValue.ortvalue_from_numpy(x, "cuda")
    assert (value.device_name(), value.shape(), value.data_type()) == (
        "cuda",
        [3, 8],
        "tensor(float)",
    )
    shared = OrtValue.from_dlpack(value)
    assert (shared.data_ptr(), shared.__dlpack_device__()) == (value.data_ptr(), (2, 0))
    value.update_inplace(x + 1)
    np.testing.assert_array_equal(shared.numpy(), x + 1)
    with pytest.raises(errors.InvalidArgument, match="cannot copy"):
        value.update_inplace(x.T)


def test_an_output_on_the_device_shares_no_memory_with_its_input():
    session = load(RESHAPING)
    value = OrtValue.ortvalue_from_numpy(RESHAPING.feeds["x"], "cuda")
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    for bound in (None, OrtValue.ortvalue_from_shape_and_type([1, 24], np.float32, "cuda")):
        if bound is None:
            binding.bind_output("y", "cuda")
        else:
            binding.bind_ortvalue_output("y", bound)
        session.run_with_iobinding(binding)
        (output,) = binding.get_outputs()
        assert output.device_name() == "cuda"
        assert output.data_ptr() != value.data_ptr()
        np.testing.assert_array_equal(
            binding.copy_outputs_to_cpu()[0], value.numpy().reshape(1, 24)
        )
    binding.bind_ortvalue_output("y", value)
    with pytest.raises(errors.InvalidArgument, match="memory bound"):
        session.run_with_iobinding(binding)


def test_a_cpu_session_refuses_a_device_tensor():
    value = OrtValue.ortvalue_from_numpy(DOUBLING.feeds["x"], "cuda")
    with pytest.raises(errors.InvalidArgument, match="GPU 0"):
        load(DOUBLING, "CPUExecutionProvider").run(None, {"x": value})
