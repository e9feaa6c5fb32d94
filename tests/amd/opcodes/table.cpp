#include "table.h"

#include <stdexcept>

namespace amd {

Operand packed_source(const Instruction &instruction, size_t source, int half, size_t bytes) {
    Operand operand = instruction.operands[1 + source];
    operand.negated = instruction.negates[half] >> source & 1;
    if (!(instruction.selects_high[half] >> source & 1))
        return operand;
    if (operand.kind == Operand::INTEGER || operand.kind == Operand::REAL) {
        // A constant fills the low half, and only an integer's sign reaches the high one.
        operand.value = operand.kind == Operand::REAL ? 0 : operand.value >> 8 * bytes;
        operand.kind = Operand::INTEGER;
    } else if (bytes == 4) {
        operand.number++;
    } else {
        operand.first_bit = operand.width = 16;
    }
    return operand;
}

void Table::special(const std::string &name, Handler run, u32 truth_table) {
    if (!rows.emplace(name, Row{run, truth_table}).second)
        throw std::logic_error("two rows are called " + name);
}

Table all_opcodes() {
    Table table;
    for (const auto add :
         {add_access, add_comparisons, add_control, add_integers, add_reals, add_scalars})
        add(table);
    return table;
}

} // namespace amd
