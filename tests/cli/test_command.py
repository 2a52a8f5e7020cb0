"""The `sardonyx` command, run as a user runs it."""

import io
import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

from support import samples
from support.build import BUILD, call


def sardonyx(*arguments, status=0):
    return call(BUILD / "sardonyx", *arguments, status=status)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples.save(samples.ARITHMETIC, tmp_path / "arithmetic.onnx")
    samples.save(samples.SCALED, tmp_path / "scaled.onnx")


def save_model(graph, path="model.onnx"):
    onnx.save(samples.parse(graph), path)
    return path


def save_tensor(array, path, name=""):
    onnx.save_tensor(onnx.numpy_helper.from_array(np.asarray(array, np.float32), name), path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_run_reads_and_writes_npz(save):
    save("in.npz", a=np.float32([[1, 2]]), b=np.float32([[3, 4]]))
    printed = sardonyx("run", "arithmetic.onnx", "--input", "in.npz", "--output", "out.npz")
    assert "sum: float[1,2] {4, 6}" in printed
    saved = {name: array.tolist() for name, array in np.load("out.npz").items()}
    assert saved == {"sum": [[4, 6]], "product": [[3, 8]]}


def test_run_takes_npy_and_pb_files_by_name():
    np.save("a.npy", np.float32([[1, 2]]))
    save_tensor([[3, 4]], "b.pb")
    assert "{3, 8}" in sardonyx("run", "-i", "a=a.npy", "-i", "b=b.pb", "arithmetic.onnx")


BLOCK = np.arange(24).reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("type_text", "array"),
    [
        ("float[a, b, c]", np.asfortranarray(BLOCK, np.float32)),
        ("int64[a, b, c]", BLOCK.astype(">i8")),
        ("complex64[a, b, c]", (BLOCK + 1j).astype(">c8")),
        ("float16[a, b]", np.ones((0, 3), np.float16)),
        ("bool", np.array(True)),
        ("uint64[n]", np.array([2**64 - 1], np.uint64)),
        ("string[n]", np.array(["", "naïve", "日本語 🙂"])),
        ("string[n]", np.array(["swapped"], ">U7")),
    ],
)
def test_run_keeps_what_numpy_saves(type_text, array):
    np.save("x.npy", array)
    sardonyx("run", save_model(samples.identity(type_text)), "-i", "x.npy", "-o", "out.npz")
    assert_array_equal(
        np.load("out.npz")["y"], array.astype(array.dtype.newbyteorder("=")), strict=True
    )


def test_bytes_that_are_not_utf8_are_not_saved_as_text():
    np.save("x.npy", np.array([b"\xff"]))
    model = save_model(samples.identity("string[n]"))
    assert "not valid UTF-8" in sardonyx("run", model, "-i", "x.npy", "-o", "out.npz", status=1)


def test_raw_elements_take_the_declared_type():
    np.save("x.npy", np.array([1.5, -2], ml_dtypes.bfloat16))
    printed = sardonyx("run", save_model(samples.identity("bfloat16[n]")), "-i", "x.npy")
    assert "bfloat16[2] {1.5, -2}" in printed


def test_sequences_and_maps_are_saved_as_several_arrays():
    np.save("x.npy", np.float32([[1, 2]]))
    printed = sardonyx("run", save_model(samples.CLASSIFIER), "-i", "x.npy", "-o", "out.npz")
    assert "[{'cat': 1, 'dog': 2}]" in printed
    assert np.load("out.npz")["chances/0/keys"].tolist() == ["cat", "dog"]


def test_run_says_when_it_generates_inputs():
    printed = sardonyx("run", "arithmetic.onnx", "--dim", "batch=3")
    assert "generated input a: float[3,2]" in printed


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


