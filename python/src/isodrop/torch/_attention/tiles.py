"""What the Triton kernels share: reading and writing tiles, and masking them.

A tensor arrives as a tuple of its pointer and its strides. `at` is a tile's (batch, head, first
row). `i` and `j` number a tile's queries and keys. If i is a column and j a row, the tile has a row
for each query; in backward_keys it is the other way round.

The offset of a tile's first element is computed in 64 bits, and the offsets within the tile in 32.
So the strides within a tile must stay below 2^23.
"""

import triton
import triton.language as tl

HIDDEN = tl.constexpr(float("-inf"))  # the score of a key that a query cannot see

# In the layout of NVIDIA's matrix instructions, only these bits of a column's number depend on the
# thread; the others are constants of the code. Formulas that handle these bits apart need fewer
# registers there, and give the same results on any GPU.
THREAD_BITS = tl.constexpr(0b110)


@triton.constexpr_function
def padded(size):
    """A tile's sides must be powers of two."""
    return max(32, 1 << (size - 1).bit_length())


@triton.jit
def locate(length, heads, ROWS: tl.constexpr, LAST_FIRST: tl.constexpr):
    """This program's tile. Neighbouring programs work on one head, and so share the L2 cache."""
    tiles = tl.cdiv(length, ROWS)
    tile, matrix = tl.program_id(0) % tiles, tl.program_id(0) // tiles
    if LAST_FIRST:
        tile = tiles - 1 - tile
    return matrix // heads, matrix % heads, tile * ROWS


@triton.jit
def row(tensor, at):
    head = tensor[0] + tl.cast(at[0], tl.int64) * tensor[1] + tl.cast(at[1], tl.int64) * tensor[2]
    return head + tl.cast(at[2], tl.int64) * tensor[3]


# ---- Queries, keys, values and their gradients ----


@triton.jit
def _vectors(tensor, at, length, ROWS: tl.constexpr, SIZE: tl.constexpr):
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, padded(SIZE))[None, :]
    inside = (rows < length - at[2]) & (columns < SIZE)
    return row(tensor, at) + (rows * tensor[3] + columns), inside


@triton.jit
def load(tensor, at, length, ROWS: tl.constexpr, SIZE: tl.constexpr, WHOLE: tl.constexpr):
    """ROWS vectors of SIZE elements, padded with zeros. WHOLE promises that all the rows exist."""
    pointers, inside = _vectors(tensor, at, length, ROWS, SIZE)
    return tl.load(pointers) if WHOLE and padded(SIZE) == SIZE else tl.load(pointers, inside, 0.0)


@triton.jit
def store(tensor, at, length, tile, SIZE: tl.constexpr):
    pointers, inside = _vectors(tensor, at, length, tile.shape[0], SIZE)
    tl.store(pointers, tile.to(pointers.dtype.element_ty), inside)


# ---- Statistics: a few numbers for each query, as [batch, head, which, query] ----


@triton.jit
def store_statistic(tensor, at, which, queries, values):
    i = at[2] + tl.arange(0, values.shape[0])
    tl.store(row(tensor, (at[0], at[1], which)) + i, values, i < queries)


