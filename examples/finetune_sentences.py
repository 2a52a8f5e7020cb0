"""Fine-tunes the published all-MiniLM-L6-v2 sentence encoder into a classifier of support tickets.

Needs `pip install onnx tokenizers huggingface_hub`. It writes tickets.onnx to the current folder.
The sentences were written and labelled by a language model.
"""

from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from tokenizers import Tokenizer

import sardonyx
from sardonyx.training import Trainer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
WIDTH = 384
TICKETS = {
    "billing": [
        "I was charged twice this month.",
        "Please send me an invoice with our tax number.",
        "Why did my subscription get more expensive?",
        "My card was declined but the money is gone.",
    ],
    "delivery": [
        "The parcel still has not arrived.",
        "Tracking says delivered, but nothing is here.",
        "Can the courier come on Saturday instead?",
        "The box was crushed on its way to me.",
    ],
    "login": [
        "I forgot my password.",
        "The verification code never reaches my phone.",
        "My account is locked after three attempts.",
        "It signs me out every few minutes.",
    ],
}
UNSEEN = ["I want a refund for that payment.", "Where is my package?", "I cannot sign in."]


def with_head(encoder: onnx.ModelProto) -> bytes:
    """Adds a linear layer on the first token, in place of the encoder's output."""
    graph = encoder.graph
    graph.initializer.extend(
        [
            numpy_helper.from_array(np.array(0), "first"),
            numpy_helper.from_array(np.zeros((WIDTH, len(TICKETS)), np.float32), "head.weight"),
            numpy_helper.from_array(np.zeros(len(TICKETS), np.float32), "head.bias"),
        ]
    )
    graph.node.extend(
        [
            helper.make_node("Gather", [graph.output.pop().name, "first"], ["token"], axis=1),
            helper.make_node("Gemm", ["token", "head.weight", "head.bias"], ["logits"]),
        ]
    )
    shape = ["batch", len(TICKETS)]
    graph.output.append(helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, shape))
    return bytes(encoder.SerializeToString())


def encode(sentences: list[str]) -> dict[str, Any]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch(sentences)
    return {
        "input_ids": np.array([each.ids for each in encodings]),
        "attention_mask": np.array([each.attention_mask for each in encodings]),
        "token_type_ids": np.array([each.type_ids for each in encodings]),
    }


def main() -> None:
    model = with_head(onnx.load(hf_hub_download(REPOSITORY, "onnx/model.onnx")))
    feeds = encode([sentence for sentences in TICKETS.values() for sentence in sentences])
    labels = [label for label, sentences in enumerate(TICKETS.values()) for _ in sentences]

    trainer = Trainer(model, lr=2e-4, max_grad_norm=1)
    losses = trainer.fit([(feeds, labels)], epochs=30)
    print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}")
    trainer.export("tickets.onnx")

    (logits,) = sardonyx.InferenceSession("tickets.onnx").run(None, encode(UNSEEN))
    for sentence, label in zip(UNSEEN, logits.argmax(1), strict=True):
        print(f"{list(TICKETS)[label]}: {sentence}")


if __name__ == "__main__":
    main()
