from autograd.viz.scene.picture import Scale


def test_the_scale_spreads_the_norms_over_its_five_steps():
    norms = [10.0**power for power in range(-9, 1)]
    assert {Scale(norms).level(norm) for norm in norms} == {0, 1, 2, 3, 4}
    assert Scale([0.005, 0.5]).labels() == ["< 0.01", "0.01 – 0.03", "0.03 – 0.1", "0.1 – 0.3", "≥ 0.3"]
