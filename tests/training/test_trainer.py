import json
import resource
import signal
import struct
import subprocess

import numpy as np
import onnx
import pytest

import sardonyx
from sardonyx import errors
from sardonyx.training import Trainer
from support import run, run_onnxruntime, text_model
from support.build import BUILD

RANDOM = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return (RANDOM.standard_normal(shape) * scale).astype(np.float32)


X, CLASSES = normal(12, 5), RANDOM.integers(0, 3, 12)
W, BIAS = normal(5, 3), normal(3)
IMAGES = normal(12, 1, 8, 8)


def linear(ending="Identity"):
    graph = f"g (float[n,5] x) => (y) {{ p = MatMul(x, w) s = Add(p, b) y = {ending}(s) }}"
    return text_model(graph, w=W, b=BIAS).SerializeToString()


def cnn(classes=3, width=8):
    """With all that has a mode, and with equal parameters stored once, as PyTorch exports them."""
    random = np.random.default_rng(1)
    return text_model(
        f"""g (float[n,1,8,8] x) => (float[n,{classes}] y) {{
            shift = Identity(mean) variance = Identity(gain)
            i = Sub(x, offset) c = Conv<pads=[1,1,1,1]>(i, w1)
            b = BatchNormalization(c, gain, shift, mean, variance) r = Relu(b)
            e = Conv<pads=[1,1,1,1]>(r, w2) t = Relu(e)
            p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(t)
            f = Flatten(p) d = Dropout(f, ratio) s = Mul(d, half) y = Gemm(s, w3, b3) }}""",
        offset=np.full((1, 8, 8), 0.1, np.float32),
        w1=random.normal(0, 0.3, (width, 1, 3, 3)).astype(np.float32),
        gain=np.ones(width, np.float32),
        mean=np.zeros(width, np.float32),
        w2=random.normal(0, 0.1, (width, width, 3, 3)).astype(np.float32),
        w3=random.normal(0, 0.05, (width * 16, classes)).astype(np.float32),
        b3=np.zeros(classes, np.float32),
        ratio=np.float32(0.25),
        half=np.float32([0.5]),
    ).SerializeToString()


def assert_same_weights(actual, expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(actual[name], value, err_msg=name)


def log_softmax(scores):
    return scores - np.log(np.exp(scores).sum(-1, keepdims=True))


def test_losses_are_means():
    scores, targets = X @ W + BIAS, RANDOM.uniform(0, 1, (12, 3))
    ignoring = np.where(np.arange(12) < 4, -100, CLASSES)
    chosen = log_softmax(scores)[np.arange(12), CLASSES]
    binary = np.mean(np.logaddexp(0, scores) - scores * targets)
    for loss, ending, labels, expected in [
        ("cross_entropy", "Identity", CLASSES, -chosen.mean()),
        ("cross_entropy", "Softmax", CLASSES.astype(np.uint8), -chosen.mean()),
        ("cross_entropy", "Identity", ignoring.tolist(), -chosen[4:].mean()),
        ("binary_cross_entropy", "Identity", targets, binary),
        ("binary_cross_entropy", "Sigmoid", targets, binary),
        ("mse", "Identity", targets, np.mean((scores - targets) ** 2)),
        ("l1", "Identity", targets, np.mean(abs(scores - targets))),
        ("y", "Identity", None, scores.mean()),
    ]:
        trainer = Trainer(linear(ending), loss)
        assert trainer.evaluate({"x": X}, labels) == pytest.approx(expected, rel=1e-5), loss
        assert trainer.step({"x": X}, labels) == pytest.approx(expected, rel=1e-5), loss


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_optimizers_follow_their_formulas(optimizer):
    trainer = Trainer(linear(), optimizer=optimizer, lr=0.1, weight_decay=0.2, max_grad_norm=0.3)
    first = second = 0
    for step in [1, 2, 3]:
        w, gradients = trainer.weights()["w"], trainer.gradients({"x": X}, CLASSES)
        norm = np.sqrt(sum(np.sum(g**2) for g in gradients.values()))
        g = gradients["w"] * min(1, 0.3 / norm)
        if optimizer == "sgd":
            first = 0.9 * first + g + 0.2 * w
            expected = w - 0.1 * first
        else:
            first, second = 0.9 * first + 0.1 * g, 0.999 * second + 0.001 * g**2
            direction = first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
            expected = w * (1 - 0.1 * 0.2) - 0.1 * direction
        trainer.step({"x": X}, CLASSES)
        np.testing.assert_allclose(trainer.weights()["w"], expected, rtol=1e-4, atol=1e-6)


def test_accumulated_halves_make_one_step():
    whole, halves = (Trainer(linear(), optimizer="sgd", accumulation_steps=n) for n in [1, 2])
    for _ in range(2):
        whole.step({"x": X}, CLASSES)
        halves.step({"x": X[:6]}, CLASSES[:6])
        halves.step({"x": X[6:]}, CLASSES[6:])
    assert halves.steps == 2
    np.testing.assert_allclose(halves.weights()["w"], whole.weights()["w"], rtol=1e-6)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [("linear", [0.5, 1, 1, 2 / 3, 1 / 3, 0, 0]), ("cosine", [0.5, 1, 1, 0.75, 0.25, 0, 0])],
)
def test_schedules(schedule, rates):
    trainer = Trainer(linear(), lr=1, schedule=schedule, warmup_steps=2, total_steps=5)
    for rate in rates:
        assert trainer.lr == pytest.approx(rate)
        trainer.step({"x": X}, CLASSES)


