import copy

import autograd as ag
import nn


class Product(nn.Module):
    def forward(self, a, b, offset=0):
        return a * b + offset, a + b


def test_forward_hooks_replace_arguments_and_outputs_until_removed():
    layer = nn.Identity()
    first = layer.register_forward_pre_hook(lambda module, args: args[0] + 1)
    layer.register_forward_hook(lambda module, args, output: output * 10)
    with layer.register_forward_hook(lambda module, args, output: output + 5, prepend=True):
        assert layer(1) == 70
    first.remove()
    first.remove()
    assert layer(1) == copy.deepcopy(layer)(1) == 10


def test_hooks_with_keywords():
    layer, seen = Product(), []
    layer.register_forward_pre_hook(lambda module, args, kwargs: (args, {"offset": 100}), with_kwargs=True)
    layer.register_forward_hook(lambda *given: seen.append(given), with_kwargs=True)
    layer(2, 3)
    assert seen == [(layer, (2, 3), {"offset": 100}, (106, 5))]


def test_a_backward_hook_sees_all_gradients_at_once_and_may_replace_them():
    layer, seen = Product(), []

    def hook(module, grad_input, grad_output):
        seen.append([None if grad is None else grad.item() for grad in grad_input + grad_output])
        return grad_input[0] * 10, None

    layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 2, grads[1]))
    layer.register_full_backward_hook(hook)
    a = ag.tensor(3.0, requires_grad=True)
    product, total = layer(a, ag.tensor(5.0))
    (product + 7 * total).backward()
    assert seen == [[17, None, 2, 7]]
    assert a.grad.item() == 170


def test_a_backward_hook_on_a_first_layer_before_an_in_place_one():
    model, seen = nn.Sequential(nn.Linear(1, 2, bias=False), nn.ReLU(inplace=True)), []
    model.load_state_dict({"0.weight": ag.tensor([[1.0], [-1.0]])})
    model[0].register_full_backward_hook(
        lambda module, grad_input, grad_output: seen.extend(grad_input + grad_output)
    )
    model(ag.tensor([3.0])).sum().backward()
    assert (seen[0], seen[1].tolist(), model[0].weight.grad.tolist()) == (None, [1, 0], [[3], [0]])
