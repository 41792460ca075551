"""Overrides written for PyTorch take effect, and a subclass's own names have none."""

import copy
import dataclasses
import inspect
import io
import math

import pytest

import autograd as ag
import nn
import nn.functional as F
from nn import models
from tests.test_nn.test_module import Holder, scalar, unit

TINY = {"num_classes": 2, "width": 1 / 64, "small_stem": True}


def test_a_child_converts_what_it_loads():
    class Percent(nn.Linear):
        def _load_from_state_dict(self, state_dict, prefix, *args):
            state_dict[prefix + "weight"] = state_dict.pop(prefix + "percent") / 100
            super()._load_from_state_dict(state_dict, prefix, *args)
            self.seen = self.weight.item()

    model, given = Holder(layers=[Percent(1, 1, bias=False)]), {"layers.0.percent": ag.tensor([[50.0]])}
    model.load_state_dict(given)
    assert (model.layers[0].weight.item(), model.layers[0].seen) == (0.5, 0.5)
    assert list(given) == ["layers.0.percent"]


def test_a_failed_load_undoes_what_overrides_loaded():
    class Growing(nn.Module):
        def _load_from_state_dict(self, state_dict, prefix, *args):
            self.table.data = ag.zeros(state_dict[prefix + "table"].shape)
            self.added = scalar()
            super()._load_from_state_dict(state_dict, prefix, *args)

    model = Growing()
    model.table = nn.Parameter(ag.ones(1))
    with pytest.raises(RuntimeError, match="Missing key.*'added'"):
        model.load_state_dict({"table": ag.ones(3)})
    assert {name: t.tolist() for name, t in model.state_dict().items()} == {"table": [1]}


def test_a_child_chooses_what_it_saves():
    class Unbiased(nn.Linear):
        def state_dict(self, *args, prefix="", **kwargs):
            state = super().state_dict(*args, prefix=prefix, **kwargs)
            del state[prefix + "bias"]
            return state

    class Stamped(nn.Module):
        def _save_to_state_dict(self, destination, prefix, keep_vars):
            destination[prefix + "stamp"] = ag.ones(())

    assert list(nn.Sequential(Unbiased(1, 1), Stamped()).state_dict()) == ["0.weight", "1.stamp"]


def test_extra_state_goes_through_a_file():
    class Counting(nn.Module):
        count = 0

        def get_extra_state(self):
            return {"count": self.count}

        def set_extra_state(self, state):
            self.count = state["count"]

    source, target, file = nn.Sequential(Counting()), nn.Sequential(Counting()), io.BytesIO()
    source[0].count = 3
    ag.save(source.state_dict(), file)
    target.load_state_dict(ag.load(io.BytesIO(file.getvalue())))
    assert target[0].count == 3
    with pytest.raises(RuntimeError, match="Missing key.*'0._extra_state'"):
        target.load_state_dict({})


def test_a_layer_is_told_the_version_that_saved_it():
    class Versioned(nn.Module):
        _version = 3

        def _load_from_state_dict(self, state_dict, prefix, local_metadata, *args):
            self.saved_by = local_metadata.get("version")

    model = nn.Sequential(Versioned())
    model.load_state_dict(model.state_dict())
    assert model[0].saved_by == 3


def test_state_dict_hooks():
    model, seen = nn.Sequential(unit()), []
    layer = model[0]
    layer.register_state_dict_pre_hook(lambda module, prefix, keep_vars: seen.append(prefix))
    layer.register_state_dict_post_hook(
        lambda m, state, at, meta: state.update({"0.w": state.pop("0.weight")})
    )
    layer.register_load_state_dict_pre_hook(lambda m, state, *_: state.update({"0.weight": state.pop("0.w")}))
    model.register_load_state_dict_post_hook(lambda module, keys: keys.unexpected_keys.remove("old"))
    assert (list(model.state_dict()), seen) == (["0.w"], ["0."])
    model.load_state_dict({"0.w": ag.ones(2, 2), "old": ag.ones(1)})
    assert layer.weight.sum().item() == 4


