"""Other families of models, with seeded weights: they show whether a gain is general."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench.cache import Feed
from bench.recipes import text
from bench.recipes.common import export, normal
from bench.recipes.vision import imitate_training
from bench.workload import Model, Workload

Call = Callable[[Any, Any], Any]


def _seeded(
    name: str,
    make: Callable[[], Any],
    feeds: Callable[[], Iterator[Feed]],
    call: Call = lambda module, x: module(x),
) -> Workload:
    """A module of which `call` gives one output for the feeds' first input."""

    def write(path: Path) -> None:
        import torch

        torch.manual_seed(0)
        module = make()
        example = next(feeds())
        first = torch.from_numpy(next(iter(example.values())))
        imitate_training(module, lambda: call(module, torch.cat([first, first.flip(-1)])))
        dynamic = {name: {0: "batch"} for name in [*example, "output"]}
        export(
            module,
            path,
            example,
            dynamic,
            ["output"],
            call=lambda m, named: call(m, *named.values()),
        )

    return Workload(name, Model(name, write), feeds)


def _torchvision(architecture: str) -> Callable[[], Any]:
    def make() -> Any:
        import torchvision

        return torchvision.models.get_model(architecture, weights_backbone=None)

    return make


def _detections(module: Any, images: Any) -> Any:
    import torch

    heads = module.head(list(module.backbone(images).values()))
    return torch.cat([heads["bbox_regression"], heads["cls_logits"].softmax(-1)], -1)


def _block(inputs: int, outputs: int) -> list[Any]:
    from torch import nn

    return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]


def _unet() -> Any:
    from torch import nn

    def level(inputs: int, outputs: int) -> Any:
        return nn.Sequential(*_block(inputs, outputs), *_block(outputs, outputs))

    widths = [24, 48, 96, 192]
    down = [level(*pair) for pair in zip([3, *widths], widths, strict=False)]
    up = [
        nn.ModuleList([nn.ConvTranspose2d(2 * n, n, 2, 2), level(2 * n, n)]) for n in widths[-2::-1]
    ]
    return nn.ModuleDict(
        {"down": nn.ModuleList(down), "up": nn.ModuleList(up), "head": nn.Conv2d(widths[0], 2, 1)}
    )


def _segment(unet: Any, x: Any) -> Any:
    import torch

    skips = [unet["down"][0](x)]
    for level in unet["down"][1:]:
        skips.append(level(torch.max_pool2d(skips[-1], 2)))
    x = skips.pop()
    for enlarge, level in unet["up"]:
        x = level(torch.cat([skips.pop(), enlarge(x)], 1))
    return unet["head"](x)


def _crnn() -> Any:
    from torch import nn

    layers = [*_block(1, 32), nn.MaxPool2d(2), *_block(32, 64), nn.MaxPool2d(2)]
    layers += [*_block(64, 128), nn.MaxPool2d((2, 1)), *_block(128, 128), nn.MaxPool2d((4, 1))]
    reader = nn.LSTM(128, 128, 2, bidirectional=True)
    return nn.ModuleList([nn.Sequential(*layers), reader, nn.Linear(256, 97)])


def _read(crnn: Any, lines: Any) -> Any:
    features, reader, head = crnn
    return (
        head(reader(features(lines).squeeze(2).permute(2, 0, 1))[0]).log_softmax(-1).transpose(0, 1)
    )


def _wav2vec2() -> Any:
    import transformers

    return transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(num_hidden_layers=4))


def images(batch: int, side: int = 224) -> Callable[[], Iterator[Feed]]:
    return normal("input", batch, 3, side, side)


DETECTOR = _seeded(
    "ssdlite", _torchvision("ssdlite320_mobilenet_v3_large"), images(1, 320), _detections
)
DEEPLAB = _seeded(
    "deeplab_v3",
    _torchvision("deeplabv3_mobilenet_v3_large"),
    images(1, 384),
    lambda module, x: module(x)["out"],
)
UNET = _seeded("unet", _unet, images(2, 160), _segment)
CRNN = _seeded("crnn", _crnn, normal("input", 32, 1, 32, 100), _read)
WAV2VEC2 = _seeded(
    "wav2vec2", _wav2vec2, normal("input", 1, 32000), lambda module, x: module(x).logits
)
TINY_BERT = Workload(
    "tiny_bert",
    text.classifier(
        "tiny_bert",
        {"hidden_size": 312, "intermediate_size": 1200, "num_hidden_layers": 4},
        "dynamo",
    ),
    text.tokens(32, 48, shortest=20),
)
