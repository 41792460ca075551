"""Limited-memory BFGS (Liu and Nocedal 1989)."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograd.core.modes import enable_grad
from optim.line_search import Point, strong_wolfe
from optim.optimizer import Group, Optimizer, Params, State, check_range, parameters_of
from optim.parameters import as_floats, assign, gradient_of, values_of


def newton_direction(gradient: np.ndarray, steps: list[np.ndarray], changes: list[np.ndarray]) -> np.ndarray:
    """Minus the inverse Hessian times the gradient, by the two-loop recursion.

    The Hessian is known only from `steps` s and the `changes` y that they made in the gradient.
    """
    q, history = -gradient, []
    for s, y in zip(steps[::-1], changes[::-1], strict=True):
        rho = 1 / (y @ s)
        alpha = rho * (s @ q)
        q -= alpha * y
        history.append((s, y, rho, alpha))
    if steps:
        q *= (changes[-1] @ steps[-1]) / (changes[-1] @ changes[-1])
    for s, y, rho, alpha in history[::-1]:
        q += (alpha - rho * (y @ q)) * s
    return q


@np.errstate(all="ignore")
def _propose(group: Group, state: State, gradient: np.ndarray) -> tuple[np.ndarray, float]:
    """Learn the curvature along the last step, and return the next direction and its length."""
    steps, changes, t = state.setdefault("steps", []), state.setdefault("changes", []), float(group["lr"])
    state["n_iter"] = state.get("n_iter", 0) + 1
    if state["n_iter"] == 1:
        t *= min(1.0, 1 / float(np.abs(gradient).sum()))
    if (s := state.pop("last_step", None)) is not None and (y := gradient - state["gradient"]) @ s > 1e-10:
        steps.append(s)
        changes.append(y)
        del steps[: -group["history_size"]], changes[: -group["history_size"]]
    state["gradient"] = gradient
    return newton_direction(gradient, steps, changes), t


class LBFGS(Optimizer):
    """A quasi-Newton method for full batches. It treats all its parameters as one vector.

    Each `step(closure)` makes up to `max_iter` iterations and about `max_eval` calls of `closure`. It stops
    early when no gradient exceeds `tolerance_grad`, or the step or the change in the loss falls below
    `tolerance_change`. `line_search_fn="strong_wolfe"` searches for each step's length, starting from `lr`.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Descend, calling `closure` for the loss and the gradients. Return its first loss."""
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that computes the gradients and returns the loss")
        group = self.param_groups[0]
        state, tolerance = self.state[group["params"][0]], group["tolerance_change"]
        objective = _Objective(group["params"], closure)
        first_loss, loss, gradient = objective.evaluate()

        for iteration in range(1, group["max_iter"] + 1):
            if _largest(gradient) <= group["tolerance_grad"]:
                break
            d, t = _propose(group, state, gradient)
            start = Point(0.0, loss, _dot(gradient, d), gradient)
            if start.slope > -tolerance:
                break
            x = objective.position()  # anew each time: a closure may clamp the parameters
            if group["line_search_fn"]:
                budget = group["max_eval"] - objective.calls
                t, loss, _, gradient = strong_wolfe(
                    objective.along(x, d), start, t, tolerance / _largest(d), budget
                )
            state["last_step"] = t * d
            objective.move_to(x + t * d)
            if iteration == group["max_iter"]:
                break
            if not group["line_search_fn"]:
                _, loss, gradient = objective.evaluate()
            if objective.calls >= group["max_eval"] or abs(t) * _largest(d) <= tolerance:
                break
            if abs(loss - start.loss) < tolerance:
                break
        state["func_evals"] = state.get("func_evals", 0) + objective.calls
        return first_loss

    def __check_group__(self, group: Group) -> None:
        if self.param_groups and self.param_groups[0]["params"] is not group["params"]:
            raise ValueError("LBFGS takes one group of parameters only")
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise ValueError(
                f'line_search_fn must be None or "strong_wolfe", not {group["line_search_fn"]!r}'
            )
        if group["history_size"] < 1:
            raise ValueError(f"history_size must be at least 1, not {group['history_size']}")
        for key in self.defaults.keys() - {"line_search_fn"}:
            check_range(key, group[key])

    def __state_mismatches__(self, p: Any, state: State) -> Iterator[str]:
        if unknown := state.keys() - {"steps", "changes", "last_step", "gradient", "n_iter", "func_evals"}:
            yield f"{', '.join(sorted(unknown))} belong to another kind of optimizer"
        if "gradient" not in state:  # only the first parameter's has one
            return
        if len(state["gradient"]) != (
            size := sum(as_floats(values_of(member)).size for member in parameters_of(self))
        ):
            yield f"it was saved for {len(state['gradient'])} values, and the parameters have {size}"


class _Objective:
    """The closure as a function of one flat vector."""

    def __init__(self, params: list[Any], closure: Callable[[], Any]) -> None:
        self.params, self.closure, self.calls = params, closure, 0

    def position(self) -> np.ndarray:
        return np.concatenate([as_floats(values_of(p)).ravel() for p in self.params])

    def move_to(self, x: np.ndarray) -> None:
        olds = [as_floats(values_of(p)) for p in self.params]
        news = np.split(x, np.cumsum([old.size for old in olds])[:-1])
        for p, old, new in zip(self.params, olds, news, strict=True):
            assign(p, new.reshape(old.shape))

    def evaluate(self) -> tuple[Any, float, np.ndarray]:
        """What the closure returns, that as a float, and the gradient."""
        self.calls += 1
        with enable_grad():
            loss = self.closure()
        parts = [np.zeros(p.shape, p.dtype) if (g := gradient_of(p)) is None else g for p in self.params]
        gradient = np.concatenate([as_floats(part) for part in parts], axis=None)
        return loss, loss.item() if hasattr(loss, "item") else float(loss), gradient

    def along(self, x: np.ndarray, d: np.ndarray) -> Callable[[float], Point]:
        def probe(t: float) -> Point:
            self.move_to(x + t * d)
            _, loss, gradient = self.evaluate()
            return Point(t, loss, _dot(gradient, d), gradient)

        return probe


@np.errstate(all="ignore")
def _dot(x: np.ndarray, y: np.ndarray) -> float:
    return float(x @ y)


def _largest(x: np.ndarray) -> float:
    return float(np.abs(x).max(initial=0))