def test_a_hook_can_ask_to_be_called_after_an_error():
    layer, seen = unit(), []
    layer.register_forward_hook(lambda *_: seen.append("only on success"))
    layer.register_forward_hook(lambda module, args, output: seen.append(output), always_call=True)
    with pytest.raises(RuntimeError):
        layer(ag.ones(3))
    assert seen == [None]


def test_a_child_casts_its_own_tensors():
    class WithTable(nn.Module):
        def _apply(self, fn):
            self.table = fn(self.table)
            return super()._apply(fn)

    child = WithTable()
    child.table = ag.ones(1)
    nn.Sequential(child).double()
    assert child.table.dtype == ag.float64


def test_a_child_hides_its_modules_and_stops_apply():
    class Sealed(Holder):
        def named_modules(self, memo=None, prefix="", remove_duplicate=True):
            yield prefix, self

        def apply(self, fn):
            return self

        def _get_name(self):
            return "Box"

    model, visited = Holder(a=Sealed(inner=unit()), b=unit()), []
    assert [name for name, _ in model.named_parameters()] == ["b.weight"]
    model.apply(visited.append)
    assert visited == [model.b, model]
    assert "(a): Box(" in repr(model)


def test_inside_apply_a_module_is_its_own_root():
    body, counts = unit(), []
    model = Holder(body=body, head=Holder(taps=[body]))
    model.apply(lambda module: counts.append(len(list(module.parameters()))))
    assert counts == [1, 1, 1]


def test_a_module_without_a_hash_is_listed():
    @dataclasses.dataclass
    class Settings(nn.Module):
        size: int

    assert len(list(nn.Sequential(Settings(1), Settings(1)).modules())) == 3


def test_a_parameter_s_subclass_may_be_built_in_new():
    class Tagged(nn.Parameter):
        def __new__(cls, data, tag):
            parameter = super().__new__(cls, data, requires_grad=False)
            parameter.tag = tag
            return parameter

    made = Tagged(ag.ones(1), tag="frozen")
    for parameter in (made, copy.deepcopy(made)):
        assert (parameter.tolist(), parameter.requires_grad, parameter.tag) == ([1], False, "frozen")


def test_set_submodule():
    model, new = Holder(body=nn.Sequential(unit()), layers=[unit()]), nn.ReLU()
    for name in ("body.0", "layers.0", "body.extra"):
        model.set_submodule(name, new)
    assert model.body[0] is model.layers[0] is model.body.extra is new
    with pytest.raises(AttributeError, match="'head'"):
        model.set_submodule("head", new, strict=True)


def test_a_slice_keeps_its_class():
    class Residual(nn.Sequential):
        def __init__(self, gain):
            super().__init__(nn.ReLU(), nn.Tanh())
            self.gain = gain

        def forward(self, x):
            return self.gain * x + super().forward(x)

    assert Residual(2)[:1](ag.tensor([-1.0, 1.0])).tolist() == [-2, 3]


def test_an_encoder_layer_s_own_attention_block():
    class Constant(nn.TransformerEncoderLayer):
        def _sa_block(self, x, attn_mask, key_padding_mask, is_causal=False):
            self.given = attn_mask.tolist(), is_causal
            return ag.ones_like(x)

    layer, x = Constant(2, 1, 2, norm_first=True), ag.randn(2, 1, 2)
    for parameter in layer.linear2.parameters():
        nn.init.zeros_(parameter)
    encoder = nn.TransformerEncoder(layer, 1)
    assert ag.equal(encoder(x, ag.tensor([[False, True], [False, False]])), x + 1)
    assert encoder.layers[0].given == ([[0, -math.inf], [0, 0]], True)
    encoder(x, ag.zeros(2, 2))
    assert encoder.layers[0].given == ([[0, 0], [0, 0]], False)


def test_an_empty_container_is_a_real_argument():
    empty = nn.Sequential()
    assert nn.Transformer(2, 1, 1, 1, 2, custom_encoder=empty).encoder is empty
    assert nn.BasicBlock(1, 2, downsample=empty).downsample is empty


def test_a_block_refuses_what_it_would_ignore():
    for options in ({"groups": 2}, {"dilation": 2}, {"downsample": nn.Identity(), "skip": False}):
        with pytest.raises(ValueError, match="BasicBlock"):
            nn.BasicBlock(2, 2, **options)


