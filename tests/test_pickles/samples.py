"""Objects to pickle, and how to use each.

To store a release's, copy this folder into its tests/ and call `store("VERSION.pickle.xz")` there.
"""

import lzma
import pickle

import numpy as np

import autograd as ag
import nn
import optim
from nn import models
from optim import lr_scheduler as schedulers

IMAGE, SEQUENCE, ROWS = (2, 2, 4, 4), (3, 2, 4), (3, 4)


def data(*shape):
    return ag.tensor(np.sin(np.arange(np.prod(shape), dtype=np.float32) * 1.7).reshape(shape))


def tensors():
    return {
        "float32": data(2, 3),
        "float64 leaf": data(3).double().requires_grad_(),
        "int64": ag.tensor([[16777217, -7]]),
        "bool": ag.tensor([True, False]),
        "view": data(2, 3).T[1:],
        "parameter": nn.Parameter(data(2, 2)),
        "frozen parameter": nn.Parameter(data(2), requires_grad=False),
        "value": ag.Value(1.5),
    }


def with_plain_containers():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    model[1].weight = model[0].weight
    model.spare = [nn.Linear(1, 1), {"gain": nn.Parameter(data(1))}]
    model.register_buffer("unsaved", data(2), persistent=False)
    return model


def doubled(module, args, output):
    return 2 * output


def hooked():
    layer = nn.Linear(4, 2)
    layer.register_forward_hook(doubled)
    return layer


