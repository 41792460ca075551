"""Normal distributions over vectors."""

from __future__ import annotations

import math

import autograd as ag
from autograd import Tensor
from nn.distributions import constraints
from nn.distributions.base import Distribution, Shape
from nn.distributions.continuous import LOG_ROOT_TWO_PI
from nn.distributions.utils import lazy_property


def whitened(lower: Tensor, vectors: Tensor) -> Tensor:
    """`inverse(lower) @ vector` for each vector. Those that share a matrix are solved for together."""
    shape = (*ag.broadcast_shapes(vectors.shape[:-1], lower.shape[:-2]), lower.shape[-1])
    front = len(shape) + 1 - lower.ndim
    columns = vectors.expand(shape).reshape(math.prod(shape[:front]), *shape[front:]).movedim(0, -1)
    return ag.linalg.solve_triangular(lower, columns, upper=False).movedim(-1, 0).reshape(shape)


def log_det_of_triangle(lower: Tensor) -> Tensor:
    """The logarithm of a Cholesky factor's determinant."""
    return lower.diagonal(0, -2, -1).log().sum(-1)


class NormalVectors(Distribution):
    """What follows from `loc` and a Cholesky factor of the covariance."""

    support, has_rsample = constraints.real_vector, True
    loc: Tensor
    _unbroadcasted_scale_tril: Tensor

    mean = mode = property(lambda self: self.loc)
    variance = property(lambda self: self._unbroadcasted_scale_tril.square().sum(-1).expand(self.loc.shape))

    def __for_each__(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self.loc.shape, matrix.shape[-1])

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The covariance's Cholesky factor."""
        return self.__for_each__(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self.__for_each__(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The covariance's inverse."""
        return self.__for_each__(ag.cholesky_inverse(self._unbroadcasted_scale_tril))

    def __distance__(self, offsets: Tensor) -> Tensor:
        """The square of Mahalanobis' distance."""
        return whitened(self._unbroadcasted_scale_tril, offsets).square().sum(-1)

    def __log_volume__(self) -> Tensor:
        """Half the logarithm of the covariance's determinant."""
        return log_det_of_triangle(self._unbroadcasted_scale_tril)

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self.__distance__(self.__checked__(value) - self.loc)
        return -0.5 * distance - (self.__log_volume__() + self.loc.shape[-1] * LOG_ROOT_TWO_PI)

    def entropy(self) -> Tensor:
        return (self.__log_volume__() + self.loc.shape[-1] * (0.5 + LOG_ROOT_TWO_PI)).expand(self.batch_shape)


def _batch_of(name: str, loc: Tensor, matrix: Tensor, *others: Shape) -> Shape:
    if loc.ndim < 1 or matrix.ndim < 2 or matrix.shape[-2] != loc.shape[-1]:
        raise ValueError(f"{name}: a matrix of shape {matrix.shape} does not fit a loc of shape {loc.shape}")
    return ag.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2], *others)


def _times(matrix: Tensor, vectors: Tensor) -> Tensor:
    return (vectors[..., None, :] @ matrix.mT)[..., 0, :]


class MultivariateNormal(NormalVectors):
    """Normal vectors of mean `loc`, given one of the covariance, its inverse and its Cholesky factor."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        choices = zip(
            list(self.arg_constraints)[1:], (covariance_matrix, precision_matrix, scale_tril), strict=False
        )
        given = [(name, matrix) for name, matrix in choices if matrix is not None]
        if len(given) != 1:
            raise ValueError(
                "MultivariateNormal takes one of covariance_matrix, precision_matrix and scale_tril"
            )
        name, matrix = given[0]
        batch = _batch_of("MultivariateNormal", loc, matrix)
        self.loc = loc.expand(*batch, -1)
        setattr(self, name, matrix)  # checked once, however many share it
        super().__init__(batch, loc.shape[-1:], validate_args)
        setattr(self, name, self.__for_each__(matrix))
        if precision_matrix is not None:
            # The factor of the reversed matrix gives precision = U U', and the inverse of U' is lower.
            upper = ag.linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1)
            matrix = ag.linalg.solve_triangular(upper.mT, ag.eye(loc.shape[-1], dtype=loc.dtype), upper=False)
        self._unbroadcasted_scale_tril = matrix if covariance_matrix is None else ag.linalg.cholesky(matrix)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = ag.randn(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.loc + _times(self._unbroadcasted_scale_tril, noise)


class LowRankMultivariateNormal(NormalVectors):
    """Normal vectors with the covariance `cov_factor @ cov_factor.mT + diag(cov_diag)`."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        batch = _batch_of("LowRankMultivariateNormal", loc, cov_factor, cov_diag.shape[:-1])
        self.loc = loc.expand(*batch, -1)
        self.cov_factor, self.cov_diag = self.__for_each__(cov_factor), cov_diag.expand(self.loc.shape)
        super().__init__(batch, loc.shape[-1:], validate_args)
        # Woodbury's identity needs only this small matrix's factor.
        self.__scaled = cov_factor.mT / cov_diag[..., None, :]
        self.__small = ag.linalg.cholesky(
            ag.eye(cov_factor.shape[-1], dtype=loc.dtype) + self.__scaled @ cov_factor
        )

    variance = property(lambda self: self.cov_factor.square().sum(-1) + self.cov_diag)

    @lazy_property
    def _unbroadcasted_scale_tril(self) -> Tensor:  # type: ignore[override]
        return ag.linalg.cholesky(self.cov_factor @ self.cov_factor.mT + self.cov_diag.diag_embed())

    def __distance__(self, offsets: Tensor) -> Tensor:
        explained = whitened(self.__small, _times(self.__scaled, offsets))
        return (offsets.square() / self.cov_diag).sum(-1) - explained.square().sum(-1)

    def __log_volume__(self) -> Tensor:
        return log_det_of_triangle(self.__small) + self.cov_diag.log().sum(-1) / 2

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape, rank = self._extended_shape(sample_shape), self.cov_factor.shape[-1]
        shared, own = (ag.randn(*shape[:-1], size, dtype=self.loc.dtype) for size in (rank, shape[-1]))
        return self.loc + _times(self.cov_factor, shared) + self.cov_diag.sqrt() * own
