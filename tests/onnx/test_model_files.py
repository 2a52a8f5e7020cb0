"""Reading files: tensor encodings, external data, versions, and all that can be wrong with them."""

import contextlib
import os
import pickle

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import sardonyx
from sardonyx import errors
from support import assert_close, check, run, session, text_model

W = np.random.default_rng(0).random((40, 40), np.float32)
DTYPES = [name for name in TensorProto.DataType.keys() if name not in ("UNDEFINED", "STRING")]  # noqa: SIM118


def holding(tensor):
    model = text_model("g () => (w) {}")
    model.graph.initializer.append(tensor)
    return model


@pytest.mark.parametrize("name", DTYPES)
@pytest.mark.parametrize("count", [0, 7, 5001])
def test_every_dtype_raw_and_typed(name, count):
    number = TensorProto.DataType.Value(name)
    values = np.random.default_rng(count).integers(-2, 2, count)
    array = (2.0**values if name == "FLOAT8E8M0" else values).astype(
        helper.tensor_dtype_to_np_dtype(number)
    )
    for tensor in (
        numpy_helper.from_array(array, "w"),
        helper.make_tensor("w", number, [count], array),
    ):
        assert_close(run(holding(tensor), {}), [array], 0, 0)


def test_strings():
    words = np.array([["", "a\0b"], ["größe", "x" * 2000]], object)
    assert_close(run(holding(numpy_helper.from_array(words, "w")), {}), [words])


@pytest.mark.parametrize(
    "fields",
    [
        {"dims": [3], "raw_data": bytes(8)},
        {"dims": [3], "raw_data": bytes(4096)},
        {"dims": [3], "float_data": [1, 2]},
        {"dims": [3]},
        {"dims": [-1], "raw_data": bytes(4)},
        {"dims": [2**62, 4]},
        {"dims": [2**40], "float_data": [1]},
    ],
)
def test_data_must_fill_the_shape(fields):
    with pytest.raises(errors.InvalidGraph, match="tensor 'w'"):
        session(holding(TensorProto(name="w", data_type=TensorProto.FLOAT, **fields)))


def sparse(indices):
    model = text_model("g () => (w) {}")
    parts = (
        numpy_helper.from_array(np.array([5, 7], np.int16), "w"),
        numpy_helper.from_array(np.array(indices)),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    assert_close(run(sparse(indices), {}), [np.array([[0, 5, 0], [0, 0, 7]], np.int16)])


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 1], [0, 3]], [1]])
def test_sparse_indices_are_checked(indices):
    with pytest.raises(errors.InvalidGraph, match="tensor 'w'"):
        session(sparse(indices))


def external(location, **entries):
    tensor = TensorProto(
        name="w", data_type=TensorProto.FLOAT, dims=W.shape, data_location=TensorProto.EXTERNAL
    )
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return holding(tensor).SerializeToString()


def load(path, model):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model)
    return sardonyx.InferenceSession(path).run(None, {})


def test_external_data_at_an_odd_offset_in_a_subfolder(tmp_path):
    (tmp_path / "a..b").mkdir()
    (tmp_path / "a..b/w.bin").write_bytes(b"pad" + W.tobytes() + b"more")
    assert_close(load(tmp_path / "m.onnx", external("./a..b/w.bin", offset=3)), [W])


def test_external_data_in_many_files(tmp_path):
    weights = {f"w{i}": W + i for i in range(100)}
    model = text_model(f"g () => ({', '.join(weights)}) {{}}", **weights)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    open_before = len(os.listdir("/proc/self/fd"))
    loaded = sardonyx.InferenceSession(tmp_path / "m.onnx")
    assert len(os.listdir("/proc/self/fd")) <= open_before
    assert_close(loaded.run(None, {}), list(weights.values()))


def test_the_links_of_a_hugging_face_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    for name, blob, content in ("m.onnx", "1", external("w.bin")), ("w.bin", "2", W.tobytes()):
        (blobs / blob).write_bytes(content)
        (snapshot / name).symlink_to(f"../blobs/{blob}")
    assert_close(sardonyx.InferenceSession(snapshot / "m.onnx").run(None, {}), [W])


@pytest.mark.parametrize(
    "location", ["../model2/w.bin", "sub/../../model2/w.bin", "{}/model2/w.bin", "link", ""]
)
def test_external_data_must_stay_in_the_folder(tmp_path, location):
    (tmp_path / "model/sub").mkdir(parents=True)
    (tmp_path / "model2").mkdir()
    (tmp_path / "model2/w.bin").write_bytes(W.tobytes())
    (tmp_path / "model/link").symlink_to("../model2/w.bin")
    with pytest.raises(errors.InvalidGraph, match=r"relative path|outside the model's folder"):
        load(tmp_path / "model/m.onnx", external(location.format(tmp_path)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (external("gone.bin"), r"missing.*gone\.bin"),
        (external("w.bin", offset=4), r"w\.bin.*truncated"),
        (external("w.bin", offset=2**64 - 1), "truncated"),
        (external("w.bin", offset=-4), "offset"),
        (external("w.bin", length=8), "8 bytes"),
        (external("pipe"), "not a regular file"),
    ],
    ids=["missing", "short", "far", "negative", "length", "pipe"],
)
def test_bad_external_data(tmp_path, model, message):
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(errors.Fail, match=message):
        load(tmp_path / "m.onnx", model)


