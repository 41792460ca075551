"""`torch.utils.hooks`: the type of what registering a module's hook returns."""

from nn.hooks import Hook

RemovableHandle = Hook