GOOD = npy(np.ones(3, np.float32))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a .npy file"),
        (GOOD[:40], "cut short"),
        (GOOD[:-1], "needs 12 bytes"),
        (GOOD.replace(b"(3,)", b"(-3)"), "no valid shape"),
        (
            GOOD.replace(b"(3,), }" + b" " * 30, b"(99999999999999,9999999999999999), } "),
            "overflow",
        ),
        (npy(np.array([{}])), "Python objects"),
        (npy(np.zeros(1, [("field", "f4")])), "not plain numbers"),
        (npy(np.ones(3)), "double"),
    ],
)
def test_a_bad_input_file_is_explained(tmp_path, content, cause):
    (tmp_path / "x.npy").write_bytes(content)
    assert cause in sardonyx("run", "scaled.onnx", "-i", "x.npy", status=1)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("run absent.onnx", 1, "absent.onnx"),
        ("run scaled.onnx -i absent.npz", 1, "absent.npz"),
        ("run scaled.onnx -i z=x.npy", 1, "'z'"),
        ("run scaled.onnx -i x.npy -i x=x.npy", 1, "given twice"),
        ("run scaled.onnx -o absent/out.npz", 1, "absent/out.npz"),
        ("run arithmetic.onnx -i x.npy", 1, "NAME=x.npy"),
        ("bench scaled.onnx --dim batch=2", 1, "the names are: 'n'"),
        ("bench scaled.onnx --dim n=two", 1, "NAME=SIZE"),
        ("bench scaled.onnx --threads 0", 2, "--threads"),
        ("test absent", 1, "not a folder"),
        ("test .", 1, "test_data_set_N"),
        ("", 2, "subcommand"),
    ],
)
def test_bad_arguments(tmp_path, arguments, status, cause):
    (tmp_path / "x.npy").write_bytes(GOOD)
    assert cause in sardonyx(*arguments.split(), status=status)


def test_inspect():
    printed = sardonyx("inspect", "arithmetic.onnx", "--graph")
    assert "product  tensor(float) [batch, 2]" in printed
    assert "1 Mul (ai.onnx 21)" in printed
    assert printed.partition("optimized graph\n")[2]


def test_inspect_lists_every_unsupported_operator():
    graph = "g (float x) => (float y) { t = other.First(x) u = Neg(t) y = other.Second(u) }"
    unsupported = sardonyx("inspect", save_model(graph), status=1).partition("unsupported")[2]
    assert [name in unsupported for name in ("First", "Second", "Neg")] == [True, True, False]


def test_bench_as_json_with_a_profile_and_a_trace(tmp_path):
    options = "--dim batch=8 --runs 20 --threads 1 --json --profile --trace trace.json"
    result = json.loads(sardonyx("bench", samples.DIGITS / "digits.onnx", *options.split()))
    assert (result["runs"], result["threads"], result["inputs"]) == (
        20,
        1,
        {"pixels": "float[8,8,8]"},
    )
    assert 0 < result["p50_ms"] <= result["p90_ms"] <= result["p99_ms"]
    assert result["peak_memory_mb"] > 0
    assert any(step["gflops"] > 0 for step in result["steps"])
    *events, whole = json.loads((tmp_path / "trace.json").read_text())
    assert [event["args"]["op_name"] for event in events] == [s["op"] for s in result["steps"]]
    assert whole["dur"] == pytest.approx(sum(step["time_us"] for step in result["steps"]))


def test_bench_sizes_generated_inputs_to_match_given_ones():
    np.save("a.npy", np.ones((5, 2), np.float32))
    assert "b: float[5,2]" in sardonyx("bench", "arithmetic.onnx", "-i", "a=a.npy", "-s", "0")


def write_case(folder, total):
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    save_model(samples.ARITHMETIC.replace("Add", "Sub"), folder / "model.onnx")
    # Names go before positions.
    save_tensor([[1, 1]], data / "input_0.pb", "b")
    save_tensor([[5, np.nan]], data / "input_1.pb", "a")
    save_tensor([[total, np.nan]], data / "output_0.pb")


def test_test_reports_each_failure_and_goes_on(tmp_path):
    write_case(tmp_path / "cases/close", 4.1)
    write_case(tmp_path / "cases/damaged", 4)
    write_case(tmp_path / "cases/deeper/right", 4)
    (tmp_path / "cases/damaged/model.onnx").write_bytes(b"\xff")
    printed = sardonyx("test", "cases", "--repeat", "3", "--concurrent", "4", status=1)
    assert "output 'sum': 1 of 2 elements differ; at 0, expected 4.1, got 4" in printed
    assert "FAILED  cases/damaged" in printed
    assert "1 passed, 2 failed" in printed
    assert "1 passed, 0 failed" in sardonyx("test", "cases/close", "--atol", "0.2", "-e", "cpu")
