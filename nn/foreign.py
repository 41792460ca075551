"""A whole module that PyTorch pickled. Its attributes have our names, but it keeps its members apart."""

from typing import Any

from nn.members import BUFFER, MODULE, PARAMETER, UNSAVED_BUFFER

_MEMBERS = {"_parameters": PARAMETER, "_buffers": BUFFER, "_modules": MODULE}
_BOOKKEEPING = "_backend", "_is_full_backward_hook", "_non_persistent_buffers_set", "_flat_weight"


def from_pytorch(module: object, state: dict[str, Any]) -> dict[str, Any]:
    """A module's pickled state in our form. One of our own is returned as it is."""
    if not _MEMBERS.keys() <= state.keys():
        return state
    hooks = [
        name for name in state if name.startswith("_") and "_hooks" in name and isinstance(state[name], dict)
    ]
    if any(state[name] for name in hooks):
        raise NotImplementedError(f"a {type(module).__name__} with PyTorch's hooks: save its state_dict()")
    ours = {
        name: value
        for name, value in state.items()
        if name not in hooks and name not in _MEMBERS and not name.startswith(_BOOKKEEPING)
    }
    kinds = {name: kind for place, kind in _MEMBERS.items() for name in state[place]}
    kinds |= {name: UNSAVED_BUFFER for name in state.get("_non_persistent_buffers_set", ()) if name in kinds}
    members = {name: value for place in _MEMBERS for name, value in state[place].items()}
    if type(module).__module__ == "nn.layers.activation" and type(module).__name__ == "Sigmoid":
        ours["slope"] = 1.0  # a setting that only ours has
    return ours | members | {"__kinds__": kinds}
