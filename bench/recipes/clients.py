"""Models that ship in, or are driven by, a published package.

Their inputs are recorded from the package itself, as it works on real data with ONNX Runtime.
"""

import importlib.util
import shutil
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from bench.cache import Feed
from bench.recipes.common import published
from bench.recipes.samples import SENTENCES, printed_page
from bench.workload import Model

SPEECH_RATE = 16_000

_VOICES = "rhasspy/piper-voices"
_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def _packaged_file(package: str, pattern: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module named '{package}'", name=package)
    return max(Path(spec.origin).parent.glob(pattern))


def _packaged(name: str, package: str, pattern: str) -> Model:
    return Model(name, lambda path: shutil.copyfile(_packaged_file(package, pattern), path))


MAGIKA = _packaged("magika", "magika", "models/*/model.onnx")
SILERO_VAD = _packaged("silero_vad", "silero_vad", "data/silero_vad.onnx")
OCR_DETECTOR = _packaged("rapidocr_det", "rapidocr", "models/*_det_*.onnx")
OCR_ORIENTER = _packaged("rapidocr_cls", "rapidocr", "models/*_cls_*.onnx")
OCR_RECOGNISER = _packaged("rapidocr_rec", "rapidocr", "models/*_rec_*.onnx")
PIPER = published("piper", _VOICES, _VOICE)


def _record(work: Callable[[], object], model_file: str = "*") -> list[Feed]:
    """The inputs that `work` gives to the sessions whose file matches `model_file`."""
    import onnxruntime

    feeds: list[Feed] = []
    run = onnxruntime.InferenceSession.run

    def recording_run(session: Any, outputs: Any, feed: Any, *options: Any) -> Any:
        if Path(session._model_path).match(model_file):
            # Lists carry no dtype of their own, so it comes from the model.
            types = {arg.name: arg.type for arg in session.get_inputs()}
            dtypes = {"tensor(int32)": np.int32}
            feeds.append({name: np.array(feed[name], dtypes.get(types[name])) for name in feed})
        return run(session, outputs, feed, *options)

    with mock.patch.object(onnxruntime.InferenceSession, "run", recording_run):
        work()
    return feeds


def sample_files() -> list[Path]:
    """Files of different kinds that every Python installation has."""
    library, headers = (Path(sysconfig.get_path(name)) for name in ("stdlib", "include"))
    return [
        library / "argparse.py",
        library / "LICENSE.txt",
        headers / "object.h",
        _packaged_file("sklearn", "datasets/images/china.jpg"),
    ]


def file_contents() -> list[Feed]:
    from magika import Magika

    return _record(lambda: [Magika().identify_path(file) for file in sample_files()])


def load_voice() -> Any:
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice

    return PiperVoice.load(PIPER.build(), hf_hub_download(_VOICES, f"{_VOICE}.json"))


def speak(voice: Any, text: str) -> NDArray[np.float32]:
    """Speech with the noise scales at zero, which makes it repeatable."""
    from piper import SynthesisConfig

    chunks = voice.synthesize(text, SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0))
    return np.concatenate([chunk.audio_float_array for chunk in chunks])


def phonemes() -> list[Feed]:
    voice = load_voice()
    return _record(lambda: [speak(voice, text) for text in SENTENCES[:2]])


def speech(text: str) -> NDArray[np.float32]:
    """`text` read aloud, sampled at `SPEECH_RATE`."""
    from scipy.signal import resample_poly

    voice = load_voice()
    audio = resample_poly(speak(voice, text), SPEECH_RATE, voice.config.sample_rate)
    return np.asarray(audio, np.float32)


def audio_windows() -> list[Feed]:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    audio = torch.from_numpy(np.pad(speech(SENTENCES[1]), 2048))
    return _record(lambda: get_speech_timestamps(audio, load_silero_vad(onnx=True)))


def page_images(stage: str) -> Callable[[], Iterator[Feed]]:
    """What RapidOCR gives to its stage "det", "cls" or "rec" when it reads two pages."""

    def make_feeds() -> Iterator[Feed]:
        from rapidocr import RapidOCR

        reader = RapidOCR(params={"Global.log_level": "error"})
        lines = [text[:44] for text in SENTENCES]
        pages = [printed_page(lines[:4]), printed_page(lines[4:])]
        yield from _record(lambda: [reader(page) for page in pages], f"*_{stage}_*.onnx")

    return make_feeds
