"""Greedy generation with trained language models gives ONNX Runtime's tokens."""

from itertools import islice

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from bench.generation import REPOSITORIES, by_run, by_stream, generate, open_session
from examples.generate import generate as example

TOKENS = 40


@pytest.mark.parametrize("name", REPOSITORIES)
def test_greedy_tokens(name):
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORIES[name], "tokenizer.json"))
    prompt = tokenizer.encode("The lighthouse keeper climbed the stairs and").ids
    expected = generate(by_run(open_session("onnxruntime", name, 2)), prompt, TOKENS).tokens
    session = open_session("sardonyx", name, 2)
    assert session.describe().count("GrowCache") == len(session.get_outputs()) - 1
    assert generate(by_run(session), prompt, TOKENS).tokens == expected
    assert generate(by_stream(session), prompt, TOKENS).tokens == expected
    assert list(islice(example.generate(session, prompt), TOKENS)) == expected
