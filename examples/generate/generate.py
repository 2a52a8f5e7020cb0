"""Continues a text with a language model, printing each token as it comes.

pip install tokenizers
python generate.py smollm2 "The three primary colors are"
"""

import argparse
import json
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import sardonyx


def generate(session: sardonyx.InferenceSession, prompt: list[int]) -> Iterator[int]:
    """Yields the likeliest next token, again and again."""
    caches = [output.name for output in session.get_outputs() if output.name.startswith("present")]
    stream = session.stream({name: name.replace("present", "past_key_values") for name in caches})
    tokens, seen = prompt, 0
    while True:
        feed = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, seen + len(tokens)), np.int64),
            "position_ids": seen + np.arange(len(tokens))[None],
        }
        (logits,) = stream.run(["logits"], feed)
        seen += len(tokens)
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description="Continues a text with a language model.")
    parser.add_argument("folder", type=Path, help="as export.py writes it")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=60, help="the most to generate")
    arguments = parser.parse_args()

    session = sardonyx.InferenceSession(arguments.folder / "model.onnx")
    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json"))
    settings = json.loads((arguments.folder / "tokenizer_config.json").read_text())
    end = tokenizer.token_to_id(settings["eos_token"])
    tokens = generate(session, tokenizer.encode(arguments.prompt).ids)
    text = DecodeStream()
    print(arguments.prompt, end="", flush=True)
    for token in islice(takewhile(lambda token: token != end, tokens), arguments.tokens):
        print(text.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
