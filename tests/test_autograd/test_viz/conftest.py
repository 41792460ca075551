import pytest

import autograd as ag


@pytest.fixture(autouse=True)
def _seeded():
    ag.manual_seed(0)
