"""`InferenceSession` and its options."""

import copy
import json
import pickle
import queue
import shutil
import threading

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import sardonyx
from sardonyx import InferenceSession, OrtValue, RunOptions, SessionOptions, errors
from support import samples

CPU = "CPUExecutionProvider"
FEED = {"a": [[1, 2]], "b": [[3, 4]]}
SUM, PRODUCT = [[4, 6]], [[3, 8]]


def lists(arrays):
    return [array.tolist() for array in arrays]


@pytest.fixture
def path(tmp_path):
    return samples.save(samples.ARITHMETIC, tmp_path / "modèle.onnx")


@pytest.fixture
def session(path):
    return InferenceSession(path)


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
def test_a_model_is_a_str_a_path_or_bytes(path, form):
    assert lists(InferenceSession(form(path)).run(None, FEED)) == [SUM, PRODUCT]


def test_outputs_come_in_the_order_asked(session):
    assert lists(session.run([], FEED)) == [SUM, PRODUCT]
    assert lists(session.run(("product", "sum"), FEED)) == [PRODUCT, SUM]
    assert lists(session.run(output_names=["product"], input_feed=FEED)) == [PRODUCT]


@pytest.mark.parametrize(
    ("names", "feed", "error", "cause"),
    [
        (["total"], FEED, errors.InvalidArgument, "total"),
        (None, FEED | {"c": [1]}, errors.InvalidArgument, "'c'"),
        (None, {"a": [[1, 2]]}, ValueError, "'b'"),
        ("sum", FEED, TypeError, "list of names"),
        ([0], FEED, TypeError, "must be a str"),
        (None, [1, 2], TypeError, "input_feed"),
    ],
)
def test_bad_names(session, names, feed, error, cause):
    with pytest.raises(error, match=cause):
        session.run(names, feed)


def test_load_errors_have_onnxruntimes_types(tmp_path):
    with pytest.raises(errors.NoSuchFile, match="absent"):
        InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors.InvalidProtobuf):
        InferenceSession(b"\xff not a model")
    with pytest.raises(errors.NotImplemented, match="Mystery"):
        InferenceSession(samples.serialize("g (float x) => (float y) { y = other.Mystery(x) }"))
    with pytest.raises(TypeError, match="path or bytes"):
        InferenceSession(7)


def test_the_model_describes_itself_as_it_does_to_onnxruntime():
    model = samples.parse(
        """g (float16["past + 1", ?, 3] x, float[2] bias, seq(int64[n]) items)
            => (float16["past + 1", ?, 3] y, float[2] z, int64 count) <float[2] bias = {1, 2}> {
            y = Identity(x)
            z = Neg(bias)
            count = SequenceLength(items)
        }"""
    )
    model.producer_name, model.doc_string, model.model_version = "maker", "about", 7
    onnx.helper.set_model_props(model, {"alphabet": "αβ\nγ"})  # noqa: RUF001

    def description(module):
        session = module.InferenceSession(model.SerializeToString())
        groups = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        meta = session.get_modelmeta()
        return (
            [[(arg.name, arg.type, arg.shape) for arg in group] for group in groups],
            [getattr(meta, field) for field in sardonyx.ModelMetadata.__annotations__],
        )

    assert description(sardonyx) == description(onnxruntime)


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_onnxruntimes_attributes_and_defaults(name):
    ours, theirs = getattr(sardonyx, name)(), getattr(onnxruntime, name)()
    for attribute in dir(theirs):
        if not attribute.startswith("_") and not callable(default := getattr(theirs, attribute)):
            assert getattr(ours, attribute) == getattr(default, "value", default)
    with pytest.raises(AttributeError):
        ours.misspelt_option = 1


def test_dimension_override(path):
    options = SessionOptions()
    options.add_free_dimension_override_by_name("batch", 5)
    assert InferenceSession(path, options).get_inputs()[0].shape == [5, 2]


def test_hints_are_accepted_and_what_is_lacking_is_refused():
    options = SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    with pytest.raises(errors.NotImplemented, match=r"\.ort format"):
        options.add_session_config_entry("session.load_model_format", "ORT")
    with pytest.raises(errors.NotImplemented, match=r"ops\.so.*custom-operator"):
        options.register_custom_ops_library("ops.so")


def test_provider_options_in_both_forms(path):
    expected = {CPU: {"arena_extend_strategy": "1"}}
    options = {"arena_extend_strategy": 1}
    session = InferenceSession(path, providers=[(CPU, options)])
    assert session.get_provider_options() == expected
    session.set_providers([CPU], [options])
    assert (session.get_providers(), session.get_provider_options()) == ([CPU], expected)


@pytest.mark.parametrize("arguments", [(CPU,), ([7],), ([CPU], [{}, {}]), ([(CPU, 7)],)])
def test_malformed_providers(path, arguments):
    with pytest.raises(ValueError, match="provider"):
        InferenceSession(path, None, *arguments)


def test_an_unavailable_provider_warns_once_if_a_usable_one_follows(path, capfd):
    session = InferenceSession(path, providers=["CoreMLExecutionProvider", CPU])
    assert session.get_providers() == [CPU]
    assert capfd.readouterr().err.count("CoreMLExecutionProvider") == 1


def test_no_usable_provider_is_an_error_that_leaves_the_session_whole(session):
    with pytest.raises(errors.Fail, match="CoreMLExecutionProvider"):
        session.set_providers(["CoreMLExecutionProvider"])
    assert lists(session.run(["sum"], FEED)) == [SUM]