def test_bytes_need_their_folder_named(tmp_path, monkeypatch):
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    monkeypatch.chdir(tmp_path)
    with pytest.raises(errors.Fail, match="folder"):
        sardonyx.InferenceSession(external("w.bin"))
    options = sardonyx.SessionOptions()
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(tmp_path)
    )
    assert_close(sardonyx.InferenceSession(external("w.bin"), options).run(None, {}), [W])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
        (b"PK\3\4" + bytes(40), "PyTorch"),
        (pickle.dumps({"weight": 1}, 2), "PyTorch"),
        (b"\x14\0\0\0ORTM" + bytes(40), r"\.ort"),
        (b"<!DOCTYPE html>", "web page"),
        (b"just some words", "not a valid ONNX model"),
        (numpy_helper.from_array(W).SerializeToString(), "no graph"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_named(tmp_path, content, message):
    with pytest.raises(errors.InvalidProtobuf, match=message) as caught:
        load(tmp_path / "m.onnx", content)
    assert "m.onnx" in str(caught.value)


def test_paths_that_are_no_file(tmp_path):
    with pytest.raises(errors.NoSuchFile, match=r"gone\.onnx"):
        sardonyx.InferenceSession(tmp_path / "gone.onnx")
    with pytest.raises(errors.NoSuchFile, match="directory"):
        sardonyx.InferenceSession(tmp_path)


SMALL = """<ir_version: 10, opset_import: ["": 18]>
g (float[2,2] x, bool c) => (y) <float[2,2] w = {1, 2, 3, 4}, int64[1] shape = {4}> {
    m = Gemm<alpha=2.0>(x, w)
    y = If(c) <then_branch = a () => (p) { p = Reshape(m, shape) },
               else_branch = b () => (q) { q = Transpose<perm=[1, 0]>(m) }>
}"""


def test_every_truncation_is_refused():
    whole = text_model(SMALL).SerializeToString()
    for length in range(3, len(whole)):
        with pytest.raises(errors.InvalidProtobuf, match="truncated"):
            sardonyx.InferenceSession(whole[:length])


def test_damaged_bytes_give_errors_and_nothing_worse():
    whole = text_model(SMALL).SerializeToString()
    rng = np.random.default_rng(0)
    survivors = 0
    for _ in range(2000):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.choice([0, 1, 2, 127, 255, rng.integers(256)])
        with contextlib.suppress(errors.Fail):
            sardonyx.InferenceSession(bytes(damaged)).run(
                None, {"x": W[:2, :2], "c": np.array(True)}
            )
            survivors += 1
    assert 0 < survivors < 1000


def test_unsupported_operators_are_all_named():
    model = text_model(
        """g (bool c) => (y) {
            a = Unheard(c)
            b = com.microsoft.Unseen(a)
            y = If(c) <then_branch = t () => (p) { p = my.Own(b) },
                       else_branch = e () => (q) { q = Unheard(b) }>
        }"""
    )
    with pytest.raises(
        errors.NotImplemented, match=r"Unheard.*2 nodes.*Unseen.*microsoft.*Own.*my"
    ):
        session(model)


NEGATE = "g (float[40,40] x) => (y) { y = Neg(x) }"


def test_any_ir_version_loads():
    model = text_model(NEGATE)
    model.ir_version = 999
    check(model, {"x": W}, expected=[-W])


def test_a_newer_opset_is_refused_unless_allowed(monkeypatch, capfd):
    newest = onnx.defs.onnx_opset_version()
    check(text_model(NEGATE, opset=newest), {"x": W}, expected=[-W])
    with pytest.raises(errors.NotImplemented, match=f"opset {newest + 1}.*{newest}"):
        session(text_model(NEGATE, opset=newest + 1))
    monkeypatch.setenv("ALLOW_RELEASED_ONNX_OPSET_ONLY", "0")
    assert_close(run(text_model(NEGATE, opset=newest + 1), {"x": W}), [-W])
    assert f"opset {newest + 1}" in capfd.readouterr().err


def test_nodes_may_come_in_any_order():
    check(
        text_model("g (float[40,40] x) => (y) { y = Add(t, t) t = Neg(x) }"),
        {"x": W},
        expected=[-2 * W],
    )


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, t) t = Neg(y)", "cycle"),
        ("y = Neg(x) y = Abs(x)", "'y' is already defined"),
        ("[subject] y = Add(x, ghost)", "subject.*'ghost'"),
        ("t = Neg(x)", "'y'"),
        ("[subject] y = Add(x)", "subject.*input 1"),
        ("[subject] y = Concat(x)", "subject.*'axis' is missing"),
        ("[subject] y = Concat<axis=0.5>(x)", "subject.*'axis' must be an integer"),
        ("[subject] t, y = Neg(x)", "subject.*output 1"),
    ],
)
def test_broken_graphs(nodes, message):
    with pytest.raises(errors.InvalidGraph, match=message):
        session(text_model(f"g (float[2] x) => (y) {{ {nodes} }}"))
