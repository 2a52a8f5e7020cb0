"""Sessions on a real GPU: device tensors, streams, errors and leaks. PyTorch plays the client."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu_cases import CUDA, EXACT, PRODUCTS, graph, ints, linear, node, normal

import sardonyx
from sardonyx import OrtValue, errors
from support import assert_close

pytestmark = pytest.mark.usefixtures("gpu")


def load(case, provider=CUDA, **options):
    return sardonyx.InferenceSession(
        case.model.SerializeToString(), providers=[(provider, options)]
    )


def doubling():
    return graph("y = Add(x, x)", {"x": normal(3, 8)})


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_dlpack_shares_memory_both_ways(torch):
    x = torch.randn(3, 8, device="cuda")
    value = OrtValue.from_dlpack(x)
    assert (value.device_name(), value.data_ptr()) == ("cuda", x.data_ptr())
    session = load(doubling())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("y", "cuda")
    kept = []
    for _ in range(5):
        x += 1
        session.run_with_iobinding(binding)
        (output,) = binding.get_outputs()
        kept.append((torch.from_dlpack(output), 2 * x))
        assert kept[-1][0].data_ptr() == output.data_ptr()
    del session, binding, output
    assert all(torch.equal(*pair) for pair in kept)


@pytest.mark.parametrize(("start", "target"), [(0, 24), (1, 27), (0, 0), (0, 4)])
def test_bound_pointers_may_be_misaligned_or_overlap(torch, start, target):
    memory = torch.randn(64, device="cuda")
    session = load(doubling())
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, [3, 8], memory[start:].data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, [3, 8], memory[target:].data_ptr())
    for _ in range(3):
        expected = memory.clone()
        expected[target : target + 24] = 2 * memory[start : start + 24]
        session.run_with_iobinding(binding)
        assert torch.equal(memory, expected)


@pytest.mark.parametrize("own_stream", [False, True])
def test_a_run_comes_after_the_work_on_its_stream(torch, own_stream):
    stream = torch.cuda.Stream() if own_stream else torch.cuda.default_stream()
    session = load(doubling(), user_compute_stream=stream.cuda_stream)
    with torch.cuda.stream(stream):
        x = torch.zeros(3, 8, device="cuda")
        binding = session.io_binding()
        binding.bind_input("x", "cuda", 0, np.float32, [3, 8], x.data_ptr())
        binding.bind_output("y")
        for step in range(1, 5):
            torch.cuda._sleep(20_000_000)
            x += 1
            session.run_with_iobinding(binding)
            assert (binding.copy_outputs_to_cpu()[0] == 2 * step).all()


def test_bad_data_names_its_node_and_leaves_the_session_usable():
    case = node("Gather", normal(4, 8), ints(1, 3))
    session = load(case)
    for _ in range(3):
        with pytest.raises(errors.InvalidArgument, match=r"'subject'.*index -5.*size 4"):
            session.run(None, case.feeds | {"x1": ints(1, -5)})
        assert_close(session.run(None, case.feeds), [case.feeds["x0"][[1, 3]]])
    case = node("Div", ints(1, 2), ints(1, 0))
    with pytest.raises(errors.InvalidArgument, match=r"'subject'.*division by zero"):
        load(case).run(None, case.feeds)


def test_running_out_of_memory_is_an_error_that_passes():
    case = node("Expand", np.ones(1, np.float32), ints(1, 1))
    session = load(case)
    with pytest.raises(errors.OutOfMemory, match="GPU 0"):
        session.run(None, case.feeds | {"x1": ints(2**20, 2**17)})
    assert session.run(None, case.feeds | {"x1": ints(2, 3)})[0].sum() == 6


def test_a_wrong_device_id_is_an_error():
    with pytest.raises(errors.InvalidArgument, match="device_id is 99"):
        load(doubling(), device_id=99)


def test_threads_share_a_session_at_changing_sizes():
    case = linear(300, 64, 64)
    session, (expected,) = load(case, precision="fast"), load(case).run(None, case.feeds)

    def work(seed):
        for rows in np.random.default_rng(seed).choice([1, 7, 64, 300], 40):
            (actual,) = session.run(
                None, {name: array[:rows] for name, array in case.feeds.items()}
            )
            assert_close(actual, expected[:rows], 0, 0.02)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_the_cache_gives_the_same_bits_again(tmp_path):
    case = PRODUCTS["conv"]()
    options = {
        "trt_fp16_enable": True,
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": tmp_path,
        "trt_max_workspace_size": 1,
    }
    first, second = (
        load(case, "TensorrtExecutionProvider", **options).run(None, case.feeds) for _ in "ab"
    )
    np.testing.assert_array_equal(first, second)


def test_tensors_past_32_bit_indices():
    body = "e = Expand(x, shape) s = Add(e, z) t = Transpose(s) y = ReduceMax(t, first)"
    feeds = {"x": np.arange(50_000).astype(np.uint8)[:, None] // 2, "z": np.ones(50_000, np.uint8)}
    case = graph(body, feeds, shape=ints(50_000, 50_000), first=ints(0))
    np.testing.assert_array_equal(load(case).run(None, feeds)[0][0], feeds["x"][:, 0] + 1)


def test_sessions_on_two_gpus_share_a_thread():
    case = EXACT["encoder_layer"]()
    try:
        sessions = [load(case, device_id=gpu) for gpu in (0, 1)]
    except errors.InvalidArgument:
        pytest.skip("needs two GPUs")
    for _ in range(3):
        assert_close(*(session.run(None, case.feeds) for session in sessions))
    with pytest.raises(errors.InvalidArgument, match="GPU 1"):
        sessions[0].run(
            None, case.feeds | {"x": OrtValue.ortvalue_from_numpy(case.feeds["x"], "cuda", 1)}
        )


@pytest.mark.alone
def test_a_thousand_sessions_leak_no_gpu_memory(tmp_path):
    cases = [
        (EXACT["conv"](), "exact"),
        (EXACT["encoder_layer"](), "exact"),
        (EXACT["encoder_layer"](), "fast"),
        (PRODUCTS["stem"](), "fast"),
    ]
    driver = ctypes.CDLL("libcuda.so.1")

    def free_after(cycles):
        for cycle in range(cycles):
            case, precision = cases[cycle % len(cases)]
            session = load(
                case, precision=precision, trt_engine_cache_enable=1, trt_engine_cache_path=tmp_path
            )
            for _ in range(3):
                session.run(None, case.feeds)
            del session
        context, free, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
        assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        assert driver.cuCtxPushCurrent_v2(context) == 0
        assert driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
        assert driver.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0
        return free.value

    assert free_after(20) <= free_after(1000)
