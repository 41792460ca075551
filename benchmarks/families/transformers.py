"""Transformers, and a recurrent language model."""
# mypy: disable-error-code="name-defined"

from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.families.family import Family, Task, mlp, normal

HEAD_WIDTH, PATCH, IMAGE = 32, 4, 32
WORDPIECES, BERT_WIDTH, BERT_LAYERS = 30522, 384, 6


def _heads(x: Any) -> Any:
    return x.view(*x.shape[:2], -1, HEAD_WIDTH).transpose(1, 2)


def _merged(x: Any) -> Any:
    return x.transpose(1, 2).flatten(2)


def _next_token(torch: Any, model: Any, tokens: np.ndarray, attention: int = 0) -> Task:
    def loss(inputs: Any, targets: Any) -> Any:
        return torch.nn.functional.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())

    return Task(model, [tokens[:, :-1].copy(), tokens[:, 1:].copy()], {"": loss}, 1.0, attention)


def _blocks(nn: Any, layers: int, width: int, causal: bool) -> Any:
    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
            self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.mlp = mlp(nn, nn.GELU, width, 4 * width, width)

        def forward(self, x: Any) -> Any:
            q, k, v = (_heads(part) for part in self.qkv(self.norm1(x)).split(width, 2))
            x = x + self.out(_merged(nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)))
            return x + self.mlp(self.norm2(x))

    return nn.Sequential(*(Block() for _ in range(layers)))


def gpt(torch: Any, rng: Generator, batch: int, context: int, layers: int, width: int, words: int) -> Task:
    """GPT-2's architecture."""
    nn = torch.nn

    class GPT(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embed, self.places = nn.Embedding(words, width), nn.Embedding(context, width)
            self.blocks = _blocks(nn, layers, width, causal=True)
            self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, words, bias=False)

        def forward(self, tokens: Any) -> Any:
            x = self.embed(tokens) + self.places(torch.arange(tokens.shape[1]))
            return self.head(self.norm(self.blocks(x)))

    tokens = rng.integers(words, size=(batch, context + 1))
    return _next_token(torch, GPT(), tokens, layers * batch * context**2 * width)


