// Arithmetic on the scalar registers. A "k" in a name is a constant of 16 bits.
#include "table.h"

namespace amd {
namespace {

template <class T>
Flagged<T> nonzero(T x) {
    return {x, x != 0};
}

Flagged<u32> with_carry(u64 wide) {
    return {static_cast<u32>(wide), wide >> 32 != 0};
}

Flagged<i32> with_overflow(i64 wide) {
    return {static_cast<i32>(wide), static_cast<i32>(wide) != wide};
}

// `where` has the first bit in its low half, and the width in its high one.
template <class T>
Flagged<T> extract(T x, u32 where) {
    const u32 first = where % (8 * sizeof x), width = where >> 16 & 127;
    return nonzero(width < 8 * sizeof x ? bit_field(x, first, width) : x >> first);
}

// The rows that exist for 32 and 64 bits.
template <class U>
void add_bitwise(Table &table, const std::string &size) {
    using I = std::make_signed_t<U>;
    constexpr u32 BITS = 8 * sizeof(U);
    table.scalar("s_mov_b" + size, [](U a) { return a; });
    table.scalar("s_cselect_b" + size, [](U a, U b, bool scc) { return scc ? a : b; });
    table.scalar("s_not_b" + size, [](U a) { return nonzero(~a); });
    table.scalar("s_and_b" + size, [](U a, U b) { return nonzero(a & b); });
    table.scalar("s_or_b" + size, [](U a, U b) { return nonzero(a | b); });
    table.scalar("s_xor_b" + size, [](U a, U b) { return nonzero(a ^ b); });
    table.scalar("s_andn2_b" + size, [](U a, U b) { return nonzero(a & ~b); });
    table.scalar("s_orn2_b" + size, [](U a, U b) { return nonzero(a | ~b); });
    table.scalar("s_nand_b" + size, [](U a, U b) { return nonzero(~(a & b)); });
    table.scalar("s_nor_b" + size, [](U a, U b) { return nonzero(~(a | b)); });
    table.scalar("s_xnor_b" + size, [](U a, U b) { return nonzero(~(a ^ b)); });
    table.scalar("s_lshl_b" + size, [](U a, u32 n) { return nonzero(a << n % BITS); });
    table.scalar("s_lshr_b" + size, [](U a, u32 n) { return nonzero(a >> n % BITS); });
    table.scalar("s_ashr_i" + size, [](I a, u32 n) { return nonzero(a >> n % BITS); });
    table.scalar("s_bfe_u" + size, [](U a, u32 where) { return extract(a, where); });
    table.scalar("s_bfe_i" + size, [](I a, u32 where) { return extract(a, where); });
    table.scalar("s_bfm_b" + size, [](u32 n, u32 at) { return ~(~U{0} << n % BITS) << at % BITS; });
    table.scalar("s_brev_b" + size, [](U a) { return reversed_bits(a); });
    table.scalar("s_bitset0_b" + size, [](u32 n, U old) { return old & ~(U{1} << n % BITS); });
    table.scalar("s_bitset1_b" + size, [](u32 n, U old) { return old | U{1} << n % BITS; });
    table.scalar("s_bitcmp0_b" + size, [](U a, u32 n) { return (a >> n % BITS & 1) == 0; });
    table.scalar("s_bitcmp1_b" + size, [](U a, u32 n) { return (a >> n % BITS & 1) == 1; });
    table.scalar("s_bcnt1_i32_b" + size, [](U a) { return nonzero(__builtin_popcountll(a)); });
    table.scalar("s_ff1_i32_b" + size, [](U a) { return trailing_zeros(a); });
    table.scalar("s_flbit_i32_b" + size, [](U a) { return leading_zeros(a); });
}

template <u32 PLACES>
void add_shifted_sum(Table &table) {
    table.scalar("s_lshl" + std::to_string(PLACES) + "_add_u32",
                 [](u32 a, u32 b) { return with_carry((u64{a} << PLACES) + b); });
}

// The condition code says whether the first was chosen.
template <class T>
void add_extremes(Table &table, const std::string &type) {
    table.scalar("s_min_" + type, [](T a, T b) { return Flagged<T>{std::min(a, b), a < b}; });
    table.scalar("s_max_" + type, [](T a, T b) { return Flagged<T>{std::max(a, b), a > b}; });
}

} // namespace

void add_scalars(Table &table) {
    add_bitwise<u32>(table, "32");
    add_bitwise<u64>(table, "64");
    table.scalar("s_movk_i32", [](i16 k) -> i32 { return k; });
    table.scalar("s_sext_i32_i8", [](i32 a) { return bit_field(a, 0, 8); });
    table.scalar("s_sext_i32_i16", [](i32 a) { return bit_field(a, 0, 16); });
    table.scalar("s_pack_ll_b32_b16", [](u32 a, u32 b) { return (a & 0xffff) | b << 16; });
    table.scalar("s_pack_lh_b32_b16", [](u32 a, u32 b) { return (a & 0xffff) | (b & 0xffff0000); });
    table.scalar("s_pack_hh_b32_b16", [](u32 a, u32 b) { return a >> 16 | (b & 0xffff0000); });

    table.scalar("s_add_u32", [](u32 a, u32 b) { return with_carry(u64{a} + b); });
    table.scalar("s_sub_u32", [](u32 a, u32 b) { return with_carry(u64{a} - b); });
    table.scalar("s_addc_u32", [](u32 a, u32 b, bool scc) { return with_carry(u64{a} + b + scc); });
    table.scalar("s_subb_u32", [](u32 a, u32 b, bool scc) { return with_carry(u64{a} - b - scc); });
    table.scalar("s_add_i32", [](i32 a, i32 b) { return with_overflow(i64{a} + b); });
    table.scalar("s_sub_i32", [](i32 a, i32 b) { return with_overflow(i64{a} - b); });
    table.scalar("s_addk_i32", [](i16 k, i32 old) { return with_overflow(i64{old} + k); });
    table.scalar("s_abs_i32", [](i32 a) { return nonzero(static_cast<u32>(std::abs(i64{a}))); });
    add_shifted_sum<1>(table);
    add_shifted_sum<2>(table);
    add_shifted_sum<3>(table);
    add_shifted_sum<4>(table);
    add_extremes<u32>(table, "u32");
    add_extremes<i32>(table, "i32");

    table.scalar("s_mul_i32", [](u32 a, u32 b) { return a * b; });
    table.scalar("s_mulk_i32", [](i16 k, u32 old) { return old * k; });
    table.scalar("s_mul_hi_u32", [](u32 a, u32 b) -> u32 { return u64{a} * b >> 32; });
    table.scalar("s_mul_hi_i32", [](i32 a, i32 b) -> u32 { return i64{a} * b >> 32; });
}

} // namespace amd
