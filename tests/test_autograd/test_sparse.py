"""Sparse tensors outside the table of ops."""

import copy
import pickle

import numpy as np
import pytest

import autograd as ag
import nn
import optim
from tests.test_autograd.test_compiler.comparing import same_as_plain

DENSE = [[0.0, 0.0, 2.0], [0.0, 0.0, 0.0], [4.0, 0.0, 0.0]]


def example(**options):
    return ag.sparse_coo_tensor([[2, 0, 2], [0, 2, 0]], [1.0, 2.0, 3.0], **options)


def adjacency(nodes=40, edges=300):
    return ag.sparse_coo_tensor(ag.randint(nodes, (2, edges)), ag.rand(edges), (nodes, nodes))


def test_its_parts():
    x = example()
    assert (x.shape, x._nnz(), x.is_sparse, x.layout, x.is_coalesced()) == (
        (3, 3),
        3,
        True,
        ag.sparse_coo,
        False,
    )
    with pytest.raises(RuntimeError, match="coalesce"):
        x.values()
    assert (x.coalesce().indices().tolist(), x.coalesce().values().tolist()) == ([[0, 2], [2, 0]], [2, 4])
    rows = x.to_sparse_csr()
    assert (rows.crow_indices().tolist(), rows.col_indices().tolist()) == ([0, 1, 1, 2], [2, 0])
    assert rows.is_sparse_csr and rows.to_sparse_coo().is_sparse and ag.is_tensor(rows)


def test_every_way_to_make_one():
    indices, values = ag.tensor([[0, 2], [2, 0]]), ag.tensor([2.0, 4.0])
    for x in (
        ag.sparse.FloatTensor(indices, values, ag.Size([3, 3])),
        ag.sparse_coo_tensor(indices.numpy().astype(np.int32), [2, 4], dtype=ag.float32),
        ag.sparse_csr_tensor([0, 1, 1, 2], [2, 0], values),
        ag.tensor(DENSE).to_sparse(),
        ag.tensor(DENSE).to_sparse_csr(),
        ag.sparse_coo_tensor(size=(3, 3)) + example(),
        ag.sparse.FloatTensor(3, 3) + example().to_sparse_csr().T.T,
        example().double().float().to("cpu"),
    ):
        assert (x.to_dense().tolist(), x.dtype) == (DENSE, ag.float32)
    assert isinstance(example(), ag.sparse.FloatTensor) and not isinstance(values, ag.sparse.FloatTensor)


@pytest.mark.parametrize("starts", [[1, 1, 2], [0, 1, 1], [0, 3, 2], [0, 2], [0.0, 1.0, 2.0]])
def test_rows_that_do_not_add_up_are_refused(starts):
    with pytest.raises(RuntimeError, match="sparse_csr_tensor"):
        ag.sparse_csr_tensor(starts, [0, 1], [1.0, 2.0], (2, 2))


def test_later_writes_to_the_indices_cannot_take_it_out_of_its_size():
    indices = ag.tensor([[0], [1]])
    x = ag.sparse_coo_tensor(indices, [1.0], (2, 2))
    indices += 100
    x._indices().add_(100)
    assert (x @ ag.ones(2, 300))[:, 0].tolist() == [1, 0]


def test_a_huge_matrix_is_never_made_dense():
    n = 2**40
    x = ag.sparse_coo_tensor([[n - 1, 5, n - 1], [0, n - 1, 0]], [1.0, 2.0, 3.0], (n, n))
    assert (x.t() * 2 + x.t()).coalesce().values().tolist() == [12, 6]
    assert (x @ x).values().tolist() == [8]


@pytest.mark.parametrize(
    "use",
    [
        ag.exp,
        ag.softmax,
        ag.Tensor.numpy,
        ag.Tensor.tolist,
        nn.Parameter,
        lambda x: x + 1,
        lambda x: 1 / x,
        lambda x: x[0],
        lambda x: x.reshape(-1),
        lambda x: x.zero_(),
        lambda x: ag.cat([x, x]),
        ag.func.grad(ag.sum),
    ],
)
def test_what_needs_a_dense_tensor_says_so(use):
    with pytest.raises((RuntimeError, TypeError), match="dense"):
        use(example(), 0) if use is ag.softmax else use(example())


