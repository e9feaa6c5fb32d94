// The types of AMD's instructions, under the names that its opcodes give them.
#ifndef TESTS_AMD_NUMBERS_H
#define TESTS_AMD_NUMBERS_H

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace amd {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using f32 = float;
using f64 = double;

// The unsigned integer of T's size.
template <class T>
using Bits = std::conditional_t<sizeof(T) == 8, u64, std::conditional_t<sizeof(T) == 4, u32, u16>>;

template <class T>
Bits<T> bits_of(T x) {
    return __builtin_bit_cast(Bits<T>, x);
}

// Takes as many of the low bits as T has.
template <class T>
T from_bits(u64 bits) {
    return __builtin_bit_cast(T, static_cast<Bits<T>>(bits));
}

// Half precision. It converts by arithmetic, and so shares nothing with philox.h, which it tests.
struct f16 {
    u16 bits;

    f16() = default;

    explicit f16(f64 x) {
        const f64 size = std::isnan(x) ? 0 : std::min(std::fabs(x), 65536.0); // infinity's place
        const int exponent = std::max(static_cast<int>(bits_of(size) >> 52) - 1023, -14);
        const int steps = static_cast<int>(std::nearbyint(size * power_of_two(10 - exponent)));
        const int magnitude = std::isnan(x) ? 0x7e00 : (exponent + 14) * 1024 + steps;
        bits = static_cast<u16>((bits_of(x) >> 48 & 0x8000) | magnitude);
    }

    operator f32() const {
        const int field = bits >> 10 & 31, fraction = bits & 1023;
        const f64 finite = (fraction + (field ? 1024 : 0)) * power_of_two(std::max(field, 1) - 25);
        const f32 size = field < 31 ? static_cast<f32>(finite) : fraction ? NAN : INFINITY;
        return bits >> 15 ? -size : size;
    }

private:
    static f64 power_of_two(int exponent) {
        return from_bits<f64>(static_cast<u64>(1023 + exponent) << 52);
    }
};

// `width` bits of x from bit `first`, extended as T is. The width is less than T's.
template <class T>
T bit_field(T x, u32 first, u32 width) {
    const Bits<T> size = Bits<T>{1} << width;
    const Bits<T> field = static_cast<Bits<T>>(x >> first) & (size - 1);
    return static_cast<T>(std::is_signed_v<T> && field & size / 2 ? field - size : field);
}

template <class T>
T reversed_bits(T x) {
    T reversed = 0;
    for (u32 bit = 0; bit < 8 * sizeof x; bit++)
        reversed = reversed << 1 | (x >> bit & 1);
    return reversed;
}

// These two give all ones for 0.
template <class T>
u32 leading_zeros(T x) {
    return x ? __builtin_clzll(x) - 8 * (8 - sizeof x) : ~0U;
}

template <class T>
u32 trailing_zeros(T x) {
    return x ? __builtin_ctzll(x) : ~0U;
}

} // namespace amd

#endif
