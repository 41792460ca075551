"""Reading a drawing back, and some small models to draw."""

import re
import xml.etree.ElementTree as ElementTree

import autograd as ag
import nn
import nn.functional as F

SVG = "{http://www.w3.org/2000/svg}"


def parse(text):
    """A printed number."""
    return float(text.removeprefix("= ").replace("−", "-").replace(",", ""))


def cards(drawing):
    return [card for card in drawing.picture.cards if card.kind not in ("chip", "note")]


def card(drawing, name, kind=None):
    (found,) = [c for c in cards(drawing) if c.name.lstrip("▸✖ ") == name and kind in (None, c.kind)]
    return found


def rows(card):
    """A card's texts, by the label of their row."""
    return {row.left[0].text: [cell.text for cell in (*row.left[1:], *row.right)] for row in card.rows}


def chips(drawing):
    return [[row.left[0].text for row in c.rows] for c in drawing.picture.cards if c.kind == "chip"]


def svg_texts(drawing, of_class):
    """For each element of a class in the rendered SVG, its texts."""
    groups = ElementTree.fromstring(drawing.svg).iter(f"{SVG}g")
    chosen = [group for group in groups if of_class in group.get("class", "").split()]
    return [[re.sub("\xa0", " ", text.text) for text in group.iter(f"{SVG}text")] for group in chosen]


def recorded_step(model, x, classes=4):
    with ag.record():
        loss = F.cross_entropy(model(x), ag.arange(len(x)) % classes)
    loss.backward()
    return loss


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 8)

    def forward(self, x):
        return self.second(self.first(x).tanh()) + x


class Tower(nn.Module):
    def __init__(self, blocks=30):
        super().__init__()
        self.stem = nn.Linear(6, 8)
        self.blocks = nn.Sequential(*(Block() for _ in range(blocks)))
        self.head = nn.Linear(8, 4)

    def forward(self, x):
        return self.head(self.blocks(self.stem(x)))


def neuron():
    x, w, b = ag.Value(1.5, "x"), ag.Value(-0.4, "w"), ag.Value(1.4, "b")
    with ag.record():
        p = w * x
        z = p + b
        h = z.tanh()
        y = h * x
    y.backward()
    return y
