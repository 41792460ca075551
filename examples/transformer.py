"""Train a character-level transformer on a text file, or on a multiplication table, and let it write."""

import argparse
import math
from pathlib import Path

import numbagrad as torch
import numbagrad.nn as nn
from numbagrad.nn import functional as F

CONTEXT, WIDTH, HEADS = 24, 48, 4


class SelfAttention(nn.Module):
    """Each position gathers from itself and the earlier ones."""

    def __init__(self):
        super().__init__()
        self.project_in = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.project_out = nn.Linear(WIDTH, WIDTH)
        self.register_buffer("visible", torch.tril(torch.ones(CONTEXT, CONTEXT)), persistent=False)

    def forward(self, x):
        batch, length, _ = x.size()
        parts = self.project_in(x).split(WIDTH, dim=2)
        query, key, value = (part.view(batch, length, HEADS, -1).transpose(1, 2) for part in parts)
        scores = query @ key.transpose(-2, -1) / math.sqrt(key.size(-1))
        scores = scores.masked_fill(self.visible[:length, :length] == 0, float("-inf"))
        mixed = scores.softmax(dim=-1) @ value
        return self.project_out(mixed.transpose(1, 2).contiguous().view_as(x))


class Block(nn.Module):
    """Attention and a perceptron, each added to the stream."""

    def __init__(self):
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(WIDTH), SelfAttention())
        self.think = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, 4 * WIDTH),
            nn.GELU(),
            nn.Linear(4 * WIDTH, WIDTH),
            nn.Dropout(0.05),
        )

    def forward(self, x):
        x = x + self.attend(x)
        return x + self.think(x)


class LanguageModel(nn.Module):
    """The next character's logits at each position. Input and output share one table."""

    def __init__(self, characters):
        super().__init__()
        self.tables = nn.ModuleDict(
            {"character": nn.Embedding(characters, WIDTH), "position": nn.Embedding(CONTEXT, WIDTH)}
        )
        self.blocks = nn.ModuleList([Block() for _ in range(2)])
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, characters, bias=False)
        self.head.weight = self.tables.character.weight
        for table in self.tables.values():
            torch.nn.init.normal_(table.weight, std=0.1)

    def forward(self, tokens):
        positions = torch.arange(tokens.shape[1], dtype=torch.long, device=tokens.device)
        x = self.tables.character(tokens) + self.tables.position(positions)
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))

    @torch.no_grad()
    def write(self, tokens, count):
        for _ in range(count):
            logits = self(tokens[:, -CONTEXT:])[:, -1, :]
            logits[logits < torch.topk(logits, 3).values[:, [-1]]] = -float("inf")
            tokens = torch.cat((tokens, torch.multinomial(F.softmax(logits, dim=-1), num_samples=1)), dim=1)
        return tokens


def loss_on(model, tokens, batch_size):
    """The cross-entropy on random windows of the text."""
    starts = torch.randint(len(tokens) - CONTEXT, (batch_size,))
    windows = torch.stack([tokens[start : start + CONTEXT + 1] for start in starts])
    logits = model(windows[:, :-1])
    return F.cross_entropy(logits.view(-1, logits.size(-1)), windows[:, 1:].reshape(-1))


def main():
    """Train, write and test."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    table = "".join(f"{a} times {b} is {a * b}\n" for b in range(2, 30) for a in range(2, 30))
    text = args.text.read_text(encoding="utf-8") if args.text else table
    alphabet = sorted(set(text))
    number_of = {character: number for number, character in enumerate(alphabet)}
    tokens = torch.tensor([number_of[character] for character in text], dtype=torch.long)
    train_tokens, test_tokens = tokens[: -len(tokens) // 10], tokens[-len(tokens) // 10 :]

    model = LanguageModel(len(alphabet))
    print(f"{sum(p.numel() for p in model.parameters()):,} parameters")
    groups = [
        {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=3e-3)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=args.steps)
    for step in range(1, args.steps + 1):
        loss = loss_on(model, train_tokens, 16)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}")

    model.eval()
    print("".join(alphabet[number] for number in model.write(train_tokens[None, :8], 80)[0].tolist()))
    with torch.inference_mode():
        print(f"test loss: {loss_on(model, test_tokens, 256).item():.4f}")


if __name__ == "__main__":
    main()
