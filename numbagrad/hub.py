"""`torch.hub` and `torch.utils.model_zoo`, as far as they fetch weights. Nothing here fetches code."""

import hashlib
import os
import re
import urllib.parse
from pathlib import Path
from typing import Any

import autograd as ag

_chosen: list[str] = []


def get_dir() -> str:
    """The folder that downloads go to. It is PyTorch's, so what that has fetched is found."""
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    usual = os.path.join(os.environ.get("TORCH_HOME", os.path.join(cache, "torch")), "hub")
    return os.path.expanduser(_chosen[-1] if _chosen else usual)


def set_dir(d: str | os.PathLike) -> None:
    """Choose that folder."""
    _chosen[:] = [os.fspath(d)]


def load_state_dict_from_url(
    url: str,
    model_dir: str | os.PathLike | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """Download a file of weights, once, and open it. No code in it runs, whatever `weights_only` is.

    With `check_hash`, its SHA-256 must start with the digits in a name such as `resnet18-f37072fd.pth`.
    """
    import pooch

    name = file_name or os.path.basename(urllib.parse.urlparse(url).path)
    path = Path(model_dir or Path(get_dir(), "checkpoints"), name)
    if not path.exists():
        pooch.retrieve(url, None, path.name, path.parent, progressbar=progress)
    if check_hash and (wanted := re.search(r"-([0-9a-f]+)\.", name)):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if not digest.startswith(wanted[1]):
            raise RuntimeError(
                f"{path} has the SHA-256 {digest}, not {wanted[1]}...: delete it, and try again"
            )
    return ag.load(path)


load_url = load_state_dict_from_url
