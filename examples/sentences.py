"""Rank sentences by how near they are in meaning to a question, with a published sentence encoder.

Needs `pip install huggingface_hub tokenizers`.
"""

import argparse
import json
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import numbagrad as torch
import numbagrad.nn as nn
from numbagrad.nn import functional as F

SENTENCES = (
    "Knead the dough, let it rise, and put it in a hot oven.",
    "The derivative of a product has two terms.",
    "Our train left the station an hour late.",
)
# What the published file calls each part of the encoder, and of one of its layers.
PUBLISHED = {
    "words": "embeddings.word_embeddings",
    "places": "embeddings.position_embeddings",
    "segments": "embeddings.token_type_embeddings",
    "norm": "embeddings.LayerNorm",
    "layers": "encoder.layer",
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "merge": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "norm2": "output.LayerNorm",
}


class Layer(nn.Module):
    """Attention and a perceptron, each added to the stream, which is then normalized."""

    def __init__(self, width, hidden, heads, eps):
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.widen, self.narrow = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.norm1, self.norm2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)

    def forward(self, x, visible):
        parts = (
            f(x).unflatten(2, (self.heads, -1)).transpose(1, 2) for f in (self.query, self.key, self.value)
        )
        mixed = F.scaled_dot_product_attention(*parts, visible)
        x = self.norm1(x + self.merge(mixed.transpose(1, 2).flatten(2)))
        return self.norm2(x + self.narrow(F.gelu(self.widen(x))))


class Encoder(nn.Module):
    """BERT, and then the direction of the mean over the tokens that are no padding."""

    def __init__(self, config):
        super().__init__()
        width, eps = config["hidden_size"], config["layer_norm_eps"]
        self.words = nn.Embedding(config["vocab_size"], width)
        self.places = nn.Embedding(config["max_position_embeddings"], width)
        self.segments = nn.Embedding(config["type_vocab_size"], width)
        self.norm = nn.LayerNorm(width, eps)
        sizes = width, config["intermediate_size"], config["num_attention_heads"], eps
        self.layers = nn.ModuleList(Layer(*sizes) for _ in range(config["num_hidden_layers"]))

    def forward(self, tokens, is_real):
        x = self.norm(self.words(tokens) + self.places.weight[: tokens.size(1)] + self.segments.weight[0])
        for layer in self.layers:
            x = layer(x, is_real[:, None, None])
        return F.normalize((x * is_real[..., None]).sum(1))


def load(name):
    """The model and the tokenizer in a folder, or of that name on Hugging Face."""

    def file(part):
        return str(Path(name, part)) if Path(name).is_dir() else hf_hub_download(name, part)

    model, saved = (
        Encoder(json.loads(Path(file("config.json")).read_text())),
        torch.load(file("model.safetensors")),
    )
    model.load_state_dict(
        {key: saved[".".join(PUBLISHED.get(x, x) for x in key.split("."))] for key in model.state_dict()}
    )
    tokenizer = Tokenizer.from_file(file("tokenizer.json"))
    tokenizer.enable_padding(pad_to_multiple_of=8)  # so that a few compiled programs serve most lengths
    return model.eval(), tokenizer


@torch.no_grad()
def embed(model, tokenizer, sentences):
    """A vector of length 1 for each sentence."""
    encoded = tokenizer.encode_batch(sentences)
    return model(
        torch.tensor([x.ids for x in encoded]), torch.tensor([x.attention_mask for x in encoded]).bool()
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="How do I bake bread?")
    parser.add_argument("sentences", nargs="*", default=list(SENTENCES))
    parser.add_argument(
        "--model",
        default="sentence-transformers/all-MiniLM-L6-v2",
        help="a folder, or a name on Hugging Face",
    )
    args = parser.parse_args()

    model, tokenizer = load(args.model)
    model = torch.compile(model)
    question, *answers = (embed(model, tokenizer, [x])[0] for x in (args.question, *args.sentences))
    scores = (torch.stack(answers) @ question).tolist()
    for score, sentence in sorted(zip(scores, args.sentences, strict=True), reverse=True):
        print(f"{score:5.2f}  {sentence}")


if __name__ == "__main__":
    main()
