"""The examples with published weights, against `transformers`. Needs that, and downloads two models."""

import sys

import numpy as np
import pytest
import torch
import transformers

import autograd as ag
from examples import gpt2, sentences

GPT2, ENCODER = "distilbert/distilgpt2", "sentence-transformers/all-MiniLM-L6-v2"


def test_gpt2_writes_the_same_tokens_with_one_program():
    model, tokenizer = gpt2.load(GPT2)
    theirs, step = transformers.GPT2LMHeadModel.from_pretrained(GPT2), ag.compile(model, fullgraph=True)
    for text in "The best way to learn mathematics is", "Once upon a time, in a small village by the sea,":
        prompt = tokenizer.encode(text).ids
        assert prompt == transformers.AutoTokenizer.from_pretrained(GPT2)(text).input_ids
        wanted = theirs.generate(torch.tensor([prompt]), max_length=36, do_sample=False, pad_token_id=0)
        assert prompt + list(gpt2.generate(model, step, prompt, 36 - len(prompt))) == wanted[0].tolist()
    assert "1 traced, 0 plain" in step.__compiled__.explain()


def test_the_encoder_gives_the_same_embeddings_plain_and_compiled():
    model, tokenizer = sentences.load(ENCODER)
    texts = [*sentences.SENTENCES, "Hi", "Ünïcödé, and 数学!"]
    batch = transformers.AutoTokenizer.from_pretrained(ENCODER)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = transformers.BertModel.from_pretrained(ENCODER)(**batch).last_hidden_state
    wanted = torch.nn.functional.normalize((states * batch.attention_mask[..., None]).sum(1))
    compiled = ag.compile(model, fullgraph=True)
    for encoder in model, compiled, compiled:
        np.testing.assert_allclose(sentences.embed(encoder, tokenizer, texts).numpy(), wanted, atol=2e-6)
    assert "1 replayed" in compiled.__compiled__.explain()


@pytest.mark.parametrize(
    ("script", "arguments", "start"),
    [(gpt2, ["Hello, my", "--tokens", "4"], "Hello, my"), (sentences, [], sentences.SENTENCES[0])],
)
def test_the_scripts_run(script, arguments, start, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["script", *arguments])
    script.main()
    assert start in capsys.readouterr().out.splitlines()[0]