def rotary_tables(context: int) -> tuple[np.ndarray, np.ndarray]:
    """The cosine and the sine of the angle by which each place turns each feature of a head."""
    angles = np.outer(np.arange(context), 10000 ** -np.linspace(0, 1, HEAD_WIDTH // 2, endpoint=False))
    angles = np.tile(angles, 2).astype(np.float32)
    return np.cos(angles), np.sin(angles)


def llama(torch: Any, rng: Generator, batch: int, context: int, layers: int, width: int, words: int) -> Task:
    """RMS norm, rotary positions, two query heads to a key head, and a gated MLP."""
    nn, F, hidden = torch.nn, torch.nn.functional, width * 8 // 3 // 16 * 16
    cos, sin = map(torch.tensor, rotary_tables(context))

    def rotate(x: Any) -> Any:
        first, second = x.chunk(2, -1)
        return x * cos + torch.cat([-second, first], -1) * sin

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.norm1, self.norm2 = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
            self.q, self.out = (nn.Linear(width, width, bias=False) for _ in range(2))
            self.k, self.v = (nn.Linear(width, width // 2, bias=False) for _ in range(2))
            self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
            self.down = nn.Linear(hidden, width, bias=False)

        def forward(self, x: Any) -> Any:
            h = self.norm1(x)
            q, k, v = rotate(_heads(self.q(h))), rotate(_heads(self.k(h))), _heads(self.v(h))
            x = x + self.out(
                _merged(F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True))
            )
            h = self.norm2(x)
            return x + self.down(F.silu(self.gate(h)) * self.up(h))

    blocks, head = nn.Sequential(*(Block() for _ in range(layers))), nn.Linear(width, words, bias=False)
    model = nn.Sequential(nn.Embedding(words, width), blocks, nn.RMSNorm(width, 1e-5), head)
    tokens = rng.integers(words, size=(batch, context + 1))
    return _next_token(torch, model, tokens, layers * batch * context**2 * width)


def vit(torch: Any, rng: Generator, batch: int, layers: int, width: int) -> Task:
    """A vision transformer with a class token, on small images."""
    nn, length = torch.nn, (IMAGE // PATCH) ** 2 + 1

    class ViT(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.patches = nn.Conv2d(3, width, PATCH, PATCH)
            self.token = nn.Parameter(torch.zeros(1, 1, width))
            self.places = nn.Parameter(torch.zeros(length, width))
            self.blocks = _blocks(nn, layers, width, causal=False)
            self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 10)

        def forward(self, images: Any) -> Any:
            x = self.patches(images).flatten(2).transpose(1, 2)
            x = torch.cat([self.token.expand(len(x), -1, -1), x], 1) + self.places
            return self.head(self.norm(self.blocks(x))[:, 0])

    model, data = ViT(), (normal(rng, batch, 3, IMAGE, IMAGE), rng.integers(10, size=batch))
    losses = {"": lambda images, labels: nn.functional.cross_entropy(model(images), labels)}
    return Task(model, data, losses, attention=2 * layers * batch * length**2 * width)


def lstm(torch: Any, rng: Generator, batch: int, context: int, width: int, words: int) -> Task:
    """A language model of two LSTM layers."""
    nn = torch.nn

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embed, self.head = nn.Embedding(words, width), nn.Linear(width, words)
            self.lstm = nn.LSTM(width, width, 2, batch_first=True)

        def forward(self, tokens: Any) -> Any:
            return self.head(self.lstm(self.embed(tokens))[0])

    return _next_token(torch, Model(), rng.integers(words, size=(batch, context + 1)))


def sentence_encoder(torch: Any, rng: Generator, tokens: int) -> Task:
    """MiniLM's architecture: a small BERT, then the normalized mean over one sentence."""
    nn, F, width = torch.nn, torch.nn.functional, BERT_WIDTH

    class Layer(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))
            self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
            self.mlp = mlp(nn, nn.GELU, width, 4 * width, width)

        def forward(self, x: Any) -> Any:
            mixed = F.scaled_dot_product_attention(_heads(self.q(x)), _heads(self.k(x)), _heads(self.v(x)))
            x = self.norm1(x + self.out(_merged(mixed)))
            return self.norm2(x + self.mlp(x))

    class Encoder(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embed, self.places = nn.Embedding(WORDPIECES, width), nn.Embedding(512, width)
            self.norm, self.layers = (
                nn.LayerNorm(width),
                nn.Sequential(*(Layer() for _ in range(BERT_LAYERS))),
            )

        def forward(self, ids: Any) -> Any:
            x = self.norm(self.embed(ids) + self.places(torch.arange(ids.shape[1])))
            return F.normalize(self.layers(x).mean(1))

    sentence = rng.integers(WORDPIECES, size=(1, tokens))
    return Task(Encoder(), [sentence], attention=2 * BERT_LAYERS * tokens**2 * width)


_WORDS = range(256, 1025)
FAMILIES = [
    Family(
        "Llama",
        "sequences",
        llama,
        {"batch": (2, 3), "context": (384, 512, 640), "layers": (2, 3), "width": (192, 256), "words": _WORDS},
    ),
    Family(
        "GPT",
        "sequences",
        gpt,
        {
            "batch": (6, 8, 12),
            "context": (64, 96, 128),
            "layers": (3, 4),
            "width": (128, 160),
            "words": _WORDS,
        },
    ),
    Family("ViT", "sequences", vit, {"batch": (12, 16, 24), "layers": (3, 4), "width": (96, 128, 192)}),
    Family(
        "LSTM",
        "sequences",
        lstm,
        {"batch": (16, 20, 32), "context": range(35, 65), "width": (128, 200, 256), "words": _WORDS},
    ),
    Family("sentence encoder", "inference", sentence_encoder, {"tokens": range(16, 49)}, infers=True),
]
