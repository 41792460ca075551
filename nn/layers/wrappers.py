"""`DataParallel`, for scripts that would spread a batch over several GPUs."""

from typing import Any

from nn.module import Module


class DataParallel(Module):
    """Calls `module`, whose keys in a state dict start with "module.". Each op already uses all cores."""

    def __init__(
        self, module: Module, device_ids: Any = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module = module
        self.device_ids: list[int] = []

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)