def test_only_weights_are_trained_by_default():
    names = Trainer(cnn()).gradients({"x": IMAGES}, CLASSES).keys()
    assert names == {"w1", "gain", "shift", "w2", "w3", "b3"}


def test_frozen_parts_stay_and_need_no_gradient():
    model = text_model(
        "g (float[n,5] x) => (y) { p = Mul(x, gain) q = CumProd(p, one) y = Gemm(q, w, b) }",
        opset=26, gain=normal(5), one=1, w=W, b=BIAS,
    ).SerializeToString()  # fmt: skip
    assert Trainer(model, trainable="[wb]").weights().keys() == {"w", "b"}
    with pytest.raises(errors.NotImplemented, match=r"CumProd.*no gradient"):
        Trainer(model, trainable=["gain"])


def test_batch_norm_tracks_its_statistics_unless_frozen():
    trainer = Trainer(cnn(), lr=0)
    trainer.step({"x": IMAGES}, CLASSES)
    w1 = trainer.weights()["w1"]
    stem = text_model("g (float[n,1,8,8] x) => (y) { y = Conv<pads=[1,1,1,1]>(x, w) }", w=w1)
    (features,) = run(stem, {"x": IMAGES - np.float32(0.1)})
    np.testing.assert_allclose(trainer.weights()["mean"], 0.1 * features.mean((0, 2, 3)), atol=1e-6)
    expected = 0.9 + 0.1 * features.var((0, 2, 3))
    np.testing.assert_allclose(trainer.weights()["variance"], expected, rtol=1e-5)
    assert "mean" not in Trainer(cnn(), freeze_batch_norm=True).weights()


def test_dropout_follows_the_seed_and_the_step():
    def losses(seed):
        trainer = Trainer(cnn(), lr=0, seed=seed)
        return [trainer.step({"x": IMAGES}, CLASSES) for _ in range(2)]

    assert losses(1) == losses(1)
    assert len({*losses(1), *losses(2)}) == 4


def test_threads_change_no_bit():
    def weights(threads):
        options = sardonyx.SessionOptions(intra_op_num_threads=threads)
        trainer = Trainer(cnn(width=32), sess_options=options)
        trainer.fit([({"x": np.tile(IMAGES, (6, 1, 1, 1))}, np.tile(CLASSES, 6))], 2, False)
        return trainer.weights()

    assert_same_weights(weights(1), weights(2))


def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path):
    def trainer(seed):
        return Trainer(cnn(), accumulation_steps=2, schedule="cosine", total_steps=9, seed=seed)

    batches = [({"x": IMAGES}, CLASSES)] * 3
    straight, resumed = trainer(7), trainer(0)
    straight.fit(batches, progress=False)
    straight.save(tmp_path / "state.safetensors")
    resumed.load(tmp_path / "state.safetensors")
    assert resumed.fit(batches, progress=False) == straight.fit(batches, progress=False)
    assert_same_weights(resumed.weights(), straight.weights())


def test_a_checkpoint_is_safetensors(tmp_path):
    from safetensors.numpy import load_file

    Trainer(linear()).save(tmp_path / "state")
    np.testing.assert_array_equal(load_file(tmp_path / "state")["weights/w"], W)


