// Floats in the vector registers. Which NaN a result is, is left to the host: the library writes
// only one.
#include "table.h"

#include <limits>

namespace amd {
namespace {

f32 flushed(f32 x) {
    return std::fabs(x) < std::numeric_limits<f32>::min() ? std::copysign(0.0F, x) : x;
}

// Rounds twice, and always flushes.
f32 multiply_add(f32 a, f32 b, f32 c) {
    return flushed(flushed(flushed(a) * flushed(b)) + flushed(c));
}

// The hardware's reciprocals and roots are only good to 1 unit in the last place of an f32. These
// cut the exact value, so that code which takes them for correctly rounded gives wrong bits.
f64 estimate(f64 exact, int digits) {
    const u64 dropped = (u64{1} << (std::numeric_limits<f64>::digits - digits)) - 1;
    return from_bits<f64>(bits_of(exact) & ~dropped);
}

f32 estimate32(f64 exact) {
    return flushed(static_cast<f32>(estimate(exact, std::numeric_limits<f32>::digits)));
}

f64 estimate64(f64 exact) {
    return estimate(exact, std::numeric_limits<f32>::digits + 1);
}

// A division is v_div_scale of both operands, Newton's steps, v_div_fmas and v_div_fixup. The three
// serve extreme operands, in a way that AMD does not document exactly. Here the first two leave
// those unscaled, and the last divides them itself.
template <class T>
T fix_up(T quotient, T denominator, T numerator) {
    const auto is_ordinary = [](T x) {
        return std::isnormal(x) &&
               std::abs(std::ilogb(x)) < std::numeric_limits<T>::max_exponent / 4;
    };
    return is_ordinary(denominator) && is_ordinary(numerator) ? quotient : numerator / denominator;
}

// A quiet NaN loses to a number, a signalling one wins, and -0 is less than +0.
template <class T>
T extreme(T a, T b, bool greatest) {
    const auto signals = [](T x) {
        return std::isnan(x) && !(bits_of(x) >> (std::numeric_limits<T>::digits - 2) & 1);
    };
    if (signals(a) || signals(b))
        return a + b;
    if (std::isnan(a) || std::isnan(b))
        return std::isnan(a) ? b : a;
    return (a == b ? std::signbit(a) : a < b) == greatest ? b : a;
}

template <class T>
T least(T a, T b) {
    return extreme(a, b, false);
}

template <class T>
T greatest(T a, T b) {
    return extreme(a, b, true);
}

f32 median(f32 a, f32 b, f32 c) {
    if (std::isnan(a) || std::isnan(b) || std::isnan(c))
        return least(least(a, b), c);
    return greatest(least(a, b), least(greatest(a, b), c));
}

template <class Integer>
Integer saturated(f64 x) {
    using Limits = std::numeric_limits<Integer>;
    return std::isnan(x) ? 0
                         : static_cast<Integer>(std::clamp<f64>(x, Limits::min(), Limits::max()));
}

u32 bf16_of(f32 x) {
    const u32 bits = bits_of(x);
    return std::isnan(x) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// The rows that exist for f32 and f64.
template <class T>
void add_arithmetic(Table &table, const std::string &type) {
    table.vector("v_add_" + type, [](T a, T b) { return a + b; });
    table.vector("v_mul_" + type, [](T a, T b) { return a * b; });
    for (const char *name : {"v_fma_", "v_fmac_", "v_fmaak_", "v_fmamk_", "v_div_fmas_"})
        table.vector(name + type, [](T a, T b, T c) { return std::fma(a, b, c); });
    table.vector("v_div_scale_" + type, [](T a) { return Flagged<T>{a, false}; });
    table.vector("v_div_fixup_" + type, [](T a, T b, T c) { return fix_up(a, b, c); });
    table.vector("v_min_" + type, [](T a, T b) { return least(a, b); });
    table.vector("v_max_" + type, [](T a, T b) { return greatest(a, b); });
    table.vector("v_floor_" + type, [](T a) { return std::floor(a); });
    table.vector("v_ceil_" + type, [](T a) { return std::ceil(a); });
    table.vector("v_trunc_" + type, [](T a) { return std::trunc(a); });
    table.vector("v_rndne_" + type, [](T a) { return std::nearbyint(a); });
    table.vector("v_ldexp_" + type, [](T a, i32 n) { return std::ldexp(a, n); });
    table.vector("v_frexp_mant_" + type, [](T a) {
        int exponent = 0;
        return std::frexp(a, &exponent);
    });
    table.vector("v_frexp_exp_i32_" + type,
                 [](T a) { return std::isfinite(a) && a != 0 ? std::ilogb(a) + 1 : 0; });
    table.vector("v_cvt_" + type + "_i32", [](i32 a) { return static_cast<T>(a); });
    table.vector("v_cvt_" + type + "_u32", [](u32 a) { return static_cast<T>(a); });
    table.vector("v_cvt_i32_" + type, [](T a) { return saturated<i32>(a); });
    table.vector("v_cvt_u32_" + type, [](T a) { return saturated<u32>(a); });
}

template <u32 BYTE>
void add_byte_conversion(Table &table) {
    table.vector("v_cvt_f32_ubyte" + std::to_string(BYTE),
                 [](u32 a) { return static_cast<f32>(a >> 8 * BYTE & 255); });
}

void add_conversions(Table &table) {
    table.vector("v_cvt_f64_f32", [](f32 a) -> f64 { return a; });
    table.vector("v_cvt_f32_f64", [](f64 a) { return static_cast<f32>(a); });
    table.vector("v_cvt_f32_f16", [](f16 a) -> f32 { return a; });
    table.vector("v_cvt_f16_f32", [](f32 a) { return f16(a); });
    table.vector("v_cvt_f32_bf16", [](u16 a) { return u32{a} << 16; });
    table.vector("v_cvt_pk_f16_f32",
                 [](f32 a, f32 b) { return f16(a).bits | u32{f16(b).bits} << 16; });
    table.vector("v_cvt_pk_bf16_f32", [](f32 a, f32 b) { return bf16_of(a) | bf16_of(b) << 16; });
    table.vector("v_pack_b32_f16", [](f16 a, f16 b) { return a.bits | u32{b.bits} << 16; });
    add_byte_conversion<0>(table);
    add_byte_conversion<1>(table);
    add_byte_conversion<2>(table);
    add_byte_conversion<3>(table);
}

// Unlike the other packed opcodes, it takes the low half from one source and the high from the
// other.
void move_pair(Wave &wave, const Instruction &instruction) {
    const auto source = [&](size_t k) {
        return read<u32>(wave, packed_source(instruction, k, 0, 4));
    };
    const auto join = [](u32 low, u32 high) { return low | u64{high} << 32; };
    write(wave, instruction.operands[0], in_each_lane(join, source(0), source(1)));
}

} // namespace

void add_reals(Table &table) {
    add_arithmetic<f32>(table, "f32");
    add_arithmetic<f64>(table, "f64");
    add_conversions(table);
    table.vector("v_sub_f32", [](f32 a, f32 b) { return a - b; });
    table.vector("v_subrev_f32", [](f32 b, f32 a) { return a - b; });
    for (const char *name : {"v_mad_f32", "v_mac_f32", "v_madak_f32", "v_madmk_f32"})
        table.vector(name, [](f32 a, f32 b, f32 c) { return multiply_add(a, b, c); });
    table.vector("v_min3_f32", [](f32 a, f32 b, f32 c) { return least(least(a, b), c); });
    table.vector("v_max3_f32", [](f32 a, f32 b, f32 c) { return greatest(greatest(a, b), c); });
    table.vector("v_med3_f32", [](f32 a, f32 b, f32 c) { return median(a, b, c); });

    for (const char *name : {"v_rcp_f32", "v_rcp_iflag_f32"})
        table.vector(name, [](f32 a) { return estimate32(1.0 / flushed(a)); });
    table.vector("v_sqrt_f32", [](f32 a) { return estimate32(std::sqrt(f64{flushed(a)})); });
    table.vector("v_rsq_f32", [](f32 a) { return estimate32(1 / std::sqrt(f64{flushed(a)})); });
    table.vector("v_exp_f32", [](f32 a) { return estimate32(std::exp2(f64{a})); });
    table.vector("v_rcp_f64", [](f64 a) { return estimate64(1 / a); });
    table.vector("v_sqrt_f64", [](f64 a) { return estimate64(std::sqrt(a)); });
    table.vector("v_rsq_f64", [](f64 a) { return estimate64(1 / std::sqrt(a)); });

    table.packed("v_pk_add_f32", [](f32 a, f32 b) { return a + b; });
    table.packed("v_pk_mul_f32", [](f32 a, f32 b) { return a * b; });
    table.packed("v_pk_fma_f32", [](f32 a, f32 b, f32 c) { return std::fma(a, b, c); });
    table.special("v_pk_mov_b32", move_pair);
}

} // namespace amd
