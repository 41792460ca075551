import torch

# Its threads spin while they wait, which is very slow where several test processes share the cores.
torch.set_num_threads(1)
