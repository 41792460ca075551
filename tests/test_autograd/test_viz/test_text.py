import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograd.viz import text
from tests.test_autograd.test_viz.reading import parse


@pytest.mark.parametrize(
    ("x", "printed"),
    [
        (0.83858, "0.839"),
        (0.032004, "0.0320"),
        (1.0, "1"),
        (1.5, "1.5"),
        (100.0, "100"),
        (-0.4, "−0.4"),
        (3.2e-5, "3.2e−5"),
        (12345.0, "1.23e4"),
        (9999.7, "1.00e4"),
        (0.99999, "1.00"),
        (-0.0, "0"),
        (math.nan, "NaN"),
        (-math.inf, "−inf"),
    ],
)
def test_numbers(x, printed):
    assert text.number(x) == printed


@settings(derandomize=True)
@given(st.floats(allow_nan=False, allow_infinity=False, min_value=-1e300, max_value=1e300))
def test_a_number_keeps_three_digits_and_only_zero_prints_as_zero(x):
    assert parse(text.number(x)) == pytest.approx(x, rel=5.1e-3, abs=1e-323)
    assert (text.number(x) == "0") == (x == 0)


def test_listing():
    assert [text.listing(list("abcde")[:n]) for n in (1, 2, 3, 5)] == [
        "a",
        "a and b",
        "a, b and c",
        "a, b and 3 more",
    ]
