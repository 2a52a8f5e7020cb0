"""Trained transformers models from the Hugging Face hub, with real inputs."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.cache import Feed
from bench.recipes.clients import SPEECH_RATE, speech
from bench.recipes.common import Axes, Exporter, by_keyword, export, published
from bench.recipes.samples import SENTENCES, photographs
from bench.workload import Model

_MINILM = "Xenova/all-MiniLM-L6-v2"
_GPT2 = "openai-community/gpt2"
_T5 = "google-t5/t5-small"
_WHISPER = "openai/whisper-tiny"
_VIT = "google/vit-base-patch16-224"
_DETR = "facebook/detr-resnet-50"


def _load(kind: str, repository: str) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(repository)


def _exported(
    name: str,
    kind: str,
    repository: str,
    make_feeds: Callable[[], Iterator[Feed]],
    dynamic: Mapping[str, Axes],
    outputs: Sequence[str] = ("logits",),
    exporter: Exporter = "torchscript",
) -> Model:
    """An export of the whole forward pass, whose inputs are the model's keyword arguments."""

    def write(path: Path) -> None:
        model = _load(kind, repository)
        model.config.use_cache = False
        # Two rows, so that the exporter does not take the batch size for a constant.
        example = {key: np.concatenate([rows, rows]) for key, rows in next(make_feeds()).items()}
        export(model, path, example, dynamic, outputs, exporter, by_keyword(outputs))

    return Model(name, write)


_load_tokenizer = functools.cache(functools.partial(_load, "AutoTokenizer"))


def _tokenize(repository: str, texts: list[str], names: Sequence[str]) -> Feed:
    encoded = _load_tokenizer(repository)(texts, padding=len(texts) > 1, return_tensors="np")
    return {name: encoded[name].astype(np.int64) for name in names}


def sentences() -> Iterator[Feed]:
    names = ["input_ids", "attention_mask", "token_type_ids"]
    for texts in [*([text] for text in SENTENCES), SENTENCES[:3]]:
        yield _tokenize(_MINILM, texts, names)


def prompts() -> Iterator[Feed]:
    for text in SENTENCES[5:]:
        yield _tokenize(_GPT2, [text], ["input_ids", "attention_mask"])


def translations() -> Iterator[Feed]:
    """English sentences, each with the start of its German translation."""
    starts = ["Der schnelle braune Fuchs", "Wie kann ich mein", "Der Ausschuss wird seine"]
    for text, start in zip(SENTENCES, starts, strict=False):
        prompt = f"translate English to German: {text}"
        feed = _tokenize(_T5, [prompt], ["input_ids", "attention_mask"])
        target = _tokenize(_T5, [f"<pad>{start}"], ["input_ids"])["input_ids"][:, :-1]
        yield feed | {"decoder_input_ids": target}


def recordings() -> Iterator[Feed]:
    """Spoken sentences, each with its transcript."""
    processor = _load("AutoProcessor", _WHISPER)
    for text in SENTENCES[:2]:
        audio = processor(speech(text), sampling_rate=SPEECH_RATE, return_tensors="np")
        yield {
            "input_features": audio["input_features"],
            "decoder_input_ids": np.array([processor.tokenizer(text)["input_ids"][:-1]]),
        }


def _pixels(repository: str, **options: Any) -> Iterator[Feed]:
    processor = _load("AutoImageProcessor", repository)
    for photograph in photographs():
        pixels = processor(photograph, return_tensors="pt", **options)["pixel_values"]
        yield {"pixel_values": pixels.numpy()}


def thumbnails() -> Iterator[Feed]:
    return _pixels(_VIT)


def scenes() -> Iterator[Feed]:
    return _pixels(_DETR, size={"shortest_edge": 427, "longest_edge": 640})


def _write_minilm_float16(path: Path) -> None:
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(MINILM.build()), keep_io_types=True), path)


def _write_minilm_q4(path: Path) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(MINILM.build()), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def _write_minilm_fused(path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    fused = optimize_model(str(MINILM.build()), num_heads=12, hidden_size=384, opt_level=0)
    fused.save_model_to_file(str(path))


MINILM = published("xenova_minilm", _MINILM, "onnx/model.onnx")
MINILM_INT8 = published("xenova_minilm_int8", _MINILM, "onnx/model_quantized.onnx")
MINILM_FLOAT16 = Model("xenova_minilm_fp16", _write_minilm_float16)
MINILM_Q4 = Model("xenova_minilm_q4", _write_minilm_q4)
MINILM_FUSED = Model("xenova_minilm_fused", _write_minilm_fused)

_BATCH: Axes = {0: "batch"}
_SOURCE: Axes = {0: "batch", 1: "length"}
_TARGET: Axes = {0: "batch", 1: "target_length"}
_TEXT = {"input_ids": _SOURCE, "attention_mask": _SOURCE}
_DECODER = {"decoder_input_ids": _TARGET, "logits": _TARGET}

GPT2 = _exported("gpt2", "AutoModelForCausalLM", _GPT2, prompts, _TEXT | {"logits": _SOURCE})
T5 = _exported("t5_small", "AutoModelForSeq2SeqLM", _T5, translations, _TEXT | _DECODER)
WHISPER = _exported(
    "whisper_tiny",
    "AutoModelForSpeechSeq2Seq",
    _WHISPER,
    recordings,
    {"input_features": _BATCH} | _DECODER,
    exporter="dynamo",
)
VIT = _exported(
    "vit",
    "AutoModelForImageClassification",
    _VIT,
    thumbnails,
    {"pixel_values": _BATCH, "logits": _BATCH},
)
DETR = _exported(
    "detr",
    "AutoModelForObjectDetection",
    _DETR,
    scenes,
    {"pixel_values": {0: "batch", 2: "height", 3: "width"}, "logits": _BATCH, "pred_boxes": _BATCH},
    ["logits", "pred_boxes"],
)
