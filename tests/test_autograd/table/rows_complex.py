"""The table's samples are real, so these rows give and take complex numbers as pairs of floats.

`test_complex.py` runs every other row on complex numbers.
"""

import operator
from functools import partial

import numpy as np

from tests.test_autograd.table.row import At, Row, S, T
from tests.test_autograd.table.rows_elementwise import INTEGERS

NORMS = None, "forward", "ortho"


def from_pairs(x):
    return x[..., 0] + 1j * x[..., 1]


def to_pairs(z):
    return np.stack([z.real, z.imag], -1) if np.iscomplexobj(z) else z


def in_pairs(name, reference, samples, bad=(), *, given=1, function=None, **options):
    """The row of a function whose first `given` arguments are complex. Its result may be too."""

    def call(library, *args, **kwargs):
        numbers = [library.view_as_complex(x.contiguous()) for x in args[:given]]
        named = partial(function, library) if function else operator.attrgetter(name.split()[0])(library)
        result = named(*numbers, *args[given:], **kwargs)
        return library.view_as_real(result.resolve_conj()) if result.is_complex() else result

    def in_numpy(*args, **kwargs):
        return to_pairs(reference(*map(from_pairs, args[:given]), *args[given:], **kwargs))

    options.setdefault("timed", [lambda m, n: S(*[T(m, n, 2) for _ in range(given)] or [T(m, n), T(m, n)])])
    return Row(name, in_numpy, samples, bad, call=call, **options)


ANY_SHAPE = [S(T(2)), S(T(3, 2)), S(T(2, 3, 2)), S(T(0, 2)).ours_only(), S(T(60, 50, 2))]
WITH_ZERO = [*ANY_SHAPE, S(At([[0, 0], [0, 2], [-1, 0]]))]
TWO_PARTS = [S(T(), T()), S(T(2, 3), T(3)), S(T(3), T(2, 1)), S(T(70, 80), T(70, 80))]


def transform(name, samples, bad=()):
    def reference(x, *lengths, dim=None, **options):
        if dim is not None or (name.endswith("n") and lengths):
            options["axis" if name.endswith("t") else "axes"] = (
                range(-len(*lengths), 0) if dim is None else dim
            )
        return getattr(np.fft, name)(x, *lengths, **options)

    parts = () if name.startswith("r") else (2,)
    return in_pairs(
        f"fft.{name}",
        reference,
        [S(T(*shape, *parts), *args, **options) for shape, args, options in samples],
        [S(T(*shape, *parts), *args, **options) for shape, args, options in bad],
        given=len(parts),
        timed=[
            lambda m, n: S(T(m + 1, n + 1, *parts)),
            lambda m, n: S(T(*map(power_of_two, (m, n)), *parts)),
        ],
    )


def power_of_two(n):
    return 1 << round(np.log2(n))


LINES = [
    *[((2, 6), (), {"norm": norm}) for norm in NORMS],
    *[((5,), (n,), {}) for n in (None, 1, 2, 3, 8, 11)],
    ((4, 2), (), {"dim": 0}),
    ((2, 3, 2), (5,), {"dim": -2}),
]
PLANES = [
    *[((2, 3, 4), (), {"norm": norm}) for norm in NORMS],
    ((4, 5), ((3, 7),), {}),
    ((3, 2, 4), (), {"dim": (2, 0)}),
    ((3, 2, 4), ((3, 5),), {"dim": (0, 1)}),
]
BAD_LINES = [
    ((3,), (0,), {}),
    ((0,), (), {}),
    ((), (), {}),
    ((3,), (), {"dim": 1}),
    ((3,), (), {"norm": "unit"}),
]
BAD_PLANES = [((3, 3), ((3,),), {"dim": (0, 1)}), ((3, 3), (), {"dim": (0, 0)}), ((3,), ((3, 3),), {})]


def centred(window, n_fft, length):
    window = np.ones(length or n_fft) if window is None else window
    before = (n_fft - len(window)) // 2
    return np.pad(window, (before, n_fft - len(window) - before))


