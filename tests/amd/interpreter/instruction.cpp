// Nothing that is unknown is passed over: it leaves the instruction without a handler. The numbers
// are read in place, since a character that ends them always follows in the line.
#include "instruction.h"

#include "../opcodes/table.h"
#include "text.h"

#include <cctype>
#include <cstdlib>
#include <optional>

namespace amd {
namespace {

using std::string_view;

int integer_in(string_view text) {
    return static_cast<int>(std::strtol(text.data(), nullptr, 0));
}

bool take_around(string_view &text, string_view before, string_view after) {
    return take_prefix(text, before) && take_suffix(text, after);
}

std::optional<int> named_register(string_view name) {
    static constexpr std::pair<string_view, int> registers[] = {
        {"vcc", VCC},   {"vcc_lo", VCC},   {"vcc_hi", VCC + 1},  {"m0", M0},
        {"exec", EXEC}, {"exec_lo", EXEC}, {"exec_hi", EXEC + 1}};
    for (const auto &[known, number] : registers)
        if (name == known)
            return number;
    return {};
}

// Such as v1, s[2:3], -|v4|, sext(v5), vcc, 0x7f, -1.0 or off.
std::optional<Operand> parse_operand(string_view text) {
    Operand operand;
    const auto is_number = [](string_view rest) {
        take_prefix(rest, "-");
        return !rest.empty() && std::isdigit(rest[0]);
    };
    operand.negated =
        take_around(text, "neg(", ")") || (!is_number(text) && take_prefix(text, "-"));
    operand.absolute = take_around(text, "|", "|");
    operand.sign_extended = take_around(text, "sext(", ")");

    if (text == "off")
        return operand;
    if (is_number(text)) {
        operand.kind = contains(text, ".") ? Operand::REAL : Operand::INTEGER;
        operand.value = operand.kind == Operand::REAL ? bits_of(std::strtod(text.data(), nullptr))
                                                      : std::strtoull(text.data(), nullptr, 0);
        return operand;
    }
    if (const std::optional<int> number = named_register(text)) {
        operand.kind = Operand::SCALAR;
        operand.number = *number;
        return operand;
    }
    const bool is_accumulator = take_prefix(text, "a");
    if (is_accumulator || take_prefix(text, "v"))
        operand.kind = Operand::VECTOR;
    else if (take_prefix(text, "s"))
        operand.kind = Operand::SCALAR;
    take_prefix(text, "[");
    if (operand.kind == Operand::OFF || !is_number(text))
        return {};
    operand.number = integer_in(text) + (is_accumulator ? FIRST_ACCUMULATOR : 0);
    return operand;
}

// DWORD, WORD_n or BYTE_n.
void select_part(Operand &operand, string_view part) {
    operand.width = take_prefix(part, "BYTE_") ? 8 : take_prefix(part, "WORD_") ? 16 : 32;
    operand.first_bit = operand.width == 32 ? 0 : operand.width * integer_in(part);
}

// [1,0,1] is 5.
u8 parse_flags(string_view list) {
    u8 flags = 0;
    for (size_t k = 0; 2 * k + 1 < list.size(); k++)
        flags |= (list[2 * k + 1] == '1') << k;
    return flags;
}

bool apply_modifier(Instruction &instruction, string_view opcode, string_view text) {
    // These steer the caches, of which there are none here.
    if (text == "glc" || text == "slc" || text == "nt" || text == "sc0" || text == "sc1")
        return true;
    Operand *sources = &instruction.operands[contains(opcode, "_co_") ? 2 : 1];
    const bool is_packed = starts_with(opcode, "v_pk_");
    if (take_prefix(text, "offset:") || take_prefix(text, "offset0:"))
        instruction.offset = integer_in(text);
    else if (take_prefix(text, "offset1:"))
        instruction.second_offset = integer_in(text);
    else if (take_prefix(text, "bitop3:"))
        instruction.truth_table = integer_in(text);
    else if (take_prefix(text, "dst_sel:"))
        select_part(instruction.operands[0], text);
    else if (take_prefix(text, "src0_sel:"))
        select_part(sources[0], text);
    else if (take_prefix(text, "src1_sel:"))
        select_part(sources[1], text);
    else if (text == "dst_unused:UNUSED_PRESERVE")
        instruction.preserves_rest = true;
    else if (is_packed && take_prefix(text, "op_sel:"))
        instruction.selects_high[0] = parse_flags(text);
    else if (is_packed && take_prefix(text, "op_sel_hi:"))
        instruction.selects_high[1] = parse_flags(text);
    else if (is_packed && take_prefix(text, "neg_lo:"))
        instruction.negates[0] = parse_flags(text);
    else if (is_packed && take_prefix(text, "neg_hi:"))
        instruction.negates[1] = parse_flags(text);
    else
        // The first is the default, and the others show in the table's row and in the operands.
        return text == "dst_unused:UNUSED_PAD" || text == "clamp" || text == "offen";
    return true;
}

bool parse_arguments(Instruction &instruction, string_view opcode, string_view arguments) {
    size_t count = 0;
    for (string_view word; !(word = take(arguments, ' ')).empty();) {
        take_suffix(word, ",");
        const std::optional<Operand> operand = parse_operand(word);
        if (operand && count + 1 < instruction.operands.size())
            instruction.operands[count++] = *operand;
        else if (!apply_modifier(instruction, opcode, word))
            return false;
    }
    instruction.operands[count] = instruction.operands[0];
    return true;
}

} // namespace

Instruction decode(string_view line) {
    static const Table table = all_opcodes();
    Instruction instruction;
    const size_t comment = line.find("//");
    instruction.address = std::strtoull(&line[comment + 2], nullptr, 16);
    instruction.text = line.substr(1, line.find_last_not_of(' ', comment - 1));

    string_view arguments = instruction.text, opcode = take(arguments, ' ');
    for (const string_view encoding : {"_e32", "_e64", "_sdwa"})
        take_suffix(opcode, encoding);
    const auto row =
        table.rows.find(std::string(opcode) + (contains(arguments, " clamp") ? " clamp" : ""));
    if (row == table.rows.end())
        return instruction;
    instruction.truth_table = row->second.truth_table;
    if (opcode == "s_waitcnt" || parse_arguments(instruction, opcode, arguments))
        instruction.run = row->second.run;
    return instruction;
}

} // namespace amd
