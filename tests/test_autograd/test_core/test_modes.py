from concurrent.futures import ThreadPoolExecutor

import pytest

import autograd as ag
from tests.test_autograd.test_core.helpers import leaf


def tracked():
    return (leaf([1.0]) * 2).requires_grad


@pytest.mark.parametrize("mode", [ag.no_grad, ag.inference_mode, lambda: ag.set_grad_enabled(False)])
def test_blocks_nest_and_end_on_an_error(mode):
    with pytest.raises(KeyError), mode():
        assert not tracked()
        with ag.enable_grad():
            assert tracked()
        assert not (ag.Value(1.0) * 2).requires_grad
        raise KeyError
    assert tracked()


@pytest.mark.parametrize(
    "decorate", [ag.no_grad, ag.no_grad(), ag.inference_mode, lambda f: ag.set_grad_enabled(False)(f)]
)
def test_decorators(decorate):
    function = decorate(tracked)
    assert tracked()
    assert not function()
    assert tracked()


def test_set_grad_enabled_as_a_plain_call():
    ag.set_grad_enabled(False)
    inside = tracked()
    ag.set_grad_enabled(True)
    assert not inside


def test_the_mode_belongs_to_a_thread():
    with ag.no_grad(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(tracked).result()


def test_a_generator_has_the_mode_only_while_it_runs():
    @ag.no_grad()
    def generate():
        try:
            sent = yield tracked()
            yield sent, tracked()
        except KeyError:
            yield "caught", tracked()

    generator = generate()
    assert next(generator) is False
    assert tracked()
    assert generator.send(5) == (5, False)
    assert generator.throw(KeyError()) == ("caught", False)
    generator.close()
    assert tracked()


def test_anomaly_detection_can_be_switched_or_set_for_a_block():
    x = ag.tensor([-1.0], requires_grad=True)
    with ag.set_detect_anomaly(True):
        with pytest.raises(ag.viz.AnomalyError, match="sqrt"):
            x.sqrt()
        ag.set_detect_anomaly(False)
        assert x.sqrt().isnan()
        ag.set_detect_anomaly(True)
    assert x.sqrt().isnan()


def test_hints_are_accepted_and_a_misspelt_one_is_not():
    ag.use_deterministic_algorithms(True, warn_only=True)
    ag.set_float32_matmul_precision("medium")
    assert (ag.full((1, 1), 1 + 2**-20) @ ag.ones(1, 1)).item() == 1 + 2**-20
    with pytest.raises(ValueError, match="low"):
        ag.set_float32_matmul_precision("low")
