"""A family's job in numbagrad, PyTorch and ONNX Runtime."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.families.family import Family, Task
from benchmarks.peers import COMPILED, INDUCTOR, OURS, TORCH, TUNED, Job, eager, excerpt, onnx

CHECKED_STEPS = 3  # so that a compiler's replays are compared too, and not only its first call


def started(run: Callable[[], Any], state: Callable[[], Sequence[Any]] = tuple, set_up: float = 0) -> Job:
    """The job whose results are the outputs of the first steps, and the `state` after them."""
    start = time.perf_counter()
    outputs = [run()]
    first_seconds = time.perf_counter() - start + set_up
    outputs += [run() for _ in range(CHECKED_STEPS - 1)]
    return Job(run, [excerpt(array) for array in (*outputs, *state())], first_seconds=first_seconds)


def eager_job(side: str, family: Family, seed: int) -> Job:
    """numbagrad or PyTorch, plain or compiled."""
    torch = eager.library(side)
    task = family.task(torch, seed)
    batch = [torch.tensor(array) for array in task.batch]
    if side in (TUNED, INDUCTOR):
        batch = [_channels_last(torch, tensor) for tensor in batch]
        for parameter in task.model.parameters():
            parameter.data = _channels_last(torch, parameter.data)
    job = (_training if task.losses else _inference)(torch, side, task, batch)
    return job._replace(flops=count_flops(torch, task)) if side == OURS and family.group != "small" else job


def _channels_last(torch: Any, tensor: Any) -> Any:
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.contiguous(memory_format=layouts.get(tensor.ndim, torch.contiguous_format))


def _training(torch: Any, side: str, task: Task, batch: Sequence[Any]) -> Job:
    turns, clip, fused = [], task.clip, True if side in (TUNED, INDUCTOR) else None
    for part, loss_of in task.losses.items():
        parameters = list(task.model.get_submodule(part).parameters())
        optimizer = torch.optim.Adam(parameters, task.learning_rate, fused=fused)
        # PyTorch's graph would break at `backward` anyway. It compiles the backward pass with the loss.
        turns.append((torch.compile(loss_of) if side == INDUCTOR else loss_of, parameters, optimizer))

    def step(*batch: Any) -> Any:
        for loss_of, parameters, optimizer in turns:
            optimizer.zero_grad()
            loss = loss_of(*batch)
            loss.backward()
            if clip:
                torch.nn.utils.clip_grad_norm_(parameters, clip)
            optimizer.step()
        return loss

    def mean_gradients() -> list[np.ndarray]:
        states = {id(p): optimizer.state[p] for _, parameters, optimizer in turns for p in parameters}
        # Sharing a tensor itself with NumPy would fix its memory order for the steps that are timed.
        means = [states[id(p)]["exp_avg"].clone() for _, p in sorted(task.model.named_parameters())]
        return list(map(np.asarray, means))

    run = torch.compile(step) if side == COMPILED else step
    return started(lambda: run(*batch).item(), mean_gradients)


def _inference(torch: Any, side: str, task: Task, batch: Sequence[Any]) -> Job:
    if side == INDUCTOR:
        from torch._inductor import config

        config.freezing = True  # folds batch norms and packs weights
    model = task.model.eval()
    model = torch.compile(model) if side in (COMPILED, INDUCTOR) else model

    def run() -> Any:
        with torch.inference_mode():
            return model(*batch)

    return started(run)


def count_flops(torch: Any, task: Task) -> int:
    """Twice the multiply-adds of a step's linear, convolutional and recurrent layers, and of attention."""
    nn, total = torch.nn, task.attention * (3 if task.losses else 1)

    def count(layer: Any, inputs: Any, output: Any) -> None:
        nonlocal total
        (x,) = inputs
        if isinstance(layer, nn.LSTM):
            products = math.prod(x.shape[:2]) * sum(p.numel() for p in layer.parameters() if p.ndim == 2)
        else:
            products = (x if isinstance(layer, nn.ConvTranspose2d) else output).numel() * layer.weight[
                0
            ].numel()
        total += products * (1 + torch.is_grad_enabled() * (1 + x.requires_grad))

    kinds = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.LSTM
    hooks = [layer.register_forward_hook(count) for layer in task.model.modules() if isinstance(layer, kinds)]
    with torch.set_grad_enabled(bool(task.losses)):
        for forward in task.losses.values() or [task.model]:
            forward(*map(torch.tensor, task.batch))
    for hook in hooks:
        hook.remove()
    return 2 * total


def onnx_job(family: Family, seed: int) -> Job:
    """ONNX Runtime, on PyTorch's export. Its first result includes making the session, but not the export."""
    torch = eager.library(TORCH)
    task = family.task(torch, seed)
    run = onnx.session(task.model, [torch.tensor(array) for array in task.batch])
    return started(lambda: run(*task.batch)[0], set_up=run.set_up)
