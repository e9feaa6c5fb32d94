"""Attention with dropout as Triton kernels, which never write the weights to memory.

Forward passes once over the keys for each tile of queries. It keeps each query's highest score so
far (its peak) and its total of exponentials, and shrinks the sums when the peak rises. Backward
computes the weights again from these statistics. It has one kernel for the queries and one for the
keys and values, so that each sum belongs to one program, and the result is deterministic.

With weights W, dropout mask Z and gain g, the result is g (W * Z) V, and the scores' gradient is

    g W * (Z * (dout V^T) - mean),    where mean = rowsum(out * dout) / g.

g and the scale multiply only the finished sums.
"""

import triton
import triton.language as tl

from . import tiles
from .tiles import HIDDEN

LOG2_E = tl.constexpr(1.4426950408889634)

# The two statistics that forward saves for each query. LOG_TOTAL is log2 of the sum of the
# exponentials. It has the peak added in, unless the mask is additive: masks of -1e9 and lower are
# common, and adding a peak of that size would round the logarithm away.
LOG_TOTAL, PEAK = tl.constexpr(0), tl.constexpr(1)

_kernel = triton.jit(do_not_specialize=["heads", "diagonal"])


@triton.jit
def _keys_seen(query_end, keys, diagonal, CAUSAL: tl.constexpr):
    """How many keys the queries before query_end can see, but at least 1.

    If the loop over the keys might be empty, ptxas makes each matrix instruction wait for the one
    before.
    """
    end = tl.minimum(keys, tl.maximum(query_end + diagonal, 1)) if CAUSAL else keys
    tl.assume(end > 0)
    return end


@triton.jit
def _normaliser(statistics, at, queries, i, j, MASK: tl.constexpr, WHOLE: tl.constexpr):
    log_total = tiles.load_statistic(statistics, at, LOG_TOTAL, queries, i, j, WHOLE)
    peak = log_total
    if MASK == "additive":
        peak = tiles.load_statistic(statistics, at, PEAK, queries, i, j, WHOLE)
    return log_total, peak


@triton.jit
def _weights(scores, scale, normaliser, MASK: tl.constexpr):
    if MASK == "additive":
        exponents = (scores - normaliser[1]) * LOG2_E
    else:
        exponents = scores * (scale * LOG2_E)
    return tl.exp2(exponents - normaliser[0])


