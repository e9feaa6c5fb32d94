// Integers and bits in the vector registers. "rev" in a name swaps the first two sources.
#include "table.h"

namespace amd {
namespace {

Flagged<u32> sum(u32 a, u32 b, bool carry) {
    const u32 result = a + b + carry;
    return {result, carry ? result <= a : result < a};
}

Flagged<u32> difference(u32 a, u32 b, bool borrow) {
    return {a - b - borrow, borrow ? a <= b : a < b};
}

// The product of the low 24 bits of each.
template <class T>
u64 product24(T a, T b) {
    return i64{bit_field(a, 0, 24)} * bit_field(b, 0, 24);
}

// A selector below 8 takes a byte, one below 12 spreads the sign of a 16-bit part, 12 gives 0, and
// any other 255.
u32 permute(u64 bytes, u32 selectors) {
    u32 result = 0;
    for (u32 place = 0; place < 32; place += 8) {
        const u32 selector = selectors >> place & 255;
        const u64 byte = selector < 8    ? bytes >> 8 * selector & 255
                         : selector < 12 ? (bytes >> (16 * (selector - 8) + 15) & 1) * 255
                         : selector > 12 ? 255
                                         : 0;
        result |= byte << place;
    }
    return result;
}

u32 look_up_bits(u32 a, u32 b, u32 c, TruthTable table) {
    u32 result = 0;
    for (u32 row = 0; row < 8; row++)
        result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) &
                  (0U - (table.rows >> row & 1));
    return result;
}

// `sum` plus the bits of one half of a mask that stand for lanes before this one.
u32 count_before(u32 mask, int half, u32 sum, LaneNumber lane) {
    return sum + __builtin_popcountll(u64{mask} << 32 * half & ((u64{1} << lane.number) - 1));
}

template <class U>
void add_shifts(Table &table, const std::string &size) {
    using I = std::make_signed_t<U>;
    using Count = std::conditional_t<sizeof(U) == 2, u16, u32>;
    constexpr u32 BITS = 8 * sizeof(U);
    const auto left = [](Count n, U a) -> U { return a << n % BITS; };
    const auto right = [](Count n, U a) -> U { return a >> n % BITS; };
    const auto signed_right = [](Count n, I a) -> U { return a >> n % BITS; };
    table.vector("v_lshlrev_b" + size, left);
    table.vector("v_lshrrev_b" + size, right);
    table.vector("v_ashrrev_i" + size, signed_right);
    if constexpr (BITS == 16) {
        table.packed("v_pk_lshlrev_b16", left);
        table.packed("v_pk_lshrrev_b16", right);
        table.packed("v_pk_ashrrev_i16", signed_right);
    }
}

template <class U>
void add_sums(Table &table, const std::string &type) {
    table.vector("v_add_" + type, [](U a, U b) -> U { return a + b; });
    table.vector("v_sub_" + type, [](U a, U b) -> U { return a - b; });
    table.vector("v_subrev_" + type, [](U b, U a) -> U { return a - b; });
    table.vector("v_add_" + type + " clamp", [](U a, U b) -> U { return a + std::min<U>(b, ~a); });
    table.vector("v_sub_" + type + " clamp", [](U a, U b) -> U { return a - std::min(a, b); });
    table.vector("v_mul_lo_" + type, [](U a, U b) -> U { return u32{a} * b; });
}

template <class T>
void add_extremes(Table &table, const std::string &type) {
    table.vector("v_min_" + type, [](T a, T b) { return std::min(a, b); });
    table.vector("v_max_" + type, [](T a, T b) { return std::max(a, b); });
    table.vector("v_min3_" + type, [](T a, T b, T c) { return std::min(std::min(a, b), c); });
    table.vector("v_max3_" + type, [](T a, T b, T c) { return std::max(std::max(a, b), c); });
    table.vector("v_med3_" + type, [](T a, T b, T c) {
        return std::max(std::min(a, b), std::min(std::max(a, b), c));
    });
}

template <class T>
void add_products(Table &table, const std::string &sign) {
    using Wide = std::conditional_t<std::is_signed_v<T>, i64, u64>;
    const std::string of24 = sign + "32_" + sign + "24";
    table.vector("v_mul_hi_" + sign + "32", [](T a, T b) -> u32 { return Wide{a} * b >> 32; });
    table.vector("v_mul_" + of24, [](T a, T b) -> u32 { return product24(a, b); });
    table.vector("v_mul_hi_" + of24, [](T a, T b) -> u32 { return product24(a, b) >> 32; });
    table.vector("v_mad_" + of24, [](T a, T b, u32 c) -> u32 { return product24(a, b) + c; });
    // The flag is bit 64 of the exact result.
    table.vector("v_mad_" + sign + "64_" + sign + "32", [](T a, T b, Wide c) {
        const Wide product = Wide{a} * b;
        const u64 result = bits_of(product) + bits_of(c);
        const bool signs_differ = std::is_signed_v<T> && (product ^ c) >> 63;
        return Flagged<u64>{result, (result < bits_of(c)) != signs_differ};
    });
}

void add_bitwise(Table &table) {
    for (const char *move :
         {"v_mov_b32", "v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32"})
        table.vector(move, [](u32 a) { return a; });
    table.vector("v_mov_b64", [](u64 a) { return a; });
    table.vector("v_cndmask_b32", [](u32 a, u32 b, bool second) { return second ? b : a; });
    table.vector("v_not_b32", [](u32 a) { return ~a; });
    table.vector("v_and_b32", [](u32 a, u32 b) { return a & b; });
    table.vector("v_or_b32", [](u32 a, u32 b) { return a | b; });
    table.vector("v_xor_b32", [](u32 a, u32 b) { return a ^ b; });
    table.vector("v_xnor_b32", [](u32 a, u32 b) { return ~(a ^ b); });
    table.vector("v_or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
    table.vector("v_and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
    table.vector("v_lshl_or_b32", [](u32 a, u32 n, u32 c) { return a << n % 32 | c; });
    table.vector("v_bfi_b32", [](u32 mask, u32 a, u32 b) { return (mask & a) | (~mask & b); });
    table.vector("v_bfm_b32", [](u32 n, u32 at) { return ~(~0U << n % 32) << at % 32; });
    table.vector("v_bfe_u32", [](u32 a, u32 at, u32 n) { return bit_field(a, at % 32, n % 32); });
    table.vector("v_bfe_i32", [](i32 a, u32 at, u32 n) { return bit_field(a, at % 32, n % 32); });
    table.vector("v_bfrev_b32", [](u32 a) { return reversed_bits(a); });
    table.vector("v_ffbh_u32", [](u32 a) { return leading_zeros(a); });
    table.vector("v_ffbh_i32", [](i32 a) { return leading_zeros<u32>(a < 0 ? ~a : a); });
    table.vector("v_ffbl_b32", [](u32 a) { return trailing_zeros(a); });
    table.vector("v_bcnt_u32_b32", [](u32 a, u32 b) { return __builtin_popcount(a) + b; });
    table.vector("v_mbcnt_lo_u32_b32",
                 [](u32 a, u32 b, LaneNumber lane) { return count_before(a, 0, b, lane); });
    table.vector("v_mbcnt_hi_u32_b32",
                 [](u32 a, u32 b, LaneNumber lane) { return count_before(a, 1, b, lane); });
    table.vector("v_alignbit_b32",
                 [](u32 a, u32 b, u32 n) -> u32 { return (u64{a} << 32 | b) >> n % 32; });
    table.vector("v_alignbyte_b32",
                 [](u32 a, u32 b, u32 n) -> u32 { return (u64{a} << 32 | b) >> n % 4 * 8; });
    table.vector("v_perm_b32", [](u32 a, u32 b, u32 c) { return permute(u64{a} << 32 | b, c); });
    table.vector("v_bitop3_b32",
                 [](u32 a, u32 b, u32 c, TruthTable rows) { return look_up_bits(a, b, c, rows); });
    table.vector("v_bitop3_b16", [](u16 a, u16 b, u16 c, TruthTable rows) -> u16 {
        return look_up_bits(a, b, c, rows);
    });
}

} // namespace

void add_integers(Table &table) {
    add_bitwise(table);
    add_shifts<u16>(table, "16");
    add_shifts<u32>(table, "32");
    add_shifts<u64>(table, "64");
    add_sums<u16>(table, "u16");
    add_sums<u32>(table, "u32");
    add_extremes<u16>(table, "u16");
    add_extremes<i16>(table, "i16");
    add_extremes<u32>(table, "u32");
    add_extremes<i32>(table, "i32");
    add_products<u32>(table, "u");
    add_products<i32>(table, "i");

    table.vector("v_add_co_u32", [](u32 a, u32 b) { return sum(a, b, false); });
    table.vector("v_addc_co_u32", [](u32 a, u32 b, bool c) { return sum(a, b, c); });
    table.vector("v_sub_co_u32", [](u32 a, u32 b) { return difference(a, b, false); });
    table.vector("v_subb_co_u32", [](u32 a, u32 b, bool c) { return difference(a, b, c); });
    table.vector("v_subrev_co_u32", [](u32 b, u32 a) { return difference(a, b, false); });
    table.vector("v_subbrev_co_u32", [](u32 b, u32 a, bool c) { return difference(a, b, c); });
    table.vector("v_add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
    table.vector("v_xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
    table.vector("v_add_lshl_u32", [](u32 a, u32 b, u32 n) { return (a + b) << n % 32; });
    table.vector("v_lshl_add_u32", [](u32 a, u32 n, u32 c) { return (a << n % 32) + c; });
    table.vector("v_lshl_add_u64", [](u64 a, u32 n, u64 c) { return (a << n % 8) + c; });
    for (const char *name : {"v_mad_u16", "v_mad_legacy_u16"})
        table.vector(name, [](u16 a, u16 b, u16 c) -> u16 { return u32{a} * b + c; });
    table.packed("v_pk_add_u16", [](u16 a, u16 b) -> u16 { return a + b; });
    for (const char *name : {"v_pk_sub_u16", "v_pk_sub_i16"})
        table.packed(name, [](u16 a, u16 b) -> u16 { return a - b; });
    table.packed("v_pk_mul_lo_u16", [](u16 a, u16 b) -> u16 { return u32{a} * b; });
}

} // namespace amd
