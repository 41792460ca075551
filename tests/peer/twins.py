"""Running one of our modules beside its twin in PyTorch."""

import numpy as np
import torch

import autograd as ag


def copy_state(source, target):
    library = torch if isinstance(target, torch.nn.Module) else ag
    assert list(source.state_dict()) == list(target.state_dict())
    target.load_state_dict({name: library.tensor(t.numpy()) for name, t in source.state_dict().items()})


def flattened(output):
    if isinstance(output, (tuple, list)):
        return [tensor for part in output for tensor in flattened(part)]
    return [] if output is None else [output]


def one_pass(library, module, args, kwargs):
    """Outputs, gradients and state, by name. A tuple stands for a random input, a list for several."""
    rng, leaves = np.random.default_rng(1), []

    def realise(item):
        if isinstance(item, tuple):
            leaves.append(library.tensor(rng.normal(size=item) * 2, requires_grad=True))
            return leaves[-1]
        if isinstance(item, list) and isinstance(item[0], tuple):
            return tuple(map(realise, item))
        return library.tensor(item) if isinstance(item, np.ndarray) else item

    module.zero_grad()
    outputs = flattened(module(*map(realise, args), **{name: realise(item) for name, item in kwargs.items()}))
    tracked = [output for output in outputs if output.requires_grad]
    if tracked:
        sum((output * library.tensor(rng.normal(size=output.shape))).sum() for output in tracked).backward()
    results = {f"output {i}": output for i, output in enumerate(outputs)}
    results |= {f"input {i}'s gradient": leaf.grad for i, leaf in enumerate(leaves)}
    results |= {f"{name}'s gradient": parameter.grad for name, parameter in module.named_parameters()}
    return {name: tensor.detach().numpy() for name, tensor in (results | module.state_dict()).items()}


def assert_same_pass(ours, theirs, args, kwargs):
    got, expected = one_pass(ag, ours, args, kwargs), one_pass(torch, theirs, args, kwargs)
    assert list(got) == list(expected)
    for name in expected:
        np.testing.assert_allclose(got[name], expected[name], 1e-6, 1e-9, err_msg=name, strict=True)
