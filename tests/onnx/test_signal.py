import numpy as np
import pytest

from support import check_node, run_node


def parts(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize("length", [1, 2, 3, 8, 12, 31, 37, 49, 74, 400, 1009, 2048])
def test_transforms_of_any_length(length):
    rng = np.random.default_rng(length)
    z = rng.normal(size=(5, 40, 2)) + 1j * rng.normal(size=(5, 40, 2))
    for signal, attributes, expected in [
        (parts(z), {}, parts(np.fft.fft(z, length, 1))),
        (parts(z), {"inverse": 1}, parts(np.fft.ifft(z, length, 1))),
        (parts(z)[..., :1], {"onesided": 1}, parts(np.fft.rfft(z.real, length, 1))),
        (parts(z), {"inverse": 1, "onesided": 1}, np.fft.irfft(z, length, 1)[..., None]),
    ]:
        check_node(
            "DFT", [signal, length, 1], expected=[expected], constants=[2], threads=2, **attributes
        )


@pytest.mark.parametrize("onesided", [0, 1])
def test_short_time_transform(onesided):
    signal = np.random.default_rng(0).normal(size=(2, 100, 1)).astype("f")
    window = np.hanning(20).astype("f")
    frames = np.lib.stride_tricks.sliding_window_view(signal[..., 0], 20, 1)[:, ::7] * window
    expected = parts((np.fft.rfft if onesided else np.fft.fft)(frames)).astype("f")
    check_node("STFT", [signal, 7, window], expected=[expected], onesided=onesided, dynamic=True)


def test_mel_weights():
    check_node("MelWeightMatrix", [40, 400, 16000, np.float32(20), np.float32(7600)])


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("DFT", [np.ones((1, 4, 3), "f")], "one or two parts"),
        ("DFT", [np.ones((1, 4, 1), "f"), 0], "must be positive"),
        ("DFT", [np.ones((1, 4, 1), "f"), None, -1], "cannot be transformed"),
        ("STFT", [np.ones((1, 9, 1), "f"), 0, None, 4], "must be positive"),
        ("STFT", [np.ones((1, 9, 1), "f"), 1, None, 10], "longer than the signal"),
        ("HannWindow", [-1], "negative"),
    ],
)
def test_bad_arguments(op, inputs, message):
    with pytest.raises(Exception, match=f"subject.*{message}"):
        run_node(op, inputs)