def with_version(data, version):
    (length,) = struct.unpack("<Q", data[:8])
    header = json.loads(data[8 : 8 + length])
    header["__metadata__"]["format_version"] = version
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data[8 + length :]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-5], "cut short"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: data[:20] + b"\xff" + data[21:], "header is damaged"),
        (lambda data: b"", "too short"),
        (lambda data: linear(), "no safetensors header"),
        (lambda data: with_version(data, "2"), "version '2'"),
    ],
)
def test_a_damaged_checkpoint_changes_nothing(tmp_path, damage, cause):
    trainer, path = Trainer(linear()), tmp_path / "state"
    trainer.save(path)
    path.write_bytes(damage(path.read_bytes()))
    trainer.step({"x": X}, CLASSES)
    before = trainer.weights()
    with pytest.raises(errors.InvalidProtobuf, match=cause):
        trainer.load(path)
    assert_same_weights(trainer.weights(), before)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: Trainer(linear("Tanh")), "another model"),
        (lambda: Trainer(linear(), trainable="w"), "other weights"),
        (lambda: Trainer(linear(), optimizer="sgd"), "optimizer adamw, not sgd"),
    ],
)
def test_a_checkpoint_of_something_else_is_refused(tmp_path, other, cause):
    Trainer(linear()).save(tmp_path / "state")
    with pytest.raises(errors.InvalidArgument, match=cause):
        other().load(tmp_path / "state")


def test_a_failed_save_leaves_the_last_checkpoint_whole(tmp_path):
    trainer, path = Trainer(cnn()), tmp_path / "state"
    trainer.save(path)
    saved = path.read_bytes()
    trainer.step({"x": IMAGES}, CLASSES)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(saved) // 2, limits[1]))
    try:
        with pytest.raises(errors.NoSuchFile, match="too large"):
            trainer.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert path.read_bytes() == saved
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("feeds", "labels", "cause"),
    [
        ({"x": IMAGES}, np.full(12, 3), "the labels.*3.*out of range"),
        ({"x": IMAGES}, np.full(12, -1), "label -1 is out of range"),
        ({"x": IMAGES}, CLASSES[:1], "the labels.*shape"),
        ({"x": IMAGES}, CLASSES.astype(np.float32), "must be integers"),
        ({"x": IMAGES}, None, "needs labels"),
        ({"x": IMAGES * np.nan}, CLASSES, "the loss is -?nan"),
        ({"image": IMAGES}, CLASSES, "invalid input name 'image'"),
    ],
)
def test_a_bad_batch_changes_nothing(feeds, labels, cause):
    trainer, untouched = Trainer(cnn()), Trainer(cnn())
    with pytest.raises(errors.InvalidArgument, match=cause):
        trainer.step(feeds, labels)
    assert trainer.step({"x": IMAGES}, CLASSES) == untouched.step({"x": IMAGES}, CLASSES)
    assert_same_weights(trainer.weights(), untouched.weights())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"loss": "hinge"}, "'hinge'"),
        ({"optimizer": "lion"}, "'lion'"),
        ({"lr": -1}, "learning rate"),
        ({"schedule": "cosine"}, "total steps"),
        ({"trainable": "head.*"}, "matches none"),
        ({"trainable": []}, "nothing to train"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(errors.InvalidArgument, match=cause):
        Trainer(linear(), **options)


def test_a_cnn_learns_digits_and_its_export_agrees(tmp_path):
    from sklearn.datasets import load_digits

    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images = (digits.images[order, None] / 16).astype(np.float32)
    labels = digits.target[order]
    batches = [({"x": images[i : i + 32]}, labels[i : i + 32]) for i in range(0, 1440, 32)]
    trainer = Trainer(cnn(10, 16), lr=5e-3, schedule="cosine", total_steps=12 * len(batches))
    trainer.fit(batches, epochs=12, progress=False)
    held_out = {"x": images[1440:]}
    (scores,) = trainer.predict(held_out)
    assert np.mean(scores.argmax(1) == labels[1440:]) >= 0.97

    trainer.export(tmp_path / "digits.onnx")
    exported = onnx.load(tmp_path / "digits.onnx")
    onnx.checker.check_model(exported, full_check=True)
    np.testing.assert_allclose(run_onnxruntime(exported, held_out)[0], scores, atol=1e-4)


def test_the_command_trains_and_resumes(tmp_path):
    (tmp_path / "model.onnx").write_bytes(cnn())
    np.savez(tmp_path / "data.npz", x=IMAGES, labels=CLASSES)

    def train(*more):
        files = ["model.onnx", "data.npz", "--validation", "data.npz"]
        command = [BUILD / "sardonyx", "train"]
        arguments = [*command, *files, "--batch-size", "5", *more]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)

    assert "epoch 3/3: loss" in train("--epochs", "3", "-o", "straight.onnx").stdout
    train("--epochs", "1", "--checkpoint", "state", "-o", "resumed.onnx")
    assert (
        "resuming" in train("--epochs", "3", "--checkpoint", "state", "-o", "resumed.onnx").stdout
    )
    assert (tmp_path / "resumed.onnx").read_bytes() == (tmp_path / "straight.onnx").read_bytes()
    assert (tmp_path / "resumed.onnx").read_bytes() != cnn()
    assert "no array named 'y'" in train("--labels", "y", "-o", "none.onnx").stderr
