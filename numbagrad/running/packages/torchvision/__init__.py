"""What `import torchvision` finds in a child process of `numbagrad run`."""

import torch  # noqa: F401  (which replaces this module too)
