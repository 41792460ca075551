"""Let a published GPT-2 continue a text. One compiled step serves every token, however long the text grows.

Needs `pip install huggingface_hub tokenizers`.
"""

import argparse
import json
import time
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import numbagrad as torch
import numbagrad.nn as nn
from numbagrad.nn import functional as F

# The parts have the names that they have in the published files.


class Attention(nn.Module):
    """Notes the new tokens' keys and values in the cache, and lets them gather from what they may see."""

    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.c_attn, self.c_proj = heads, nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x, positions, visible, keys, values):
        query, key, value = self.c_attn(x).view(*x.shape[:2], 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        keys[:, :, positions], values[:, :, positions] = key, value
        mixed = F.scaled_dot_product_attention(query, keys, values, visible)
        return self.c_proj(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.ln_1, self.attn, self.ln_2 = nn.LayerNorm(width), Attention(width, heads), nn.LayerNorm(width)
        self.mlp = nn.ModuleDict({"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)})

    def forward(self, x, *context):
        x = x + self.attn(self.ln_1(x), *context)
        return x + self.mlp.c_proj(F.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class GPT2(nn.Module):
    """The logits of the token that follows. Positions are a tensor, so no shape grows with the text."""

    def __init__(self, words, context, width, heads, layers):
        super().__init__()
        self.wte, self.wpe = nn.Embedding(words, width), nn.Embedding(context, width)
        self.h, self.ln_f = nn.ModuleList(Block(width, heads) for _ in range(layers)), nn.LayerNorm(width)
        self.heads, self.head_width = heads, width // heads

    def empty_cache(self, batch, room):
        """Each block's keys and values, with room for so many tokens."""
        return [[torch.zeros(batch, self.heads, room, self.head_width) for _ in "kv"] for _ in self.h]

    def forward(self, tokens, positions, cache):
        x = self.wte(tokens) + self.wpe(positions)
        visible = torch.arange(cache[0][0].size(2)) <= positions[:, None]
        for block, (keys, values) in zip(self.h, cache, strict=True):
            x = block(x, positions, visible, keys, values)
        return F.linear(self.ln_f(x[:, -1]), self.wte.weight)


def load(name):
    """The model and the tokenizer in a folder, or of that name on Hugging Face."""

    def file(part):
        return str(Path(name, part)) if Path(name).is_dir() else hf_hub_download(name, part)

    config = json.loads(Path(file("config.json")).read_text())
    model = GPT2(*[config[key] for key in ("vocab_size", "n_positions", "n_embd", "n_head", "n_layer")])
    saved = {key.removeprefix("transformer."): x for key, x in torch.load(file("model.safetensors")).items()}
    # The file has the weights of its linear layers transposed.
    model.load_state_dict({key: saved[key].t() if ".c_" in key else saved[key] for key in model.state_dict()})
    return model.eval(), Tokenizer.from_file(file("tokenizer.json"))


@torch.no_grad()
def generate(model, step, prompt, count, temperature=0.0):
    """The tokens that follow a prompt, one by one. `step` is the model, or the same compiled."""
    cache = model.empty_cache(1, len(prompt) + count)
    logits = model(torch.tensor([prompt]), torch.arange(len(prompt)), cache)
    for position in range(len(prompt), len(prompt) + count):
        if temperature:
            token = torch.multinomial(torch.softmax(logits / temperature, -1), 1)
        else:
            token = logits.argmax(-1, keepdim=True)
        yield token.item()
        logits = step(token, torch.tensor([position]), cache)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best way to learn mathematics is")
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a folder, or a name on Hugging Face"
    )
    parser.add_argument("--tokens", type=int, default=60)
    parser.add_argument("--temperature", type=float, default=0.7, help="0 always takes the likeliest token")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    model, tokenizer = load(args.model)
    prompt, context = tokenizer.encode(args.prompt).ids, model.wpe.num_embeddings
    if not (prompt and 0 < args.tokens <= context - len(prompt) and args.temperature >= 0):
        parser.error(f"needs a prompt, 1 to {context} tokens in all, and a temperature of at least 0")
    torch.manual_seed(args.seed)
    start = time.perf_counter()
    tokens = list(generate(model, torch.compile(model), prompt, args.tokens, args.temperature))
    print(tokenizer.decode(prompt + tokens))
    print(f"\n{args.tokens / (time.perf_counter() - start):.0f} tokens a second, compiling included")


if __name__ == "__main__":
    main()
