// A wavefront: 64 threads, called lanes, that run one instruction at a time together. Each has its
// own vector registers, and all share the scalar ones. A mask is a pair of scalar registers with a
// bit for each lane; the mask EXEC says which lanes are active, and only those are written.
#ifndef TESTS_AMD_WAVE_H
#define TESTS_AMD_WAVE_H

#include "instruction.h"

#include <vector>

namespace amd {

constexpr int LANES = 64;

template <class T>
struct alignas(64) Lanes : std::array<T, LANES> {};

class CodeObject;
class Memory;

struct Wave {
    std::array<Lanes<u32>, 2 * FIRST_ACCUMULATOR> v;
    std::array<u32, 128> s;
    bool scc; // the scalar condition code
    enum { RUNNING, AT_BARRIER, ENDED } state;
    const Instruction *next;
    const CodeObject *code;
    const Memory *memory;
    std::vector<u8> *shared;  // the block's memory, which AMD calls LDS
    std::vector<u8> *scratch; // the lanes' own memory, one after another

    u64 pair(int first) const { return s[first] | u64{s[first + 1]} << 32; }
    void set_pair(int first, u64 x) {
        s[first] = static_cast<u32>(x);
        s[first + 1] = static_cast<u32>(x >> 32);
    }
    u64 exec() const { return pair(EXEC); }
};

// The value of a scalar register or a constant, before any modifier.
template <class T>
T read_uniform(const Wave &wave, const Operand &operand) {
    if (operand.kind == Operand::SCALAR)
        return from_bits<T>(sizeof(T) == 8 ? wave.pair(operand.number) : wave.s[operand.number]);
    if (operand.kind == Operand::REAL) { // an integer operand gets the bits of a float of its size
        const f64 real = from_bits<f64>(operand.value);
        return from_bits<T>(sizeof(T) == 8   ? operand.value
                            : sizeof(T) == 4 ? bits_of(static_cast<f32>(real))
                                             : bits_of(f16(real)));
    }
    // Constants from -16 to 64 are built in. The others have 32 bits, the high ones of an f64.
    const bool is_literal = operand.value > 64 && operand.value <= UINT32_MAX;
    if (is_literal && std::is_same_v<T, f64>)
        return from_bits<T>(operand.value << 32);
    if (is_literal && std::is_same_v<T, i64>)
        return from_bits<T>(static_cast<i32>(operand.value));
    return from_bits<T>(operand.value);
}

// These two are defined for the types of numbers.h from 16 bits up, and for bool, which is a mask.
template <class T>
Lanes<T> read(const Wave &wave, const Operand &operand);

template <class T>
void write(Wave &wave, const Operand &operand, const Lanes<T> &values, bool preserves_rest = false);

} // namespace amd

#endif