@pytest.mark.parametrize("block", [nn.BasicBlock(4, 4), nn.Bottleneck(4, 1)])
def test_a_block_uses_a_replaced_activation(block):
    block.relu = nn.Hardtanh(-2, -1)
    assert block(ag.randn(2, 4, 2, 2)).max().item() <= -1


def test_a_resnet_s_stages_and_pass_can_be_overridden():
    class Wider(nn.Bottleneck):
        pass

    class Features(models.ResNet):
        def _make_layer(self, block, planes, blocks, stride=1, dilate=False):
            return super()._make_layer(block, planes, blocks + 1, stride, dilate)

        def _forward_impl(self, x):
            return self.layer2(self.layer1(self.conv1(x)))

    model = Features(Wider, [1] * 4, zero_init_residual=True, replace_stride_with_dilation=[True] * 3, **TINY)
    assert [block.conv2.dilation[0] for block in (*model.layer2, *model.layer3)] == [1, 2, 2, 4]
    assert model(ag.randn(2, 3, 4, 4)).shape == (2, 8, 4, 4)
    assert (model.layer1[0].bn2.weight.item(), model.layer1[0].bn3.weight.any().item()) == (1, False)


def test_resnext_has_its_published_size():
    model = models.ResNet(nn.Bottleneck, [3, 4, 6, 3], groups=32, width_per_group=4)
    assert sum(parameter.numel() for parameter in model.parameters()) == 25_028_904


def test_googlenet_s_inner_methods():
    class Means(models.GoogLeNet):
        def _forward(self, x):
            return x.mean((2, 3)), None, None

    model = Means(aux_logits=False, transform_input=True, **TINY)
    assert model(ag.zeros(1, 3, 1, 1))[0].tolist() == pytest.approx([-0.03, -0.088, -0.188], abs=1e-6)


def test_a_subclass_s_slope_is_its_own():
    class Steep(nn.Sigmoid):
        def __init__(self):
            super().__init__()
            self.slope = 2

        def forward(self, x):
            return super().forward(self.slope * x)

    assert Steep()(ag.ones(())).item() == F.sigmoid(ag.tensor(2.0)).item()


INNOCENT = [
    "function", "_function", "rank", "_rank", "mode", "value", "gates", "_kind", "_step", "_run", "_start",
    "_use", "_project", "_window", "_residual", "normalize", "input_ranks", "skip", "attentions", "_values",
    "_items", "_set", "_like", "_spans", "_borders", "_check_input", "_check_shapes", "_split_heads",
    "_merge_masks", "_directions", "state_sizes", "_repr_fields", "_call_hooks", "_find_member",
    "substituted",
]  # fmt: skip


@pytest.mark.parametrize(
    ("kind", "args", "shape", "pytorch_has"),
    [
        (nn.Conv1d, (2, 2, 1, 1, 1, 1, 1, True, "reflect"), (2, 2, 2), ()),
        (nn.BatchNorm1d, (2,), (2, 2), ()),
        (nn.AvgPool1d, (2,), (2, 2, 2), ()),
        (nn.MaxPool1d, (2,), (2, 2, 2), ()),
        (nn.ReflectionPad1d, (1,), (2, 2, 2), ()),
        (nn.LSTM, (2, 2), (2, 2, 2), ("mode",)),
        (nn.GRUCell, (2, 2), (2, 2), ()),
        (nn.TransformerEncoderLayer, (2, 1, 2), (2, 2, 2), ()),
        (nn.BasicBlock, (2, 2), (2, 2, 2, 2), ()),
        (nn.Sequential, (nn.Tanh(),), (2,), ()),
    ],
)
def test_a_subclass_s_own_names_change_nothing(kind, args, shape, pytorch_has):
    def result(cls):
        ag.manual_seed(0)
        layer = cls(*args)
        for name in names if cls is not kind else ():
            assert inspect.getattr_static(layer, name) is None
        return str(ag.func.functional_call(layer, {}, ag.randn(shape))), layer.extra_repr()

    names = set(INNOCENT) - set(pytorch_has)
    assert result(type("Mine", (kind,), dict.fromkeys(names))) == result(kind)
