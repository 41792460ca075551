"""Language models. numbagrad and PyTorch run the same code; tuned PyTorch has fused Adam."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.networks import LEARNING_RATE
from benchmarks.peers import TUNED, Job, eager, excerpt

BATCH, VOCABULARY = 32, 100
BLOCKS, WIDTH, HEADS, CONTEXT, DROPOUT = 4, 128, 4, 64, 0.1
STEPS = 50

# From the library, to a language model's modules and the function from tokens to features that they make.
Body = Callable[[Any], tuple[list[Any], Callable[[Any], Any]]]


def _written_out(torch: Any, q: Any, k: Any, v: Any, dropout: float) -> Any:
    scores = q @ k.transpose(-2, -1) / math.sqrt(k.shape[-1])
    scores = scores.masked_fill(torch.ones(CONTEXT, CONTEXT).tril() == 0, -math.inf)
    return torch.nn.functional.dropout(scores.softmax(-1), dropout) @ v


def _built_in(torch: Any, q: Any, k: Any, v: Any, dropout: float) -> Any:
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, dropout_p=dropout, is_causal=True)


def _gpt(attend: Callable[..., Any], dropout: float, torch: Any) -> Any:
    nn = torch.nn

    class Block(nn.Module):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.project_in = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
            self.project_out = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout(dropout))
            widen, narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
            self.think = nn.Sequential(nn.LayerNorm(WIDTH), widen, nn.GELU(), narrow, nn.Dropout(dropout))

        def forward(self, x: Any) -> Any:
            parts = self.project_in(x).split(WIDTH, 2)
            q, k, v = (part.view(BATCH, CONTEXT, HEADS, -1).transpose(1, 2) for part in parts)
            mixed = attend(torch, q, k, v, dropout * self.training)
            x = x + self.project_out(mixed.transpose(1, 2).contiguous().view(x.shape))
            return x + self.think(x)

    blocks = nn.Sequential(*(Block() for _ in range(BLOCKS)), nn.LayerNorm(WIDTH))
    places = nn.Embedding(CONTEXT, WIDTH)
    return [places, blocks], lambda x: blocks(x + places(torch.arange(CONTEXT)))


def _encoder(torch: Any) -> Any:
    layer = torch.nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, DROPOUT, "gelu", batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, BLOCKS)
    mask = torch.nn.Transformer.generate_square_subsequent_mask(CONTEXT)
    return [encoder], lambda x: encoder(x, mask, is_causal=True)


def _recurrent(kind: str, width: int, layers: int, torch: Any) -> Any:
    network = getattr(torch.nn, kind)(width, width, layers, batch_first=True)
    return [network], lambda x: network(x)[0]


def _cell_in_a_loop(torch: Any) -> Any:
    cell = torch.nn.LSTMCell(WIDTH, WIDTH)

    def run(x: Any) -> Any:
        state, outputs = None, []
        for step in x.unbind(1):
            state = cell(step, state)
            outputs.append(state[0])
        return torch.stack(outputs, 1)

    return [cell], run


def training(peer: str, body: Body, width: int, length: int) -> Job:
    """A training step. Dropout's masks differ between peers, so the compared pass runs without it."""
    torch, rng = eager.library(peer), np.random.default_rng(0)
    modules, features = body(torch)
    embed, head = torch.nn.Embedding(VOCABULARY, width), torch.nn.Linear(width, VOCABULARY)
    model = torch.nn.ModuleList([embed, *modules, head])
    with torch.no_grad():
        for parameter in model.parameters():
            values = rng.standard_normal(tuple(parameter.shape), np.float32) / parameter.shape[-1] ** 0.5
            parameter.copy_(torch.from_numpy(values))
    tokens, targets = map(torch.from_numpy, rng.integers(VOCABULARY, size=(2, BATCH, length)))
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True if peer == TUNED else None)

    def step() -> Any:
        optimizer.zero_grad()
        logits = head(features(embed(tokens)))
        loss = torch.nn.functional.cross_entropy(logits.reshape(-1, VOCABULARY), targets.reshape(-1))
        loss.backward()
        optimizer.step()
        return loss.item()

    model.eval()
    results = [excerpt(step()), *(excerpt(parameter.grad.numpy()) for parameter in model.parameters())]
    model.train()
    step()
    return Job(step, results)


def long_attention(peer: str, shape: tuple[int, ...]) -> Job:
    """Causal attention on (batch, heads, length, features), and its three gradients."""
    arrays = np.random.default_rng(0).standard_normal((4, *shape), np.float32)
    torch = eager.library(peer)
    *inputs, grad = (torch.tensor(array, requires_grad=True) for array in arrays)
    del arrays

    def run() -> list[Any]:
        out = _built_in(torch, *inputs, 0.0)  # type: ignore[call-arg]
        return [out.detach(), *torch.autograd.grad(out, inputs, grad.detach())]

    return Job(run, [excerpt(x.numpy()) for x in run()])


# Each has a body, a width and a length.
MODELS: dict[str, tuple[Body, int, int]] = {
    "GPT, attention written out": (partial(_gpt, _written_out, DROPOUT), WIDTH, CONTEXT),
    "GPT, scaled_dot_product_attention": (partial(_gpt, _built_in, DROPOUT), WIDTH, CONTEXT),
    "GPT, scaled_dot_product_attention, no dropout": (partial(_gpt, _built_in, 0.0), WIDTH, CONTEXT),
    "TransformerEncoder": (_encoder, WIDTH, CONTEXT),
    **{
        f"{kind}, {layers} x {width}": (partial(_recurrent, kind, width, layers), width, STEPS)
        for kind in ("LSTM", "GRU", "RNN")
        for layers, width in ((1, 128), (2, 256))
    },
    "LSTMCell in a loop": (_cell_in_a_loop, WIDTH, STEPS),
}


def first_steps(peer: str) -> None:
    """Two training steps of a GPT."""
    training(peer, *MODELS["GPT, scaled_dot_product_attention"])
