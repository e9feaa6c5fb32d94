// Moves operands in and out of the registers. Every loop here must vectorise: most of the
// interpreter's time is spent in them.
#include "wave.h"

#include <cstring>

namespace amd {
namespace {

// Which of a register's words a T fills, and a value of T in them.
template <class T>
using Words = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <class T>
Lanes<Words<T>> read_words(const Wave &wave, const Operand &operand) {
    Lanes<Words<T>> words;
    if (operand.kind == Operand::VECTOR) {
        const Lanes<u32> *halves = &wave.v[operand.number];
        for (int lane = 0; lane < LANES; lane++)
            words[lane] = halves[0][lane] | (sizeof(T) == 8 ? u64{halves[1][lane]} << 32 : 0);
    } else if (operand.kind == Operand::SCALAR) { // whole, since any part may be selected
        words.fill(read_uniform<Words<T>>(wave, operand));
    } else {
        words.fill(bits_of(read_uniform<T>(wave, operand)));
    }
    return words;
}

Lanes<bool> lanes_of(u64 mask) {
    Lanes<bool> flags;
    for (int first = 0; first < LANES; first += 8) {
        // Copies eight bits to each byte, keeps bit k in byte k, and carries it to the top.
        const u64 spread = (mask >> first & 0xff) * 0x0101010101010101 & 0x8040201008040201;
        const u64 bytes = (spread + 0x7f7f7f7f7f7f7f7f) >> 7 & 0x0101010101010101;
        std::memcpy(&flags[first], &bytes, sizeof bytes);
    }
    return flags;
}

u64 mask_of(const Lanes<bool> &flags) {
    u64 mask = 0;
    for (int first = 0; first < LANES; first += 8) {
        u64 bytes;
        std::memcpy(&bytes, &flags[first], sizeof bytes);
        mask |= bytes * 0x0102040810204080 >> 56 << first; // gathers each byte's bit in the top one
    }
    return mask;
}

// Sets the register in each active lane to word(lane).
template <class Word>
void write_register(Wave &wave, int number, Word word) {
    const u64 exec = wave.exec();
    u32 *__restrict lanes = wave.v[number].data();
    if (exec == ~u64{0}) {
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] = word(lane);
        return;
    }
    const Lanes<bool> active = lanes_of(exec);
    const auto *flags = reinterpret_cast<const u8 *>(active.data()); // gcc vectorises no bool
    for (int lane = 0; lane < LANES; lane++) {
        const u32 taken = 0U - flags[lane];
        lanes[lane] = (word(lane) & taken) | (lanes[lane] & ~taken);
    }
}

} // namespace

template <class T>
Lanes<T> read(const Wave &wave, const Operand &operand) {
    Lanes<Words<T>> words = read_words<T>(wave, operand);
    if (operand.width < 32)
        for (auto &word : words)
            word = operand.sign_extended ? bit_field<i32>(word, operand.first_bit, operand.width)
                                         : bit_field<u32>(word, operand.first_bit, operand.width);
    if (operand.absolute || operand.negated) {
        const Words<T> sign = Words<T>{1} << (8 * sizeof(T) - 1);
        const Words<T> kept = operand.absolute ? ~sign : ~Words<T>{0};
        const Words<T> flipped = operand.negated ? sign : 0;
        for (auto &word : words)
            word = (word & kept) ^ flipped;
    }
    Lanes<T> values;
    for (int lane = 0; lane < LANES; lane++)
        values[lane] = from_bits<T>(words[lane]);
    return values;
}

// A 16-bit result clears the register's high half, unless a part is selected.
template <class T>
void write(Wave &wave, const Operand &operand, const Lanes<T> &values, bool preserves_rest) {
    const auto low = [&](int lane) { return static_cast<u32>(bits_of(values[lane])); };
    if (operand.width < 32) {
        const u32 first = operand.first_bit, part = ((1U << operand.width) - 1) << first;
        const u32 rest = preserves_rest ? ~part : 0;
        const Lanes<u32> old = wave.v[operand.number];
        write_register(wave, operand.number,
                       [&](int lane) { return (low(lane) << first & part) | (old[lane] & rest); });
        return;
    }
    write_register(wave, operand.number, low);
    if constexpr (sizeof(T) == 8)
        write_register(wave, operand.number + 1,
                       [&](int lane) { return static_cast<u32>(bits_of(values[lane]) >> 32); });
}

template <>
Lanes<bool> read(const Wave &wave, const Operand &operand) {
    return lanes_of(read_uniform<u64>(wave, operand));
}

template <>
void write(Wave &wave, const Operand &operand, const Lanes<bool> &values, bool) {
    wave.set_pair(operand.number, mask_of(values) & wave.exec());
}

#define INSTANTIATE(T)                                                                             \
    template Lanes<T> read(const Wave &, const Operand &);                                         \
    template void write(Wave &, const Operand &, const Lanes<T> &, bool)
INSTANTIATE(u16);
INSTANTIATE(i16);
INSTANTIATE(f16);
INSTANTIATE(u32);
INSTANTIATE(i32);
INSTANTIATE(f32);
INSTANTIATE(u64);
INSTANTIATE(i64);
INSTANTIATE(f64);

} // namespace amd
