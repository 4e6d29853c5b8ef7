"""The arithmetic between a CPU's matrix products, compiled by Numba at first use and then cached.

In torch, each of these is several calls, and for a few tokens a call costs more than its work.
Every row is worked out alone and in a fixed order, so its result does not depend on its batch.
"""

import numba
import numpy as np
import torch
from numpy import float32, ndarray

MOST_ACTIVATION = 127
ROTATION = 64
"""How many values a rotation mixes."""

_OPTIONS = {"cache": True, "error_model": "numpy"}
_IN_ANY_ORDER = {"reassoc", "contract", "nsz", "nnan"}
kernel = numba.njit(fastmath=_IN_ANY_ORDER, **_OPTIONS)
parallel_kernel = numba.njit(parallel=True, fastmath=_IN_ANY_ORDER, **_OPTIONS)
exact_kernel = numba.njit(fastmath=False, **_OPTIONS)
"""For what two other kernels share, and must both round alike."""


def use_torch_threads() -> None:
    """Numba keeps a count of its own for each calling thread."""
    wanted = torch.get_num_threads()
    numba.set_num_threads(min(wanted, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != wanted:  # Numba's start resets the OpenMP that they share.
        torch.set_num_threads(wanted)


@kernel
def exp(power: float32) -> float32:
    """To six digits. Unlike the library's, it can be worked out for many values at once."""
    power = min(max(power, float32(-87)), float32(87))
    twos = np.rint(power * float32(1 / np.log(2)))
    rest = power - twos * float32(np.log(2))
    series = float32(1)
    for term in (6, 5, 4, 3, 2, 1):
        series = float32(1) + series * rest * float32(1 / term)
    return series * np.int32((np.int32(twos) + 127) << 23).view(float32)


@parallel_kernel
def rotated_and_rounded(values: ndarray, most: int) -> tuple[ndarray, ndarray]:
    """Each row after a Hadamard rotation, as whole numbers up to `most`, and its scale."""
    whole, scales = np.empty(values.shape, np.int8), np.empty(len(values), float32)
    for row in numba.prange(len(values)):
        scales[row] = _round(_rotated(values[row]), most, whole[row])
    return whole, scales


@parallel_kernel
def small_product(values: ndarray, weights: ndarray, scales: ndarray, bias: ndarray) -> ndarray:
    """A whole int8 layer for a few rows, which wait only for the weights to be read."""
    whole, by_row = np.empty(values.shape, np.int8), np.empty(len(values), float32)
    for row in range(len(values)):
        by_row[row] = _round(_rotated(values[row]), MOST_ACTIVATION, whole[row])
    product, quarter = np.empty((len(values), len(weights)), np.int32), -(-len(weights) // 4)
    for first in numba.prange(quarter):  # Four streams from memory are faster than one.
        a, last = int(np.int64(first)), len(weights) - 1
        b, c, d = a + quarter, min(a + 2 * quarter, last), min(a + 3 * quarter, last)
        for row in range(len(values)):
            sums = _dots(whole[row], weights[a], weights[b], weights[c], weights[d])
            product[row, a], product[row, b], product[row, c], product[row, d] = sums
    return scaled(product, by_row, scales, bias)


@numba.njit(locals=dict.fromkeys(("of_a", "of_b", "of_c", "of_d"), numba.int32), **_OPTIONS)
def _dots(row: ndarray, a: ndarray, b: ndarray, c: ndarray, d: ndarray) -> tuple[int, ...]:
    of_a = of_b = of_c = of_d = 0
    for at in range(len(row)):
        of_a += row[at] * a[at]
        of_b += row[at] * b[at]
        of_c += row[at] * c[at]
        of_d += row[at] * d[at]
    return of_a, of_b, of_c, of_d


@exact_kernel
def _rotated(row: ndarray) -> ndarray:
    now, then, half, mixed = row.copy(), np.empty_like(row), len(row) // 2, 1
    while mixed < ROTATION and len(row) % (2 * mixed) == 0:
        sums, differences = then[:half], then[half:]
        for at in range(half):
            first, second = now[2 * at] * float32(0.5**0.5), now[2 * at + 1] * float32(0.5**0.5)
            sums[at], differences[at] = first + second, first - second
        now, then, mixed = then, now, 2 * mixed
    return now


@exact_kernel
def _round(row: ndarray, most: int, whole: ndarray) -> float32:
    scale = max(_largest_size(row), float32(1e-12)) / float32(most)
    for at in range(len(row)):
        whole[at] = np.int32(np.rint(row[at] * (float32(1) / scale)))
    return scale


@exact_kernel
def _largest_size(row: ndarray) -> float32:
    """Without their signs, floats are in the order of their bits, which compare faster."""
    bits, largest = row.view(np.int32), np.int32(0)
    for at in range(len(bits)):
        largest = max(largest, np.int32(bits[at] & 0x7FFFFFFF))
    return np.int32(largest).view(float32)


@exact_kernel
def scaled(product: ndarray, by_row: ndarray, by_column: ndarray, bias: ndarray) -> ndarray:
    result = np.empty(product.shape, float32)
    for row in range(len(product)):
        for at in range(len(bias)):
            result[row, at] = float32(product[row, at]) * by_row[row] * by_column[at] + bias[at]
    return result


@kernel
def rms_norm(values: ndarray, weight: ndarray, epsilon: float) -> ndarray:
    result = np.empty(values.shape, float32)
    for row in range(len(values)):
        squares = float32(0)
        for at in range(len(weight)):
            squares += values[row, at] * values[row, at]
        scale = float32(1 / np.sqrt(squares / len(weight) + epsilon))
        for at in range(len(weight)):
            result[row, at] = values[row, at] * scale * weight[at]
    return result


@kernel
def swiglu(values: ndarray) -> ndarray:
    """The first half of each row is the gate of its second half."""
    half = values.shape[1] // 2
    result = np.empty((len(values), half), float32)
    for row in range(len(values)):
        gates, gated = values[row, :half], values[row, half:]
        for at in range(half):
            result[row, at] = gated[at] * gates[at] / (float32(1) + exp(-gates[at]))
    return result


@kernel
def rotate_by_position(heads: ndarray, count: int, cos: ndarray, sin: ndarray) -> None:
    """The rotary embedding of each token's first `count` heads, in place."""
    half = heads.shape[2] // 2
    for token in range(len(heads)):
        for head in range(count):
            firsts, seconds = heads[token, head, :half], heads[token, head, half:]
            for at in range(half):
                first, second = firsts[at], seconds[at]
                firsts[at] = first * cos[token, at] - second * sin[token, at]
                seconds[at] = second * cos[token, at] + first * sin[token, at]