def stft(x, n_fft, hop=None, length=None, window=None, center=True, pad_mode="reflect", **options):
    if center:
        mode = {"replicate": "edge", "circular": "wrap"}.get(pad_mode, pad_mode)
        x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2, n_fft // 2)], mode)
    starts, bins = range(0, x.shape[-1] - n_fft + 1, hop or n_fft // 4), np.arange(n_fft)
    frames = np.stack([x[..., i : i + n_fft] * centred(window, n_fft, length) for i in starts], -1)
    waves = np.exp(
        -2j
        * np.pi
        * np.outer(bins[: n_fft // 2 + 1] if options.get("onesided", True) else bins, bins)
        / n_fft
    )
    return waves @ frames / (n_fft**0.5 if options.get("normalized") else 1)


def istft(z, n_fft, hop, win_length=None, window=None, center=True, length=None, **options):
    norm, window = "ortho" if options.get("normalized") else None, centred(window, n_fft, win_length)
    frames = (np.fft.ifft if options.get("return_complex") else np.fft.irfft)(z, n_fft, -2, norm)
    whole = n_fft + hop * (z.shape[-1] - 1)
    signal, weights = np.zeros((*z.shape[:-2], whole), frames.dtype), np.zeros(whole)
    for i in range(z.shape[-1]):
        signal[..., i * hop : i * hop + n_fft] += frames[..., i] * window
        weights[i * hop : i * hop + n_fft] += window**2
    start = n_fft // 2 * center
    signal = (signal / weights)[..., start : start + length if length else whole - start]
    return np.pad(
        signal, [(0, 0)] * (signal.ndim - 1) + [(0, (length or signal.shape[-1]) - signal.shape[-1])]
    )


def taper(length):
    return T(length, low=0.5, high=1.5)


def frame_for(elements):
    return min(512, max(4, power_of_two(elements**0.5)))


def window(name, reference):
    def periodic(n, periodic=True):
        return reference(n + 1)[:-1] if periodic and n > 1 else reference(n)

    return Row(
        name,
        periodic,
        [S(0), S(1), S(6), S(5), S(6, False), S(5, periodic=False)],
        [S(-1), S(2.5)],
        call=lambda library, *args, **kwargs: getattr(library, name)(*args, **kwargs, dtype=library.float64),
    )


def frequencies(name):
    return Row(
        f"fft.{name}",
        getattr(np.fft, name),
        [S(1), S(4), S(5, 0.25)],
        [S(-1), S(2.5)],
        call=lambda library, *args: getattr(library.fft, name)(*args, dtype=library.float64),
    )


def shift(name):
    return Row(
        f"fft.{name}",
        lambda x, dim=None: getattr(np.fft, name)(x, dim),
        [S(T(3, 4)), S(T(5)), S(T(2, 3, 5), 1), S(T(2, 3, 5), dim=(-1, 0)), S(T(0, 3))],
        [S(T(3), 1)],
    )


ROWS = [
    in_pairs("complex", lambda x, y: x + 1j * y, TWO_PARTS, [S(T(2), T(3)), S(INTEGERS, INTEGERS)], given=0),
    in_pairs(
        "polar",
        lambda r, t: r * np.exp(1j * t),
        [S(T(*s.slots[0].shape, low=0.1), s.slots[1]) for s in TWO_PARTS],
        [S(INTEGERS, INTEGERS)],
        given=0,
        timed=[lambda m, n: S(T(m, n, low=0.1), T(m, n))],
    ),
    in_pairs("real", np.real, ANY_SHAPE, view=True),
    in_pairs("imag", np.imag, ANY_SHAPE, view=True),
    in_pairs("view_as_real", to_pairs, ANY_SHAPE, view=True),
    in_pairs(
        "view_as_complex",
        lambda z: z,
        ANY_SHAPE,
        [S(T(3)), S(T()), S(INTEGERS[:, :2])],
        function=lambda _, z: z,
        view=True,
    ),
    in_pairs("conj", np.conj, ANY_SHAPE),
    in_pairs("resolve_conj", lambda z: z, ANY_SHAPE[:2], view=True),
    in_pairs("adjoint", lambda z: z.conj().mT, [S(T(2, 3, 2)), S(T(2, 1, 3, 2))]),
    in_pairs("abs of complex numbers", np.abs, WITH_ZERO),
    in_pairs("angle", np.angle, WITH_ZERO),
    in_pairs("sgn", np.sign, WITH_ZERO),
    Row(
        "angle of real numbers",
        np.angle,
        [S(T(3, 4)), S(At([0, -1]))],
        call=lambda library, x: library.angle(x),
    ),
    Row("sgn of real numbers", np.sign, [S(T(3, 4))], call=lambda library, x: library.sgn(x)),
    in_pairs("vdot", np.vdot, [S(T(3, 2), T(3, 2))], given=2, timed=[lambda n: S(T(n, 2), T(n, 2))]),
    in_pairs("mul of complex numbers", np.multiply, [S(T(2, 3, 2), T(3, 2))], given=2),
    in_pairs(
        "matmul of complex numbers",
        np.matmul,
        [S(T(2, 3, 2), T(3, 4, 2)), S(T(2, 70, 60, 2), T(60, 80, 2))],
        given=2,
        timed=[lambda m, n: S(T(m, n, 2), T(n, m, 2))],
    ),
    in_pairs(
        "linalg.eigh of complex numbers",
        lambda z: np.abs(np.linalg.eigh(z + z.conj().mT)[1]),
        [S(T(3, 3, 2, low=-0.5, high=0.5, then=lambda x: x + np.diag([1.0, 2, 3])[..., None]))],
        function=lambda library, z: library.linalg.eigh(z + z.mH)[1].abs(),
        timed=[lambda n: S(T(int(n**0.5), int(n**0.5), 2)).ours_only()],
    ),
    *[transform(name, LINES, BAD_LINES) for name in ("fft", "ifft", "rfft", "irfft")],
    *[transform(name + "2", PLANES, BAD_PLANES) for name in ("fft", "ifft", "rfft", "irfft")],
    *[transform(name + "n", PLANES, BAD_PLANES) for name in ("fft", "ifft", "rfft", "irfft")],
    in_pairs(
        "fft.fft of real numbers",
        np.fft.fft,
        [S(T(2, 5)), S(T(4), 6)],
        given=0,
        timed=[lambda m, n: S(T(m, n))],
    ),
    shift("fftshift"),
    shift("ifftshift"),
    frequencies("fftfreq"),
    frequencies("rfftfreq"),
    window("hann_window", np.hanning),
    window("hamming_window", np.hamming),
    window("blackman_window", np.blackman),
    in_pairs(
        "stft",
        stft,
        [
            S(T(20), 8, return_complex=True),
            S(T(2, 17), 6, 4, 3, taper(3), normalized=True, return_complex=True),
            S(T(12), 5, 5, None, taper(5), False, onesided=False, return_complex=True),
            *[
                S(T(2, 9), 4, 2, pad_mode=mode, return_complex=True)
                for mode in ("constant", "replicate", "circular")
            ],
        ],
        [
            S(T(3), 8),
            S(T(7), 8, center=False),
            S(T(2, 2, 9), 4),
            S(T(9), 4, 0),
            S(T(9), 4, 1, 5),
            S(T(9), 4, 1, 4, T(3)),
        ],
        given=0,
        timed=[
            lambda n: S(
                T(2, n // 2), size := frame_for(n), size // 4, size, np.hamming(size), return_complex=True
            )
        ],
    ),
    in_pairs(
        "istft",
        istft,
        [
            S(T(5, 4, 2), 8, 2),
            S(T(2, 4, 3, 2), 6, 2, 4, taper(4), normalized=True),
            *[S(T(3, 4, 2), 5, 2, window=taper(5), length=length) for length in (4, 12)],
            S(T(4, 3, 2), 4, 3, center=False, return_complex=True),
        ],
        [
            S(T(4, 3, 2), 8, 2),
            S(T(5, 3, 2), 8, 6, 4),
            S(T(5, 2), 8, 2),
            S(T(5, 3, 2), 8, 2, return_complex=True),
        ],
        timed=[
            lambda n: S(
                T(2, (size := frame_for(n)) // 2 + 1, n // size + 2, 2),
                size,
                size // 4,
                size,
                np.hamming(size),
            )
        ],
    ),
]