@_kernel
def forward(
    q, k, v, mask, words, out, statistics,
    stairs, heads, group, lengths, diagonal, scale, gain,
    SIZE: tl.constexpr, VALUE_SIZE: tl.constexpr, CAUSAL: tl.constexpr, MASK: tl.constexpr,
    ALIGNED: tl.constexpr, WHOLE: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    queries, keys = lengths
    at = tiles.locate(queries, heads, QUERIES, CAUSAL)
    i, j = tl.arange(0, QUERIES)[:, None], tl.arange(0, KEYS)[None, :]
    q_tile = tiles.load(q, at, queries, QUERIES, SIZE, WHOLE)
    peak = tl.full([QUERIES], HIDDEN, tl.float32)
    total = tl.zeros([QUERIES], tl.float32)
    sums = tl.zeros([QUERIES, tiles.padded(VALUE_SIZE)], tl.float32)
    unit = LOG2_E if MASK == "additive" else scale * LOG2_E
    end = _keys_seen(at[2] + QUERIES, keys, diagonal, CAUSAL)
    for first_key in tl.range(0, end, KEYS, num_stages=STAGES):
        key_at = (at[0], at[1] // group, first_key)
        scores = tl.dot(q_tile, tiles.load(k, key_at, keys, KEYS, SIZE, WHOLE).T)
        scores = tiles.masked(scores, scale, mask, at, first_key, i, j, lengths, MASK)
        scores = tiles.hide_edge(scores, at, first_key, i, j, keys, diagonal, CAUSAL, WHOLE)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        base = tl.where(new_peak == HIDDEN, 0.0, new_peak)
        if MASK == "additive":
            weights = tl.exp2((scores - base[:, None]) * unit)
        else:
            weights = tl.exp2(scores * unit - (base * unit)[:, None])
        shrink = tl.exp2((peak - base) * unit)
        peak, total = new_peak, total * shrink + tl.sum(weights, 1)
        kept = tiles.kept(words, stairs, at, first_key, i, j, heads, queries, CAUSAL, ALIGNED)
        v_tile = tiles.load(v, key_at, keys, KEYS, VALUE_SIZE, WHOLE)
        dropped = tiles.choose(kept, weights, 0.0).to(v_tile.dtype)
        sums = tl.dot(dropped, v_tile, sums * shrink[:, None])

    # As in PyTorch, a query that sees no key has a result and gradients of 0.
    peak, total = tl.where(total == 0, 0.0, peak), tl.where(total == 0, 1.0, total)
    tiles.store(out, at, queries, sums * (gain / total)[:, None], VALUE_SIZE)
    log_total = tl.log2(total) if MASK == "additive" else tl.log2(total) + peak * unit
    tiles.store_statistic(statistics, at, LOG_TOTAL, queries, log_total)
    tiles.store_statistic(statistics, at, PEAK, queries, peak)


@_kernel
def backward_queries(
    q, k, v, mask, words, out, statistics, dout, means, dq, dmask,
    stairs, heads, group, lengths, diagonal, scale, gain,
    SIZE: tl.constexpr, VALUE_SIZE: tl.constexpr, CAUSAL: tl.constexpr, MASK: tl.constexpr,
    ALIGNED: tl.constexpr, WHOLE: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Writes dq, the means, and the scores' gradient to dmask unless that is None."""
    queries, keys = lengths
    at = tiles.locate(queries, heads, QUERIES, CAUSAL)
    i, j = tl.arange(0, QUERIES)[:, None], tl.arange(0, KEYS)[None, :]
    q_tile = tiles.load(q, at, queries, QUERIES, SIZE, WHOLE)
    dout_tile = tiles.load(dout, at, queries, QUERIES, VALUE_SIZE, WHOLE)
    out_tile = tiles.load(out, at, queries, QUERIES, VALUE_SIZE, WHOLE)
    mean = tl.sum(out_tile.to(tl.float32) * dout_tile.to(tl.float32), 1) / gain
    tiles.store_statistic(means, at, 0, queries, mean)
    normaliser = _normaliser(statistics, at, queries, i, j, MASK, WHOLE)
    sums = tl.zeros([QUERIES, tiles.padded(SIZE)], tl.float32)
    end = _keys_seen(at[2] + QUERIES, keys, diagonal, CAUSAL)
    for first_key in tl.range(0, end, KEYS, num_stages=STAGES):
        key_at = (at[0], at[1] // group, first_key)
        k_tile = tiles.load(k, key_at, keys, KEYS, SIZE, WHOLE)
        scores = tl.dot(q_tile, k_tile.T)
        scores = tiles.masked(scores, scale, mask, at, first_key, i, j, lengths, MASK)
        scores = tiles.hide_edge(scores, at, first_key, i, j, keys, diagonal, CAUSAL, WHOLE)
        weights = _weights(scores, scale, normaliser, MASK)
        ddropped = tl.dot(dout_tile, tiles.load(v, key_at, keys, KEYS, VALUE_SIZE, WHOLE).T)
        kept = tiles.kept(words, stairs, at, first_key, i, j, heads, queries, CAUSAL, ALIGNED)
        dscores = weights * (tiles.choose(kept, ddropped, 0.0) - mean[:, None])
        if dmask is not None:
            pointers, inside = tiles.weights_at(dmask, at, first_key, i, j, lengths)
            tl.store(pointers, (dscores * gain).to(pointers.dtype.element_ty), inside)
        sums = tl.dot(dscores.to(k_tile.dtype), k_tile, sums)
    tiles.store(dq, at, queries, sums * (gain * scale), SIZE)


@_kernel
def backward_keys(
    q, k, v, mask, words, statistics, dout, means, dk, dv,
    stairs, heads, group, lengths, diagonal, scale, gain,
    SIZE: tl.constexpr, VALUE_SIZE: tl.constexpr, CAUSAL: tl.constexpr, MASK: tl.constexpr,
    ALIGNED: tl.constexpr, WHOLE: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    """Writes dk and dv. Its tiles of weights have a row for each key.

    Nothing needs hiding at the ends: a query that does not exist has a dout of 0, and a key that
    does not exist has a row of its own, which is not stored.
    """
    queries, keys = lengths
    key_at = tiles.locate(keys, heads // group, KEYS, False)
    first_key = key_at[2]
    i, j = tl.arange(0, QUERIES)[None, :], tl.arange(0, KEYS)[:, None]
    k_tile = tiles.load(k, key_at, keys, KEYS, SIZE, WHOLE)
    v_tile = tiles.load(v, key_at, keys, KEYS, VALUE_SIZE, WHOLE)
    k_sums = tl.zeros([KEYS, tiles.padded(SIZE)], tl.float32)
    v_sums = tl.zeros([KEYS, tiles.padded(VALUE_SIZE)], tl.float32)
    start = 0
    if CAUSAL:
        start = tl.minimum(tl.maximum(first_key - diagonal, 0), queries - 1) // QUERIES * QUERIES
    tl.assume(start < queries)  # as in _keys_seen
    tl.assume(group > 0)
    for member in range(group):
        for first_query in tl.range(start, queries, QUERIES, num_stages=STAGES):
            at = (key_at[0], key_at[1] * group + member, first_query)
            q_tile = tiles.load(q, at, queries, QUERIES, SIZE, WHOLE)
            dout_tile = tiles.load(dout, at, queries, QUERIES, VALUE_SIZE, WHOLE)
            scores = tl.dot(k_tile, q_tile.T)
            scores = tiles.masked(scores, scale, mask, at, first_key, i, j, lengths, MASK)
            scores = tiles.hide_edge(scores, at, first_key, i, j, keys, diagonal, CAUSAL, True)
            normaliser = _normaliser(statistics, at, queries, i, j, MASK, WHOLE)
            weights = _weights(scores, scale, normaliser, MASK)
            ddropped = tl.dot(v_tile, dout_tile.T)
            kept = tiles.kept(words, stairs, at, first_key, i, j, heads, queries, CAUSAL, ALIGNED)
            dropped = tiles.choose(kept, weights, 0.0)
            v_sums = tl.dot(dropped.to(q_tile.dtype), dout_tile, v_sums)
            mean = tiles.load_statistic(means, at, 0, queries, i, j, WHOLE)
            dscores = dropped * ddropped - weights * mean
            k_sums = tl.dot(dscores.to(q_tile.dtype), q_tile, k_sums)
    tiles.store(dk, key_at, keys, k_sums * (gain * scale), SIZE)
    tiles.store(dv, key_at, keys, v_sums * gain, VALUE_SIZE)


@triton.jit(do_not_specialize=["heads"])
def pack(mask, words, heads, lengths, QUERIES: tl.constexpr, KEYS: tl.constexpr):
    """A boolean mask as bits, which the kernels read far faster than bytes."""
    at = tiles.locate(lengths[0], heads, QUERIES, False)
    i, j = tl.arange(0, QUERIES)[:, None], tl.arange(0, KEYS)[None, :]
    for first_key in range(0, lengths[1], KEYS):
        pointers, inside = tiles.weights_at(mask, at, first_key, i, j, lengths)
        bits = (tl.load(pointers, inside, 0) != 0).to(tl.int32) << (j & 31)
        packed = tl.sum(bits.reshape(QUERIES, KEYS // 32, 32), 2)
        places = i * words[3] + (first_key // 32 + tl.arange(0, KEYS // 32))[None, :]
        tl.store(tiles.row(words, at) + places, packed, i < lengths[0] - at[2])
