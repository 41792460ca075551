import autograd as ag
import nn


def test_the_table():
    model = nn.Sequential(
        nn.Linear(100, 20), nn.Sequential(nn.BatchNorm1d(20).requires_grad_(False), nn.ReLU())
    )
    model[1][1].eval()
    assert str(nn.summary(model, (1, 100))).splitlines() == [
        "name  layer        output   parameters",
        "--------------------------------------",
        "0     Linear       (1, 20)       2,020",
        "1.0   BatchNorm1d  (1, 20)          40",
        "1.1   ReLU         (1, 20)           0",
        "--------------------------------------",
        "2,060 parameters, 2,020 trainable, 0.01 MB",
    ]
    assert [module.training for module in model.modules()] == [True, True, True, True, False]
    assert model[1][0].num_batches_tracked.item() == 0


def test_rows_add_up_at_any_depth():
    model = nn.models.cifar_resnet(8, width=0.25)
    total = sum(parameter.numel() for parameter in model.parameters())
    for depth in (1, 2, None):
        assert sum(row.parameters for row in nn.summary(model, depth=depth).rows) == total
    assert [row.name for row in nn.summary(model, depth=1).rows] == list(model._modules)


def test_example_inputs_shared_weights_and_several_outputs():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False), nn.GRU(5, 2, bias=False))
    model[1].weight = model[0].weight
    rows = nn.summary(model, ag.tensor([1, 2, 3, 4])).rows
    assert [(row.output, row.parameters) for row in rows] == [
        ((4, 3), 15),
        ((4, 5), 0),
        ([(4, 2), (1, 2)], 42),
    ]
