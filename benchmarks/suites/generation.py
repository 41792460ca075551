"""A language model that writes a token at a time. Each token reads all the weights from memory."""
# mypy: disable-error-code="name-defined"

import argparse
import itertools
import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.families.family import Family, Task
from benchmarks.families.sides import started
from benchmarks.harness import Case, Entrant, Goal
from benchmarks.peers import COMPILED, INDUCTOR, ONNX, OUR_SIDES, OURS, TORCH, Job, eager, onnx, peer_of

WORDS, WIDTH, HEADS, LAYERS = 50257, 768, 12, 6  # as in distilgpt2
WEIGHT_BYTES = 4 * (WORDS * WIDTH + 12 * LAYERS * WIDTH**2)
READING = "reading alone"


def _gpt2(torch: Any, rng: np.random.Generator, room: int) -> Task:
    nn, F = torch.nn, torch.nn.functional

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
            self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
            self.mlp = nn.Sequential(
                nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH)
            )

        def forward(self, x: Any, position: Any, visible: Any, *cache: Any) -> Any:
            query, *new = self.qkv(self.norms[0](x)).view(3, 1, HEADS, 1, -1).unbind()
            if visible is None:
                cache = tuple(torch.cat(pair, 2) for pair in zip(cache, new, strict=True))
            else:
                cache[0][:, :, position], cache[1][:, :, position] = new
            x = x + self.out(F.scaled_dot_product_attention(query, *cache, visible).reshape(1, WIDTH))
            return x + self.mlp(self.norms[1](x)), cache

    class GPT2(nn.Module):
        """If it `grows`, it returns a longer cache. Otherwise it writes into one that has room."""

        grows = False

        def __init__(self) -> None:
            super().__init__()
            self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(room, WIDTH)
            self.blocks, self.norm = nn.ModuleList(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH)

        def forward(self, token: Any, position: Any, *cache: Any) -> Any:
            x, longer = self.words(token) + self.places(position), list[Any]()
            visible = None if self.grows else torch.arange(room) <= position[:, None]
            for i, block in enumerate(self.blocks):
                x, pair = block(x, position, visible, *cache[2 * i : 2 * i + 2])
                longer += pair if self.grows else ()
            return F.linear(self.norm(x), self.words.weight), *longer

    return Task(
        GPT2().eval(), list(rng.standard_normal((2 * LAYERS, 1, HEADS, room, WIDTH // HEADS), np.float32))
    )


def _writing(side: str, prompt: int, room: int, seed: int) -> Job:
    """A run takes the likeliest next token. When the text is full, it starts again after the prompt."""
    torch = eager.library(TORCH if side == ONNX else side)
    model, arrays, *_ = Family("GPT-2", "", _gpt2, {"room": [room]}).task(torch, seed)
    model.grows = side in (TORCH, ONNX)
    first = [torch.tensor(x[:, :, :prompt] if model.grows else x) for x in arrays]
    if side == ONNX:
        lengths = {i: [2] for i in range(2, 2 + len(first))}
        step = onnx.session(model, [torch.tensor([0]), torch.tensor([prompt]), *first], lengths)
        tensor, first = np.array, [x.numpy() for x in first]
    else:
        tensor, step = (
            torch.tensor,
            torch.no_grad()(torch.compile(model) if side in (COMPILED, INDUCTOR) else model),
        )
    positions, token, cache = itertools.cycle(range(prompt, room)), tensor([0]), first

    def run() -> Any:
        nonlocal token, cache
        position = next(positions)
        logits, *cache = step(token, tensor([position]), *(cache if cache and position > prompt else first))
        token = logits.argmax(-1)
        return logits

    return started(run, set_up=step.set_up if side == ONNX else 0)._replace(traffic=WEIGHT_BYTES)


def _reading() -> Job:
    from benchmarks.peak import reads

    return Job(reads(WEIGHT_BYTES // 4), traffic=WEIGHT_BYTES)


def generation(options: argparse.Namespace) -> Iterator[Case]:
    """A token from GPT-2 with a key-value cache, beside the time that it takes just to read its weights."""
    rng = random.Random(options.seed)
    room = (prompt := rng.randrange(8, 64)) + rng.randrange(64, 192)
    sides = [
        Entrant(side, peer_of(side), partial(_writing, side, prompt, room, options.seed))
        for side in (COMPILED, OURS, TORCH, INDUCTOR, ONNX)
    ]
    yield Case(
        f"GPT-2 of {LAYERS} layers, tokens {prompt} to {room}",
        [*sides, Entrant(READING, OURS, _reading)],
        tolerance=1e-3,
        rated=OUR_SIDES,
        group="generation",
        goals=[Goal(READING, least=0.9)],
        unit="tokens",
    )