@triton.jit
def load_statistic(tensor, at, which, queries, i, j, WHOLE: tl.constexpr):
    """The numbers of a tile's queries, in a shape that broadcasts to the tile."""
    if i.shape[0] == 1:
        # Triton fetches a tensor that is smaller than the block with many more instructions.
        i = tl.broadcast_to(i, j.numel // 32, i.numel)
    pointers = row(tensor, (at[0], at[1], which)) + at[2] + i
    values = tl.load(pointers) if WHOLE else tl.load(pointers, i < queries - at[2], 0.0)
    return _for_each_key(values, j) if j.shape[1] == 1 else values


# ---- Masks of bits, in words of 32 keys ----


@triton.jit
def _word_numbers(j):
    numbers = tl.arange(0, j.numel // 32)
    return numbers[:, None] if j.shape[1] == 1 else numbers[None, :]


@triton.jit
def _for_each_key(words, j):
    """Repeats each entry for its 32 keys. This moves no data between threads."""
    if j.shape[1] == 1:
        repeated = tl.broadcast_to(words[:, None, :], words.shape[0], 32, words.shape[1])
        tile = repeated.reshape(j.numel, words.shape[1])
    else:
        repeated = tl.broadcast_to(words[:, :, None], words.shape[0], words.shape[1], 32)
        tile = repeated.reshape(words.shape[0], j.numel)
    return tile


@triton.jit
def _bits(words, j):
    shift = 0 if j.shape[1] == 1 else j & THREAD_BITS
    return (_for_each_key(words, j) >> shift) & (1 << ((j ^ shift) & 31))


@triton.jit
def choose(bits, x, otherwise):
    """x where the bits are not 0."""
    if tl.target_info.is_cuda():
        # Given tl.where, LLVM packs the conditions into a word, and then unpacks them.
        code: tl.constexpr = "{ .reg .pred p; setp.ne.b32 p, $1, 0; selp.f32 $0, $2, $3, p; }"
        operands = (bits, x, tl.full(x.shape, otherwise, tl.float32))
        chosen = tl.inline_asm_elementwise(code, "=f,r,f,f", operands, tl.float32, True, 1)
    else:
        chosen = tl.where(bits != 0, x, otherwise)
    return chosen


@triton.jit
def kept(
    drawn, stairs, at, first_key, i, j, heads, queries, CAUSAL: tl.constexpr, ALIGNED: tl.constexpr
):
    """Not 0 where dropout keeps a weight. bits.py describes what was drawn."""
    words = drawn[0]
    pitch, first_pitch, log2_height, step_words = stairs
    first_query = at[2]
    if CAUSAL:
        step = first_query >> log2_height
        top = step << log2_height
        words += tl.cast(step, tl.int64) * step_words
        pitch = tl.minimum(pitch, first_pitch + top)
        queries = tl.minimum(queries - top, 1 << log2_height)
        first_query -= top
    first_row = tl.cast(at[0] * heads + at[1], tl.int64) * queries + first_query
    if ALIGNED:
        # Written so that the compiler sees the alignment.
        pitch, first_word = (pitch >> 7) * 4, first_key // j.numel * (j.numel // 32)
        tile = tl.load(words + (first_row * pitch + first_word) + (i * pitch + _word_numbers(j)))
    else:
        first = first_row * pitch + first_key
        place = (first & 31).to(tl.int32) + i * pitch
        pointers = words + (first >> 5) + ((place >> 5) + _word_numbers(j))
        low = tl.load(pointers).to(tl.uint32).to(tl.uint64)
        pair = tl.load(pointers + 1).to(tl.uint64) << 32 | low
        tile = (pair >> (place & 31).to(tl.uint64)).to(tl.int32)
    return _bits(tile, j)


# ---- Scores ----


@triton.jit
def weights_at(tensor, at, first_key, i, j, lengths):
    """A tile's pointers into a tensor of the weights' shape, and which of them exist."""
    first = row(tensor, at) + tl.cast(first_key, tl.int64) * tensor[4]
    inside = (i < lengths[0] - at[2]) & (j < lengths[1] - first_key)
    return first + (i * tensor[3] + j * tensor[4]), inside


@triton.jit
def masked(products, scale, mask, at, first_key, i, j, lengths, MASK: tl.constexpr):
    """Applies attn_mask. Only an additive one needs the scale, and then returns scaled scores."""
    if MASK == "boolean":
        first = row(mask, at) + first_key // 32
        words = tl.load(first + (i * mask[3] + _word_numbers(j)))
        products = choose(_bits(words, j), products, HIDDEN)
    elif MASK == "additive":
        pointers, inside = weights_at(mask, at, first_key, i, j, lengths)
        products = products * scale + tl.load(pointers, inside, 0.0).to(tl.float32)
    return products


@triton.jit
def _in_branch(number):
    """Returns the number unchanged, but keeps LLVM from moving its uses out of their branch.

    That work would otherwise be done for every tile.
    """
    if tl.target_info.is_cuda():
        number = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", (number,), tl.int32, False, 1)
    return number


@triton.jit
def _at_most(j, i, last):
    """j <= i + last, arranged so that each comparison is with a constant."""
    if j.shape[1] == 1:
        result = (i & ~THREAD_BITS) >= j - last - (i & THREAD_BITS)
    else:
        result = (j & ~THREAD_BITS) <= i + last - (j & THREAD_BITS)
    return result


@triton.jit
def hide_edge(
    scores, at, first_key, i, j, keys, diagonal, CAUSAL: tl.constexpr, WHOLE: tl.constexpr
):
    """Sets to HIDDEN the scores of keys that lie past the end, or beyond the causal diagonal.

    Few tiles have such keys, so the others skip the work. On AMD GPUs every tile does it, since
    Triton 3.6 cannot compile these branches for them.
    """
    if not WHOLE:  # noqa: SIM102 (the first condition is decided when compiling)
        if tl.target_info.is_hip() or keys - first_key < j.numel:
            scores = tl.where(j < _in_branch(keys - first_key), scores, HIDDEN)
    if CAUSAL:
        last = at[2] + diagonal - first_key
        if tl.target_info.is_hip() or last < j.numel - 1:
            scores = tl.where(_at_most(j, i, _in_branch(last)), scores, HIDDEN)
    return scores