def modules():
    """Each module with the shapes of its inputs."""
    small = {"num_classes": 2, "in_channels": 2, "width": 1 / 64}
    table = [
        (nn.Linear(4, 2), ROWS),
        (nn.Maxout(4, 2), ROWS),
        (nn.Adaline(4), ROWS),
        (nn.Perceptron(4), ROWS),
        (nn.Embedding(3, 2, padding_idx=1),),
        (nn.Sequential(nn.PReLU(), nn.LeakyReLU(0.2, True), nn.Sigmoid(2), nn.GELU(), nn.Dropout()), ROWS),
        (nn.Sequential({"a": nn.Softmax(1), "b": nn.ELU(), "c": nn.Hardtanh(), "d": nn.Softplus()}), ROWS),
        (with_plain_containers(), ROWS),
        (hooked(), ROWS),
        (nn.ModuleList([nn.Linear(1, 1), nn.ReLU()]),),
        (nn.ModuleDict({"b": nn.Linear(1, 1), "a": nn.Tanh()}),),
        (nn.ParameterList([data(1), data(2)]),),
        (nn.ParameterDict({"w": data(2)}),),
        (nn.Conv1d(2, 2, 3, padding="same", padding_mode="circular"), SEQUENCE),
        (nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect"), IMAGE),
        (nn.ConvTranspose2d(2, 1, 2, stride=2, output_padding=1), IMAGE),
        (nn.BatchNorm1d(4, momentum=None), ROWS),
        (nn.BatchNorm2d(2), IMAGE),
        (nn.InstanceNorm2d(2, affine=True, track_running_stats=True), IMAGE),
        (nn.Sequential(nn.LayerNorm(4), nn.RMSNorm(4), nn.GroupNorm(2, 4)), ROWS),
        (nn.Sequential(nn.MaxPool2d(2, 1), nn.AvgPool2d(2, 1), nn.AdaptiveMaxPool2d(1), nn.Flatten()), IMAGE),
        (nn.Sequential(nn.ReflectionPad2d(1), nn.ConstantPad2d(1, 2.0), nn.Upsample(scale_factor=2)), IMAGE),
        (nn.RNNCell(4, 2, nonlinearity="relu"), ROWS),
        (nn.LSTMCell(4, 2), ROWS),
        (nn.GRUCell(4, 2, bias=False), ROWS),
        (nn.RNN(4, 2, 2, "relu", bidirectional=True), SEQUENCE),
        (nn.LSTM(4, 3, proj_size=2, batch_first=True), SEQUENCE),
        (nn.GRU(4, 2, 2, bias=False, bidirectional=True), SEQUENCE),
        (nn.ConvLSTM(2, 1), (2, *IMAGE)),
        (nn.MultiheadAttention(4, 2, add_bias_kv=True), SEQUENCE, SEQUENCE, SEQUENCE),
        (nn.TransformerEncoderLayer(4, 2, 4, activation="gelu", norm_first=True), SEQUENCE),
        (nn.Transformer(4, 2, 1, 1, 4), SEQUENCE, SEQUENCE),
        (nn.MSELoss(reduction="sum"), ROWS, ROWS),
        (nn.CrossEntropyLoss(data(4).abs(), label_smoothing=0.1), ROWS, ROWS),
        (nn.BasicBlock(2, 3, 2), IMAGE),
        (nn.Bottleneck(2, 1), IMAGE),
        (nn.Inception(2, 1, 1, 1, 1, 1, 1), IMAGE),
        (models.cifar_resnet(8, num_classes=2, in_channels=2, width=1 / 16), IMAGE),
        (models.resnet18(**small, small_stem=True), IMAGE),
        (models.googlenet(**small, small_stem=True), (2, 2, 8, 8)),
        (models.vgg11(**small, small_head=True), (1, 2, 32, 32)),
        (models.unet(2, 2, (1, 2)), IMAGE),
        (models.autoencoder(4, (3,), 2), ROWS),
    ]
    return {f"{i} {type(module).__name__}": (module, shapes) for i, (module, *shapes) in enumerate(table)}


def trainings():
    """An optimizer and its scheduler for each name."""

    def make(kind, scheduler, **settings):
        optimizer = kind([nn.Parameter(data(3)), nn.Parameter(data(2, 2))], lr=0.02, **settings)
        return optimizer, scheduler(optimizer)

    def sequence(o):
        return schedulers.SequentialLR(o, [schedulers.LinearLR(o), schedulers.ExponentialLR(o, 0.5)], [4])

    return {
        "SGD": make(optim.SGD, lambda o: schedulers.StepLR(o, 2), momentum=0.9, nesterov=True),
        "Adam": make(optim.Adam, lambda o: schedulers.OneCycleLR(o, 0.2, 10), amsgrad=True),
        "AdamW": make(optim.AdamW, lambda o: schedulers.CosineAnnealingLR(o, 8, 0.01)),
        "Adamax": make(optim.Adamax, lambda o: schedulers.MultiStepLR(o, [1, 4])),
        "NAdam": make(optim.NAdam, sequence),
        "RAdam": make(optim.RAdam, lambda o: schedulers.ConstantLR(o, total_iters=4)),
        "RMSprop": make(
            optim.RMSprop, lambda o: schedulers.LambdaLR(o, np.cosh), centered=True, momentum=0.5
        ),
        "Adagrad": make(optim.Adagrad, lambda o: schedulers.ReduceLROnPlateau(o, "max", patience=3)),
        "Adadelta": make(optim.Adadelta, lambda o: schedulers.ExponentialLR(o, 0.9)),
        "LBFGS": make(optim.LBFGS, lambda o: schedulers.LinearLR(o), max_iter=2),
    }


def flat(result):
    if isinstance(result, (tuple, list)):
        return [array for part in result for array in flat(part)]
    return [result.detach().numpy().copy()]


def use_tensor(tensor):
    return {
        "type": type(tensor).__name__,
        "dtype": str(tensor.dtype),
        "wants gradient": bool(getattr(tensor, "requires_grad", True)),
        "values": np.asarray(tensor.data).tolist(),
    }


def use_module(module, shapes):
    """Its state, and in evaluation its outputs and gradients."""
    found = {f"state {name}": flat(tensor) for name, tensor in module.state_dict().items()}
    found |= {f"buffer {name}": flat(tensor) for name, tensor in module.named_buffers()}
    if shapes:
        output = module.eval()(*(data(*shape).requires_grad_() for shape in shapes))
        found["output"] = flat(output)
        (output[0] if isinstance(output, tuple) else output).square().sum().backward()
    named = module.named_parameters()
    return found | {f"gradient {name}": [] if p.grad is None else flat(p.grad) for name, p in named}


def train(optimizer, scheduler):
    """Three steps. Returns the parameters."""
    parameters = optimizer.param_groups[0]["params"]

    def closure():
        optimizer.zero_grad()
        loss = sum(((p - 0.5) ** 4).sum() for p in parameters)
        loss.backward()
        return loss

    for _ in range(3):
        loss = optimizer.step(closure)
        scheduler.step(*[loss] * isinstance(scheduler, schedulers.ReduceLROnPlateau))
    return flat(parameters)


def store(path):
    """Each entry is a pickle with what the release made of it."""
    ag.manual_seed(0)
    entries = {"tensors": {}, "modules": {}, "trainings": {}, "states": {}}
    for name, tensor in tensors().items():
        entries["tensors"][name] = pickle.dumps(tensor), use_tensor(tensor)
    for name, (module, shapes) in modules().items():
        if shapes:
            module(*(data(*shape) for shape in shapes))  # moves the running statistics
        entries["modules"][name] = pickle.dumps((module, shapes)), use_module(module, shapes)
    for name, (optimizer, scheduler) in trainings().items():
        values = train(optimizer, scheduler)
        whole = pickle.dumps((optimizer, scheduler))
        states = pickle.dumps((values, optimizer.state_dict(), scheduler.state_dict()))
        expected = train(optimizer, scheduler)
        entries["trainings"][name], entries["states"][name] = (whole, expected), (states, expected)
    with lzma.open(path, "wb") as file:
        pickle.dump(entries, file)
