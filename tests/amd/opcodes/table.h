// The table of opcodes. Most rows are a name and a formula for one lane:
//
//     table.vector("v_add_u32", [](u32 a, u32 b) { return a + b; });
//
// The formula's parameters are the instruction's sources, in order, and their types say how to read
// them. A parameter beyond the last source gets the destination's old value. Encodings (_e32, _e64,
// _sdwa) and modifiers need no rows, except that "clamp" is a part of the name. AMD's "CDNA
// Instruction Set Architecture" guides define the opcodes.
#ifndef TESTS_AMD_TABLE_H
#define TESTS_AMD_TABLE_H

#include "../interpreter/wave.h"

#include <string>
#include <unordered_map>
#include <utility>

namespace amd {

// A result with a second output: a vector instruction's carry, or a scalar one's condition code.
template <class T>
struct Flagged {
    T value;
    bool flag;
};

// Parameters that stand for no operand, and so come last.
struct LaneNumber {
    u32 number;
};
struct TruthTable {
    u32 rows;
};

// ---- From a formula to a handler ----

template <class T>
Lanes<T> vector_source(const Wave &wave, const Instruction &instruction, size_t position) {
    if constexpr (std::is_same_v<T, LaneNumber> || std::is_same_v<T, TruthTable>) {
        Lanes<T> values;
        for (u32 lane = 0; lane < LANES; lane++)
            values[lane] = {std::is_same_v<T, LaneNumber> ? lane : instruction.truth_table};
        return values;
    } else {
        return read<T>(wave, instruction.operands[position]);
    }
}

template <class T>
T scalar_source(const Wave &wave, const Instruction &instruction, size_t position) {
    if constexpr (std::is_same_v<T, bool>)
        return wave.scc;
    else if constexpr (std::is_same_v<T, TruthTable>)
        return {instruction.truth_table};
    else
        return read_uniform<T>(wave, instruction.operands[position]);
}

// The half of a packed source that goes into the result's low (0) or high (1) half.
Operand packed_source(const Instruction &instruction, size_t source, int half, size_t bytes);

template <class Formula, class... Source>
auto in_each_lane(Formula formula, const Lanes<Source> &...sources) {
    Lanes<decltype(formula(sources[0]...))> results;
    for (int lane = 0; lane < LANES; lane++)
        results[lane] = formula(sources[lane]...);
    return results;
}

template <class Method>
struct Handlers;

template <class Formula, class Result, class... Source>
struct Handlers<Result (Formula::*)(Source...) const> {
    using Positions = std::index_sequence_for<Source...>;
    static constexpr bool is_flagged = std::is_aggregate_v<Result>;

    template <size_t... K>
    static void vector(Formula formula, Wave &wave, const Instruction &instruction,
                       std::index_sequence<K...>) {
        const Operand *to = instruction.operands.data();
        const auto run = [&](const Lanes<Source> &...sources) {
            if constexpr (is_flagged) {
                write(wave, to[0],
                      in_each_lane([&](auto... x) { return formula(x...).value; }, sources...));
                write(wave, to[1],
                      in_each_lane([&](auto... x) { return formula(x...).flag; }, sources...));
            } else {
                write(wave, to[0], in_each_lane(formula, sources...), instruction.preserves_rest);
            }
        };
        run(vector_source<Source>(wave, instruction, 1 + is_flagged + K)...);
    }

    template <size_t... K>
    static void packed(Formula formula, Wave &wave, const Instruction &instruction,
                       std::index_sequence<K...>) {
        const auto half = [&](int which) {
            return in_each_lane(formula, read<Source>(wave, packed_source(instruction, K, which,
                                                                          sizeof(Source)))...);
        };
        using Pair = std::conditional_t<sizeof(Result) == 4, u64, u32>;
        const auto join = [](Result low, Result high) -> Pair {
            return bits_of(low) | Pair{bits_of(high)} << 8 * sizeof high;
        };
        write(wave, instruction.operands[0], in_each_lane(join, half(0), half(1)));
    }

    template <size_t... K>
    static void scalar(Formula formula, Wave &wave, const Instruction &instruction,
                       std::index_sequence<K...>) {
        constexpr bool has_destination = !std::is_same_v<Result, bool>;
        const Result result =
            formula(scalar_source<Source>(wave, instruction, has_destination + K)...);
        const auto store = [&](auto value) {
            if constexpr (sizeof value == 8)
                wave.set_pair(instruction.operands[0].number, value);
            else
                wave.s[instruction.operands[0].number] = value;
        };
        if constexpr (is_flagged) {
            store(result.value);
            wave.scc = result.flag;
        } else if constexpr (has_destination) {
            store(result);
        } else {
            wave.scc = result;
        }
    }
};

// ---- The table ----

struct Table {
    struct Row {
        Handler run;
        u32 truth_table;
    };
    std::unordered_map<std::string, Row> rows;

    // For an opcode that no formula can express.
    void special(const std::string &name, Handler run, u32 truth_table = 0);

    // Here a bool, as a source or as the result, is the lane's bit of a mask.
    template <class Formula>
    void vector(const std::string &name, Formula formula, u32 truth_table = 0) {
        using Of = Handlers<decltype(&Formula::operator())>;
        static const Formula kept = formula; // a handler can capture nothing
        special(
            name,
            [](Wave &w, const Instruction &i) { Of::vector(kept, w, i, typename Of::Positions()); },
            truth_table);
    }

    // The formula gives each half of a pair.
    template <class Formula>
    void packed(const std::string &name, Formula formula) {
        using Of = Handlers<decltype(&Formula::operator())>;
        static const Formula kept = formula;
        special(name, [](Wave &w, const Instruction &i) {
            Of::packed(kept, w, i, typename Of::Positions());
        });
    }

    // Here a bool is the condition code.
    template <class Formula>
    void scalar(const std::string &name, Formula formula, u32 truth_table = 0) {
        using Of = Handlers<decltype(&Formula::operator())>;
        static const Formula kept = formula;
        special(
            name,
            [](Wave &w, const Instruction &i) { Of::scalar(kept, w, i, typename Of::Positions()); },
            truth_table);
    }
};

// Each has the file of its name.
void add_access(Table &table);
void add_comparisons(Table &table);
void add_control(Table &table);
void add_integers(Table &table);
void add_reals(Table &table);
void add_scalars(Table &table);

Table all_opcodes();

} // namespace amd

#endif
