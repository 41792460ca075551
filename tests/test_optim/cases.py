"""Optimizers and schedulers with each of their options, by names that PyTorch shares."""

import math

OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True, "weight_decay": 0.1}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.7, 0.6), "eps": 0.01, "weight_decay": 0.1, "amsgrad": True}),
    ("Adam", {"betas": (0.0, 0.0), "maximize": True, "weight_decay": 0.3, "decoupled_weight_decay": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.3, "amsgrad": True, "maximize": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 2, "eps": 0.1}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "eps": 0.01, "momentum": 0.5, "maximize": True}),
    ("RMSprop", {"centered": True, "weight_decay": 0.1}),
    ("RMSprop", {"centered": True, "momentum": 0.9}),
    ("Adadelta", {}),
    ("Adadelta", {"lr": 0.5, "rho": 0.5, "eps": 0.01, "weight_decay": 0.1, "maximize": True}),
    ("Adamax", {}),
    ("Adamax", {"lr": 0.1, "betas": (0.7, 0.6), "eps": 0.01, "weight_decay": 0.1, "maximize": True}),
    ("NAdam", {}),
    ("NAdam", {"lr": 0.1, "betas": (0.7, 0.6), "momentum_decay": 0.5, "weight_decay": 0.1}),
    ("NAdam", {"weight_decay": 0.3, "decoupled_weight_decay": True, "maximize": True, "eps": 0.01}),
    ("RAdam", {}),
    ("RAdam", {"lr": 0.1, "betas": (0.7, 0.9), "eps": 0.01, "weight_decay": 0.1, "maximize": True}),
    ("RAdam", {"weight_decay": 0.3, "decoupled_weight_decay": True}),
]

STEPS = 20

# Each makes a scheduler from the module `s` and the optimizer `o`, which has two groups.
SCHEDULERS = {
    "step": lambda s, o: s.StepLR(o, 3, 0.5),
    "multistep": lambda s, o: s.MultiStepLR(o, [9, 2, 5, 5], 0.3),
    "multistep from 0": lambda s, o: s.MultiStepLR(o, [0, 4]),
    "exponential": lambda s, o: s.ExponentialLR(o, 0.9),
    "constant": lambda s, o: s.ConstantLR(o, 0.25, 4),
    "linear": lambda s, o: s.LinearLR(o),
    "linear to 0": lambda s, o: s.LinearLR(o, 1.0, 0.0, 12),
    "cosine": lambda s, o: s.CosineAnnealingLR(o, STEPS),
    "cosine past its end": lambda s, o: s.CosineAnnealingLR(o, 6, eta_min=0.01),
    "lambda": lambda s, o: s.LambdaLR(o, [lambda i: i / 7, lambda i: math.exp(-i)]),
    "one cycle": lambda s, o: s.OneCycleLR(o, 0.5, total_steps=STEPS),
    "one cycle in three": lambda s, o: s.OneCycleLR(
        o, [0.5, 2], None, 3, 7, 0.25, "linear", True, [0.5, 0.6], 0.9, 10, 100, three_phase=True
    ),
    "one cycle alone": lambda s, o: s.OneCycleLR(o, 0.5, STEPS, cycle_momentum=False),
    "polynomial": lambda s, o: s.PolynomialLR(o, 12, 2.0),
    "multiplicative": lambda s, o: s.MultiplicativeLR(o, lambda i: 0.5 + 0.1 * (i % 7)),
    "restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 4),
    "slower restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 3, 2, 0.01),
    "cyclic": lambda s, o: s.CyclicLR(o, 0.1, [0.5, 2], 3),
    "cyclic and halving": lambda s, o: s.CyclicLR(o, 0.1, 1, 2, 5, "triangular2", base_momentum=0.5),
    "cyclic and shrinking": lambda s, o: s.CyclicLR(
        o, 0.1, 1, 4, None, "exp_range", 0.9, cycle_momentum=False
    ),
    "cyclic by a function": lambda s, o: s.CyclicLR(o, 0.1, 1, 2, scale_fn=lambda cycle: 1 / cycle),
    "chain": lambda s, o: s.ChainedScheduler([s.ConstantLR(o, 0.1, 4), s.ExponentialLR(o, 0.9)]),
    "sequence": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1, total_iters=4), s.CosineAnnealingLR(o, 8), s.ConstantLR(o, 0.5, 3)], [4, 12]
    ),
    "sequence of lambdas": lambda s, o: s.SequentialLR(
        o, [s.LambdaLR(o, lambda i: i / 5), s.ExponentialLR(o, 0.5)], [5]
    ),
}
