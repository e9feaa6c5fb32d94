// Two numbers stand in one of four relations, and each comparison holds for some of the four.
#include "table.h"

namespace amd {
namespace {

enum : u32 { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8, ANY = 15 };

constexpr struct {
    const char *name;
    u32 relations;
} comparisons[] = {{"lt", LESS},    {"eq", EQUAL},          {"le", LESS | EQUAL},
                   {"gt", GREATER}, {"lg", LESS | GREATER}, {"ge", GREATER | EQUAL}};

template <class T>
bool holds(T a, T b, TruthTable table) {
    return (table.rows & (a < b ? LESS : a == b ? EQUAL : a > b ? GREATER : UNORDERED)) != 0;
}

// The bit that stands for x in the mask of v_cmp_class.
template <class T>
u32 class_of(T x) {
    constexpr int QUIET_BIT = std::numeric_limits<T>::digits - 2;
    if (std::isnan(x))
        return bits_of(x) >> QUIET_BIT & 1;
    const u32 from_zero = std::isinf(x) ? 3 : std::isnormal(x) ? 2 : x != 0 ? 1 : 0;
    return std::signbit(x) ? 5 - from_zero : 6 + from_zero;
}

template <class T>
void add_vector(Table &table, const std::string &type) {
    const auto add = [&](const std::string &name, u32 relations) {
        table.vector(
            "v_cmp_" + name + "_" + type,
            [](T a, T b, TruthTable rows) { return holds(a, b, rows); }, relations);
    };
    for (const auto &[name, relations] : comparisons) {
        add(name, relations);
        add(std::string("n") + name, ANY ^ relations);
    }
    add("ne", LESS | GREATER); // the name of lg for integers
    add("u", UNORDERED);
    add("o", ANY ^ UNORDERED);
    if constexpr (std::is_floating_point_v<T>)
        table.vector("v_cmp_class_" + type,
                     [](T a, u32 classes) { return (classes >> class_of(a) & 1) != 0; });
}

template <class T, class Second = T>
void add_scalar(Table &table, const std::string &prefix, const std::string &type) {
    for (const auto &[name, relations] : comparisons)
        table.scalar((prefix + name).append("_").append(type),
                     [](T a, Second b, TruthTable rows) { return holds<T>(a, b, rows); },
                     relations);
}

} // namespace

void add_comparisons(Table &table) {
    add_vector<u16>(table, "u16");
    add_vector<i16>(table, "i16");
    add_vector<f16>(table, "f16");
    add_vector<u32>(table, "u32");
    add_vector<i32>(table, "i32");
    add_vector<f32>(table, "f32");
    add_vector<u64>(table, "u64");
    add_vector<i64>(table, "i64");
    add_vector<f64>(table, "f64");
    add_scalar<u32>(table, "s_cmp_", "u32");
    add_scalar<i32>(table, "s_cmp_", "i32");
    add_scalar<u64>(table, "s_cmp_", "u64");
    add_scalar<u32, u16>(table, "s_cmpk_", "u32");
    add_scalar<i32, i16>(table, "s_cmpk_", "i32");
}

} // namespace amd
