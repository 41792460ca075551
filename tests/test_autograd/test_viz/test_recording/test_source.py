import weakref

import autograd as ag


def test_drawing_does_not_keep_the_callers_variables_alive():
    large = ag.zeros(100)
    reference = weakref.ref(large)
    ag.draw(ag.Value(1.0) * 2)
    del large
    assert reference() is None


def test_drawing_leaves_the_callers_own_locals_alone():
    size = 3
    settings = locals()
    ag.draw(ag.Value(1.0) * 2)
    assert settings["size"] == size
