// An instruction, as decoded from a line of llvm-objdump's listing.
#ifndef TESTS_AMD_INSTRUCTION_H
#define TESTS_AMD_INSTRUCTION_H

#include "numbers.h"

#include <array>
#include <string_view>

namespace amd {

// The scalar registers that have names, and where the accumulation registers follow the vector
// ones.
enum { VCC = 106, M0 = 124, EXEC = 126, FIRST_ACCUMULATOR = 256 };

struct Operand {
    enum Kind : u8 { OFF, SCALAR, VECTOR, INTEGER, REAL };
    Kind kind = OFF;
    u8 first_bit = 0, width = 32; // the part of a register that an _sdwa instruction selects
    bool sign_extended = false, absolute = false, negated = false;
    u16 number = 0; // of the first register
    u64 value = 0;  // an INTEGER, or the bits of a REAL as f64
};

struct Wave;
struct Instruction;
using Handler = void (*)(Wave &, const Instruction &);

struct Instruction {
    Handler run = nullptr; // stays null if the opcode, an operand or a modifier is unknown
    // As listed, and then the first again: the old value that v_fmac and its like add to.
    std::array<Operand, 6> operands;
    u32 truth_table = 0;                 // of v_bitop3, or of a comparison
    int offset = 0, second_offset = 0;   // of an address
    u8 selects_high[2] = {0, 7};         // of a v_pk_ result's low and high half: bit k is source k
    u8 negates[2] = {0, 0};              // likewise
    bool preserves_rest = false;         // of a register whose selected part is written
    mutable bool has_run = false;        // with a lane active
    const Instruction *target = nullptr; // of a branch
    u64 address = 0;
    std::string_view text;
};

// The line reads "\tOPCODE OPERAND, ... MODIFIER ... // ADDRESS: ...", and must outlive the result.
Instruction decode(std::string_view line);

} // namespace amd

#endif
