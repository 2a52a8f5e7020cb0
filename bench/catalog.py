"""Every workload, by group."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from bench.recipes import clients, pretrained, quantized, small, tabular, text, varied, vision
from bench.recipes.common import normal
from bench.workload import Workload

_RESNET50 = vision.classifier("resnet50")
_MINILM = text.encoder("minilm", text.MINILM_L6)

_FLOAT32 = [
    Workload("resnet18", vision.classifier("resnet18"), vision.image, target=2.0),
    Workload("resnet50", _RESNET50, vision.image, target=1.35),
    Workload("vgg16", vision.classifier("vgg16"), vision.image, target=2.3),
    Workload("mobilenet_v2", vision.classifier("mobilenet_v2"), vision.image, target=1.4),
    Workload("mobilenet_v3", vision.classifier("mobilenet_v3_large"), vision.image, target=1.6),
    Workload("efficientnet_b0", vision.classifier("efficientnet_b0"), vision.image, target=1.7),
    Workload("bert", text.encoder("bert", text.BERT_BASE), text.tokens(1, 128), target=1.12),
    Workload("minilm_16", _MINILM, text.tokens(1, 16), target=1.5),
    Workload("minilm_256", _MINILM, text.tokens(1, 256), target=1.25),
    Workload(
        "minilm_classifier",
        text.classifier("minilm_classifier", text.MINILM_L6),
        text.tokens(16, 128, shortest=8),
        target=2.2,
    ),
    Workload("lstm", small.LSTM, normal("input", 1, 100, 128), target=2.0),
    Workload("mlp", small.MLP, normal("input", 1, 32), target=3.0),
    Workload("random_forest", tabular.RANDOM_FOREST, tabular.rows, target=5.0),
    Workload("gradient_boosting", tabular.GRADIENT_BOOSTING, tabular.rows, target=8.0),
]

# A last-bit difference before a rounding to int8 becomes a whole step after it. ONNX Runtime's int8
# products also saturate on CPUs without VNNI: on ResNet-50 it is 0.2 away from its own exact mode.
_ROUNDED = 0.05
_SATURATED = 0.3

_ONE_TOKEN = normal("input", 1, 1, quantized.DECODER_WIDTH)

_QUANTIZED = [
    Workload("minilm_int8", quantized.dynamic_int8(_MINILM), text.tokens(1, 256), 1.15, _ROUNDED),
    Workload(
        "resnet50_qdq",
        quantized.static_int8(_RESNET50, vision.image),
        vision.image,
        1.0,
        _SATURATED,
    ),
    Workload("decoder_q4", quantized.decoder("decoder_q4", 4), _ONE_TOKEN, 1.25, 2e-2),
    Workload("decoder_q4_float", quantized.decoder("decoder_q4_float", 0), _ONE_TOKEN),
]

_EXPORTERS = [
    Workload("resnet18_dynamo", vision.classifier("resnet18", "dynamo"), vision.image),
    Workload(
        "mobilenet_v3_dynamo", vision.classifier("mobilenet_v3_large", "dynamo"), vision.image
    ),
    Workload("vit_b_32", vision.classifier("vit_b_32"), vision.image),
    Workload("vit_b_32_dynamo", vision.classifier("vit_b_32", "dynamo"), vision.image),
    Workload(
        "minilm_dynamo",
        text.encoder("minilm_dynamo", text.MINILM_L6, "dynamo"),
        text.tokens(1, 256),
    ),
    Workload(
        "minilm_classifier_dynamo",
        text.classifier("minilm_classifier_dynamo", text.MINILM_L6, "dynamo"),
        text.tokens(16, 128, shortest=8),
    ),
]

_VARIED = [
    Workload("densenet121", vision.classifier("densenet121"), varied.images(1)),
    Workload("shufflenet_v2", vision.classifier("shufflenet_v2_x1_0"), varied.images(8)),
    Workload("regnet_y", vision.classifier("regnet_y_800mf"), varied.images(4)),
    Workload("convnext", vision.classifier("convnext_tiny", "dynamo"), varied.images(1)),
    varied.DETECTOR,
    varied.DEEPLAB,
    varied.UNET,
    varied.CRNN,
    varied.WAV2VEC2,
    varied.TINY_BERT,
]

_REAL = [
    Workload("xenova_minilm", pretrained.MINILM, pretrained.sentences),
    Workload("xenova_minilm_int8", pretrained.MINILM_INT8, pretrained.sentences, None, _ROUNDED),
    Workload("xenova_minilm_fp16", pretrained.MINILM_FLOAT16, pretrained.sentences, None, 1e-2),
    Workload("xenova_minilm_q4", pretrained.MINILM_Q4, pretrained.sentences),
    Workload("xenova_minilm_fused", pretrained.MINILM_FUSED, pretrained.sentences),
    Workload("magika", clients.MAGIKA, clients.file_contents),
    Workload("silero_vad", clients.SILERO_VAD, clients.audio_windows),
    Workload("rapidocr_det", clients.OCR_DETECTOR, clients.page_images("det")),
    Workload("rapidocr_cls", clients.OCR_ORIENTER, clients.page_images("cls")),
    Workload("rapidocr_rec", clients.OCR_RECOGNISER, clients.page_images("rec")),
    Workload("piper", clients.PIPER, clients.phonemes),
    Workload("gpt2", pretrained.GPT2, pretrained.prompts),
    Workload("t5_small", pretrained.T5, pretrained.translations),
    Workload("whisper_tiny", pretrained.WHISPER, pretrained.recordings),
    Workload("vit", pretrained.VIT, pretrained.thumbnails),
    Workload("detr", pretrained.DETR, pretrained.scenes),
    Workload("sklearn_text", tabular.TEXT_PIPELINE, tabular.sentences),
    Workload("sklearn_columns", tabular.COLUMN_PIPELINE, tabular.patients),
    Workload("lightgbm", tabular.LIGHTGBM, tabular.tumours),
    Workload("xgboost", tabular.XGBOOST, tabular.tumours),
]

GROUPS = {
    "float32": _FLOAT32,
    "quantized": _QUANTIZED,
    "exporters": _EXPORTERS,
    "varied": _VARIED,
    "real": _REAL,
}
WORKLOADS = {workload.name: workload for group in GROUPS.values() for workload in group}


def select(patterns: Iterable[str]) -> list[Workload]:
    """The workloads that these groups, names or shell patterns stand for, each once."""
    chosen: dict[str, Workload] = {}
    for pattern in patterns:
        matches = GROUPS.get(pattern) or [
            workload for name, workload in WORKLOADS.items() if fnmatchcase(name, pattern)
        ]
        if not matches:
            raise ValueError(f"no group or workload matches '{pattern}'; --list shows them")
        chosen |= {workload.name: workload for workload in matches}
    return list(chosen.values())