class Labelled(InferenceSession):
    def __init__(self, path, label):
        super().__init__(path, providers=[CPU])
        self.label = label


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
@pytest.mark.parametrize("form", [str, lambda path: path.read_bytes()])
def test_a_subclass_is_pickled_with_its_attributes(path, clone, form):
    session = clone(Labelled(form(path), "mine"))
    assert (type(session), session.label) == (Labelled, "mine")
    assert lists(session.run(["sum"], FEED)) == [SUM]


def test_a_pickle_needs_none_of_the_models_files(tmp_path):
    path = save_with_external_data(tmp_path)
    pickled = pickle.dumps(InferenceSession(path))
    shutil.rmtree(path.parent)
    assert lists(pickle.loads(pickled).run(None, {"x": [1]})) == [[2], [-3, 1, 7]]


def test_a_session_whose_file_was_overwritten_is_not_pickled_as_another_model(path, session):
    samples.save(samples.SCALED, path)
    assert lists(session.run(["sum"], FEED)) == [SUM]
    with pytest.raises(errors.NoSuchFile, match="has changed"):
        pickle.dumps(session)


def save_with_external_data(tmp_path):
    model = samples.parse(
        """g (float[n] x) => (float[n] y, float[3] z) {
            y = Mul(x, scale)
            z = DequantizeLinear(nibbles, one)
        }"""
    )
    arrays = {
        "scale": np.float32([2]),
        "nibbles": np.array([-3, 1, 7], ml_dtypes.int4),
        "one": np.array(1, np.float32),
    }
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, arrays.values(), arrays))
    (folder := tmp_path / "source").mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, size_threshold=0)
    return folder / "m.onnx"


def test_a_replaced_initializer_is_used_and_saved_in_a_valid_self_contained_model(tmp_path):
    options = SessionOptions()
    options.add_initializer("scale", OrtValue.ortvalue_from_numpy(np.float32([5])))
    options.optimized_model_filepath = saved = str(tmp_path / "saved.onnx")
    feed, expected = {"x": np.float32([1])}, [[5], [-3, 1, 7]]
    assert (
        lists(InferenceSession(save_with_external_data(tmp_path), options).run(None, feed))
        == expected
    )
    onnx.checker.check_model(saved, full_check=True)
    assert lists(onnxruntime.InferenceSession(saved).run(None, feed)) == expected


def test_a_replacement_must_fit_its_initializer():
    options = SessionOptions()
    options.add_initializer("scale", OrtValue.ortvalue_from_numpy(np.float32([5, 6])))
    with pytest.raises(errors.InvalidArgument, match=r"'scale' is float\[1\]"):
        InferenceSession(samples.serialize(samples.SCALED), options)


def test_a_model_given_as_bytes_is_told_where_its_external_data_lies(tmp_path):
    path = save_with_external_data(tmp_path)
    options = SessionOptions()
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, str(path.parent))
    assert lists(InferenceSession(path.read_bytes(), options).run(["y"], {"x": [1]})) == [[2]]


def test_run_async(session):
    calls = queue.Queue()
    session.run_async(["sum"], FEED, lambda *arguments: calls.put(arguments), "tag")
    outputs, tag, error = calls.get(timeout=60)
    assert (lists(outputs), tag, error) == ([SUM], "tag", "")
    session.run_async(None, {}, lambda *arguments: calls.put(arguments), None)
    outputs, _, error = calls.get(timeout=60)
    assert outputs == []
    assert "missing" in error


def test_terminate_ends_a_run_from_another_thread():
    session = InferenceSession(samples.serialize(samples.COUNTER))
    options = RunOptions()
    # The timer can only fire if the run has released the GIL.
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(errors.Cancelled):
        session.run(None, {"trips": 2**62}, options)
    options.terminate = False
    assert session.run(None, {"trips": 3}, options) == [3]


def test_ctrl_c_ends_a_run(tmp_path, run_script):
    script = """
        import os, signal, sys, threading, time, sardonyx
        session = sardonyx.InferenceSession(sys.argv[1])
        for options in None, sardonyx.RunOptions():
            signal.signal(signal.SIGINT, signal.default_int_handler)  # as Jupyter does
            time.sleep(0.01)
            try:
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                session.run(None, {"trips": 2**62}, options)
            except KeyboardInterrupt:
                print("interrupted, then", session.run(None, {"trips": 3}, options)[0])
    """
    model = samples.save(samples.COUNTER, tmp_path / "counter.onnx")
    assert run_script(script, model) == "interrupted, then 3.0\n" * 2


def test_a_session_works_in_the_child_of_a_fork(tmp_path, run_script):
    script = """
        import os, queue, sys, numpy, sardonyx
        session = sardonyx.InferenceSession(sys.argv[1])
        def show():
            results = queue.Queue()
            feed = {"x": numpy.ones(1 << 20, "float32")}
            session.run_async(None, feed, lambda outputs, *_: results.put(outputs[0]), None)
            print(int(results.get(timeout=60).sum()), flush=True)
        show()
        if os.fork() == 0:
            show()
            os._exit(0)
        os.wait()
    """
    assert run_script(script, samples.save(samples.SCALED, tmp_path / "m.onnx")) == "2097152\n" * 2


def test_profiling(path, tmp_path):
    options = SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = InferenceSession(path, options)
    for _ in range(3):
        session.run(None, FEED)
    with open(session.end_profiling()) as file:
        events = json.load(file)
    assert sum(event["name"] == "model_run" for event in events) == 3
    assert {event["args"]["provider"] for event in events if event["cat"] == "Node"} == {CPU}
    assert all(event["ts"] >= 0 for event in events)
    assert session.end_profiling() == ""