def test_the_gradient_of_a_sparse_leaf_lies_at_its_places():
    x, weights = example(requires_grad=True), ag.arange(9.0).reshape(3, 3)
    (x @ ag.eye(3) * weights).sum().backward()
    assert x.is_leaf and x.grad.to_dense().tolist() == [[0, 0, 2], [0, 0, 0], [6, 0, 0]]
    x.grad = None
    assert x.grad is None and not x.detach().requires_grad


def test_requiring_grad_leaves_the_given_values_alone():
    values = ag.ones(1)
    assert ag.sparse_coo_tensor([[0]], values, requires_grad=True).requires_grad and not values.requires_grad


def test_a_function_may_take_and_save_one():
    class Product(ag.Function):
        @staticmethod
        def forward(ctx, fixed, values, x):
            matrix = ag.sparse_coo_tensor(fixed._indices(), values, fixed.shape)
            ctx.save_for_backward(matrix, x)
            return matrix @ x

        @staticmethod
        def backward(ctx, grad):
            matrix, x = ctx.saved_tensors
            return None, (grad @ x.T)[tuple(matrix._indices())], matrix.t().matmul(grad)

    values, x = (ag.randn(shape, dtype=ag.float64, requires_grad=True) for shape in [(3,), (3, 2)])
    assert ag.gradcheck(Product.apply, (example(), values, x))
    assert ag.gradcheck(lambda x: ag.checkpoint(ag.mm, example(), x.exp()), (x,))
    with pytest.raises(TypeError, match="values"):
        Product.apply(example(requires_grad=True), values, x)


def test_the_number_of_threads_changes_no_bit():
    matrix, x, before = adjacency(500, 9000), ag.randn(500, 70), ag.get_num_threads()
    try:
        results = [ag.set_num_threads(count) or matrix @ x for count in (1, 2, 7)]
    finally:
        ag.set_num_threads(before)
    assert all(result.equal(results[0]) for result in results)


def test_printing():
    assert repr(example().coalesce()).splitlines() == [
        "tensor(indices=tensor([[0, 2],",
        "                       [2, 0]]),",
        "       values=tensor([2., 4.]),",
        "       size=(3, 3), nnz=2, layout=sparse_coo)",
    ]


class GraphConvolution(nn.Module):
    def __init__(self, matrix):
        super().__init__()
        self.register_buffer("matrix", matrix)
        self.linear = nn.Linear(matrix.shape[0], 8)

    def forward(self, x):
        return ag.spmm(self.matrix, self.linear(x))


@pytest.mark.parametrize("suffix", [".safetensors", ".pt"])
@pytest.mark.parametrize("layout", [ag.sparse_coo, ag.sparse_csr])
def test_a_buffer_is_saved_loaded_cast_and_copied(suffix, layout, tmp_path):
    model, other = (GraphConvolution(adjacency().to_sparse(layout=layout)) for _ in range(2))
    ag.save(model.state_dict(), tmp_path / f"model{suffix}")
    with pytest.raises(RuntimeError, match="Missing"):
        other.load_state_dict({"matrix": model.matrix})
    assert not other.matrix.equal(model.matrix)
    other.load_state_dict(ag.load(tmp_path / f"model{suffix}"))
    features = adjacency()
    for twin in other, copy.deepcopy(model), pickle.loads(pickle.dumps(model)), copy.deepcopy(model).double():
        assert twin.matrix.layout == layout
        assert ag.allclose(twin(features), model(features.to_dense()), atol=1e-5)


def test_a_drawing(tmp_path):
    with ag.record():
        loss = GraphConvolution(adjacency())(adjacency()).sum()
        loss.backward()
    ag.draw(loss).save(tmp_path / "graph.html")
    assert "sparse_mm" in (tmp_path / "graph.html").read_text(encoding="utf-8")


@same_as_plain(replays=3)
def test_a_compiled_step(compile):
    model, weights = GraphConvolution(adjacency()), nn.Parameter(ag.rand(200))
    optimizer = optim.SGD([*model.parameters(), weights], lr=0.01)

    @compile
    def step(features, edges):
        optimizer.zero_grad()
        learnt = ag.sparse_coo_tensor(edges, weights, (40, 40))
        loss = (learnt.t() @ model(features).tanh()).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    for i in range(9):
        if i == 5:
            model.matrix.copy_(adjacency())
        yield step(adjacency(), ag.randint(40, (2, 200))), model.linear, weights
    with pytest.raises(RuntimeError, match="index"):
        step(adjacency(), ag.full((2, 200), 40))
