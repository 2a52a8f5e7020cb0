"""Does one client's usual job. Nothing here knows of Sardonyx: `python -m sardonyx` puts it in.

usage: python_client.py NAME RESULT_FILE
"""

import pickle
import sys
import time
from unittest import mock

import numpy as np
import onnxruntime

from bench.recipes import clients, samples

MINILM = "Xenova/all-MiniLM-L6-v2"

# Each function sets its client up, and returns the job to time.


def magika():
    from magika import Magika

    model = Magika()
    return lambda: np.array(
        [model.identify_path(f).output.label.value for f in clients.sample_files()]
    )


def silero_vad():
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    sentences = [np.pad(clients.speech(text), 16_000) for text in samples.SENTENCES[:3]]
    audio, model = torch.from_numpy(np.concatenate(sentences)), load_silero_vad(onnx=True)
    return lambda: np.array([list(span.values()) for span in get_speech_timestamps(audio, model)])


def rapidocr():
    from rapidocr import RapidOCR

    reader = RapidOCR(params={"Global.log_level": "error"})
    page = samples.printed_page([text[:44] for text in samples.SENTENCES[:4]])
    return lambda: np.array(reader(page).txts)


def piper():
    voice = clients.load_voice()
    return lambda: clients.speak(voice, samples.SENTENCES[2])


def fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), dim=384)
    model = TextEmbedding(MINILM)
    return lambda: np.stack(list(model.embed(samples.SENTENCES)))


def optimum():
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    tokens = tokenizer(samples.SENTENCES, padding=True, return_tensors="pt")
    model = ORTModelForFeatureExtraction.from_pretrained(
        MINILM, subfolder="onnx", file_name="model.onnx", use_io_binding=True
    )
    return lambda: model(**tokens).last_hidden_state.numpy()


def engines_used_by(job):
    """The package of each session that the job runs."""
    engines = set()

    def spy(method):
        def call(session, *arguments, **options):
            engines.add(type(session).__module__.partition(".")[0])
            return method(session, *arguments, **options)

        return call

    kind = onnxruntime.InferenceSession
    spies = {name: spy(getattr(kind, name)) for name in ("run", "run_with_iobinding")}
    with mock.patch.multiple(kind, **spies):
        job()
    return engines


def main(name, result_file):
    job = globals()[name]()
    engines = engines_used_by(job)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - start)
    with open(result_file, "wb") as file:
        pickle.dump({"engines": engines, "answer": answer, "seconds": np.median(times)}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
