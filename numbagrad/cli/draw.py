"""`numbagrad draw`: the backward pass of a formula, or of one training step of a model."""

import argparse
import ast
import math
import operator
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import autograd as ag
import nn.functional as F
from autograd.viz.drawing import FORMATS
from nn import models, parallel
from numbagrad.cli.settings import number

LONGEST_FORMULA = 500  # characters
BATCH_SIZE = 4
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_UNARY = "abs acos asin atan cos cosh erf exp log log1p log2 relu sigmoid sin sinh sqrt square tan tanh"
_FUNCTIONS = {name: (getattr(ag.Value, name), 1) for name in _UNARY.split()} | {
    "atan2": (ag.Value.atan2, 2),
    "max": (ag.Value.maximum, 2),
    "min": (ag.Value.minimum, 2),
}
_CONSTANTS = {"pi": math.pi, "e": math.e}


def register(commands: argparse._SubParsersAction) -> None:
    """Add the subcommand."""
    text = "Draw the backward pass of a formula, or of a new model on a random batch."
    example = 'example: numbagrad draw "tanh(a*b + a)" a=2 b=-3 --out y.svg'
    parser = commands.add_parser("draw", help="draw a backward pass", description=text, epilog=example)
    add = parser.add_argument
    add("formula", nargs="?", help=f"numbers, names, + - * / ** ( ) and {', '.join(sorted(_FUNCTIONS))}")
    add("values", metavar="NAME=NUMBER", nargs="*", help="the value of each name in the formula")
    add("--model", metavar="M", help=f"in place of a formula, one of {', '.join(models.CLASSIFIERS)}")
    add("--image-size", metavar="N", type=number(int, 1), default=32, help="the images' side (default: 32)")
    add("--depth", metavar="N", type=number(int, 0), help="the levels of modules to show")
    add("--expand", metavar="PATH", action="append", default=[], help="a module to open, such as layer1.0")
    add("--out", metavar="FILE", type=Path, default="graph.html", help=f"ends in {', '.join(FORMATS)}")
    parser.set_defaults(run=draw)


def draw(args: argparse.Namespace) -> None:
    """Run the subcommand."""
    if (args.formula is None) == (args.model is None):
        raise ValueError("draw takes either a formula or --model")
    if args.out.suffix.lower() not in FORMATS:
        raise ValueError(f"--out {args.out}: the name must end in one of {', '.join(FORMATS)}")
    if parallel.rank() > 0:
        return
    root: ag.Tensor | ag.Value
    if args.model is None:
        root, model = evaluate(args.formula, parse_values(args.values)), None
    else:
        root, model = training_step(args.model, args.image_size)
    drawing = ag.draw(root, model, args.depth, args.expand)
    drawing.save(args.out)
    for finding in drawing.findings:
        print(finding)
    print(f"Wrote {args.out}")


def training_step(name: str, side: int) -> tuple[ag.Tensor, Any]:
    """A loss on a random batch of colour images in ten classes, after backward; and the new model."""
    ag.manual_seed(0)
    model = models.classifier(name, 3, side, 10)
    images, labels = ag.randn(BATCH_SIZE, 3, side, side), ag.randint(0, 10, (BATCH_SIZE,))
    images.name, labels.name = "images", "labels"
    with ag.record():
        loss = F.cross_entropy(model(images), labels)
    loss.backward()
    return loss, model


def parse_values(assignments: list[str]) -> dict[str, ag.Value]:
    """The leaves that `a=2 b=-3` stands for."""
    values = {}
    for assignment in assignments:
        name, _, digits = (part.strip() for part in assignment.partition("="))
        name = unicodedata.normalize("NFKC", name)  # as the parser does: it reads µ as μ
        if name in values:
            raise ValueError(f"{name} is given twice")
        try:
            values[name] = ag.Value(float(digits), name)
        except ValueError:
            raise ValueError(f"{assignment!r} is not NAME=NUMBER, such as a=2") from None
    return values


def evaluate(formula: str, values: dict[str, ag.Value]) -> ag.Value:
    """The formula's result, after backward. It is parsed and walked, and never run as Python."""
    if len(formula) > LONGEST_FORMULA:
        raise ValueError(f"the formula has {len(formula):,} characters, and the limit is {LONGEST_FORMULA}")
    try:
        tree = ast.parse(formula.strip().replace("^", "**"), mode="eval")
    except SyntaxError as error:
        raise ValueError(f"cannot read the formula {formula!r}: {error.msg}") from None
    result = _walk(tree.body, values)
    if unused := values.keys() - {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}:
        raise ValueError(f"the formula does not use {', '.join(sorted(unused))}")
    if not result.requires_grad:
        raise ValueError("the formula has no variable to differentiate by")
    result.name = result.name or next((name for name in ("y", "f", "out") if name not in values), None)
    result.backward()
    return result


def _walk(node: ast.expr, values: dict[str, ag.Value]) -> Any:
    match node:
        case ast.Constant(int() | float() as constant) if not isinstance(constant, bool):
            # By way of text, a huge integer becomes inf and not an error.
            return ag.Value(float(str(constant)), requires_grad=False)
        case ast.Name(name) if name in values:
            return values[name]
        case ast.Name(name) if name in _CONSTANTS:
            return ag.Value(_CONSTANTS[name], requires_grad=False)
        case ast.Name(name):
            raise ValueError(f"{name} has no value: add {name}=NUMBER after the formula")
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_walk(left, values), _walk(right, values))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_walk(operand, values))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            function, count = _FUNCTIONS[name]
            if len(arguments) != count:
                raise ValueError(f"{name} takes {count} argument{'s' * (count > 1)}, not {len(arguments)}")
            return function(*[_walk(argument, values) for argument in arguments])
    allowed = f"numbers, names, + - * / ** and {', '.join(sorted(_FUNCTIONS))}"
    raise ValueError(f"a formula cannot hold {ast.unparse(node)!r}: it takes {allowed}")
