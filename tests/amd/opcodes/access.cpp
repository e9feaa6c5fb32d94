// Moving data: to and from memory, and between lanes.
#include "../interpreter/memory.h"
#include "table.h"

#include <cstring>
#include <functional>

namespace amd {
namespace {

template <class Body>
void for_active_lanes(const Wave &wave, Body body) {
    for (u64 left = wave.exec(); left; left &= left - 1)
        body(__builtin_ctzll(left));
}

// Where each active lane's bytes are. Every kind checks them.
using Places = Lanes<u8 *>;
using Locate = Places (*)(const Wave &, const Instruction &, const Operand &address, i64 offset,
                          size_t bytes);

// The address is a pair of vector registers, or one that counts from a scalar base.
Places from_base(const Wave &wave, const Operand &base, const Operand &address, i64 offset,
                 size_t bytes) {
    const Lanes<u32> *halves = &wave.v[address.number];
    Places places;
    for_active_lanes(wave, [&](int lane) {
        const u64 rest =
            base.kind == Operand::SCALAR ? wave.pair(base.number) : u64{halves[1][lane]} << 32;
        places[lane] = wave.memory->at(halves[0][lane] + rest + offset, bytes);
    });
    return places;
}

Places in_global(const Wave &wave, const Instruction &instruction, const Operand &address,
                 i64 offset, size_t bytes) {
    return from_base(wave, instruction.operands[2], address, offset, bytes);
}

Places in_shared(const Wave &wave, const Instruction &, const Operand &address, i64 offset,
                 size_t bytes) {
    Places places;
    for_active_lanes(wave, [&](int lane) {
        const u32 place = wave.v[address.number][lane] + offset;
        if (place + bytes > wave.shared->size())
            throw std::runtime_error("an access is outside the block's shared memory");
        places[lane] = wave.shared->data() + place;
    });
    return places;
}

// Scratch memory is each lane's own, for its spills and arrays. On gfx90a buffer instructions reach
// it, whose scalar offset counts the bytes of all lanes together. HIP has no other use for them.
template <bool BY_BUFFER>
Places in_scratch(const Wave &wave, const Instruction &instruction, const Operand &address,
                  i64 offset, size_t bytes) {
    const u32 base = read_uniform<u32>(wave, instruction.operands[BY_BUFFER ? 3 : 2]);
    const Lanes<u32> own = read<u32>(wave, address);
    const size_t each = wave.scratch->size() / LANES;
    Places places;
    for_active_lanes(wave, [&](int lane) {
        const u32 place = (BY_BUFFER ? base / LANES : base) + own[lane] + offset;
        if (place + bytes > each)
            throw std::runtime_error("an access is outside the lane's scratch memory");
        places[lane] = wave.scratch->data() + lane * each + place;
    });
    return places;
}

// Each of COUNT registers from `first` holds one T. A narrow one is extended as its sign says.
template <class T, int COUNT>
void copy_in(Wave &wave, int first, const Places &places) {
    for_active_lanes(wave, [&](int lane) {
        T parts[COUNT];
        std::memcpy(parts, places[lane], sizeof parts);
        for (int k = 0; k < COUNT; k++)
            wave.v[first + k][lane] = static_cast<u32>(i64{parts[k]});
    });
}

template <class T, int COUNT, int FIRST_BIT = 0>
void copy_out(const Wave &wave, int first, const Places &places) {
    for_active_lanes(wave, [&](int lane) {
        T parts[COUNT];
        for (int k = 0; k < COUNT; k++)
            parts[k] = static_cast<T>(wave.v[first + k][lane] >> FIRST_BIT);
        std::memcpy(places[lane], parts, sizeof parts);
    });
}

template <Locate locate, class T, int COUNT>
void load(Wave &wave, const Instruction &instruction) {
    const auto &operands = instruction.operands;
    copy_in<T, COUNT>(
        wave, operands[0].number,
        locate(wave, instruction, operands[1], instruction.offset, COUNT * sizeof(T)));
}

template <Locate locate, class T, int COUNT, int FIRST_BIT, bool DATA_FIRST = false>
void store(Wave &wave, const Instruction &instruction) {
    const auto &operands = instruction.operands;
    copy_out<T, COUNT, FIRST_BIT>(
        wave, operands[!DATA_FIRST].number,
        locate(wave, instruction, operands[DATA_FIRST], instruction.offset, COUNT * sizeof(T)));
}

// Shared memory has other names than the rest for the same sizes.
template <class T, int COUNT = 1>
void add_load(Table &table, const std::string &global, const std::string &shared) {
    for (const char *prefix : {"global_load_", "flat_load_"})
        table.special(prefix + global, load<in_global, T, COUNT>);
    table.special("scratch_load_" + global, load<in_scratch<false>, T, COUNT>);
    table.special("buffer_load_" + global, load<in_scratch<true>, T, COUNT>);
    table.special("ds_read_" + shared, load<in_shared, T, COUNT>);
}

template <class T, int COUNT = 1, int FIRST_BIT = 0>
void add_store(Table &table, const std::string &global, const std::string &shared) {
    for (const char *prefix : {"global_store_", "flat_store_"})
        table.special(prefix + global, store<in_global, T, COUNT, FIRST_BIT>);
    table.special("scratch_store_" + global, store<in_scratch<false>, T, COUNT, FIRST_BIT>);
    table.special("buffer_store_" + global, store<in_scratch<true>, T, COUNT, FIRST_BIT, true>);
    table.special("ds_write_" + shared, store<in_shared, T, COUNT, FIRST_BIT>);
}

// Two accesses to shared memory in one instruction, whose offsets count in STRIDE elements.
template <int WORDS, int STRIDE>
void add_two_accesses(Table &table, const std::string &suffix) {
    static const auto locate = [](const Wave &wave, const Instruction &instruction, int address) {
        const auto at = [&](i64 offset) {
            return in_shared(wave, instruction, instruction.operands[address],
                             offset * STRIDE * WORDS * 4, WORDS * 4);
        };
        return std::pair(at(instruction.offset), at(instruction.second_offset));
    };
    table.special("ds_read2" + suffix, [](Wave &wave, const Instruction &instruction) {
        const auto [first, second] = locate(wave, instruction, 1);
        copy_in<u32, WORDS>(wave, instruction.operands[0].number, first);
        copy_in<u32, WORDS>(wave, instruction.operands[0].number + WORDS, second);
    });
    table.special("ds_write2" + suffix, [](Wave &wave, const Instruction &instruction) {
        const auto [first, second] = locate(wave, instruction, 0);
        copy_out<u32, WORDS>(wave, instruction.operands[1].number, first);
        copy_out<u32, WORDS>(wave, instruction.operands[2].number, second);
    });
}

// An atomic operation on shared memory that returns nothing.
template <class Combine>
void update(Wave &wave, const Instruction &instruction) {
    const auto &operands = instruction.operands;
    const Places places =
        in_shared(wave, instruction, operands[0], instruction.offset, sizeof(u32));
    for_active_lanes(wave, [&](int lane) {
        u32 word = 0;
        std::memcpy(&word, places[lane], sizeof word);
        word = Combine()(word, wave.v[operands[1].number][lane]);
        std::memcpy(places[lane], &word, sizeof word);
    });
}

// The form that returns what it found. Its data is the new value, and then the expected one.
template <int WORDS>
void compare_and_swap(Wave &wave, const Instruction &instruction) {
    const auto &operands = instruction.operands;
    const Places places =
        from_base(wave, operands[3], operands[1], instruction.offset, WORDS * sizeof(u32));
    const Lanes<u32> *data = &wave.v[operands[2].number];
    for_active_lanes(wave, [&](int lane) {
        u32 found[WORDS], wanted[WORDS];
        std::memcpy(found, places[lane], sizeof found);
        bool is_expected = true;
        for (int k = 0; k < WORDS; k++) {
            wanted[k] = data[k][lane];
            is_expected &= found[k] == data[WORDS + k][lane];
        }
        if (is_expected)
            std::memcpy(places[lane], wanted, sizeof wanted);
        for (int k = 0; k < WORDS; k++)
            wave.v[operands[0].number + k][lane] = found[k];
    });
}

// The hardware ignores the low two bits of the address.
template <size_t WORDS>
void load_scalars(Wave &wave, const Instruction &instruction) {
    const auto &operands = instruction.operands;
    const u64 offset =
        operands[2].kind == Operand::SCALAR ? wave.s[operands[2].number] : operands[2].value;
    const u64 address = (wave.pair(operands[1].number) + offset + instruction.offset) & ~u64{3};
    std::memcpy(&wave.s[operands[0].number], wave.memory->at(address, 4 * WORDS), 4 * WORDS);
}

// Each lane reads the lane that its address names. One that is not active gives 0.
void gather_lanes(Wave &wave, const Instruction &instruction) {
    const Lanes<u32> &values = wave.v[instruction.operands[2].number];
    const auto gather = [&](u32 address) {
        const u32 lane = (address + instruction.offset) / 4 % LANES;
        return wave.exec() >> lane & 1 ? values[lane] : 0;
    };
    write(wave, instruction.operands[0],
          in_each_lane(gather, wave.v[instruction.operands[1].number]));
}

// These three pay no heed to whether the lane is active.
void read_lane(Wave &wave, const Instruction &instruction) {
    const u32 lane = read_uniform<u32>(wave, instruction.operands[2]) % LANES;
    wave.s[instruction.operands[0].number] = wave.v[instruction.operands[1].number][lane];
}

void write_lane(Wave &wave, const Instruction &instruction) {
    const u32 lane = read_uniform<u32>(wave, instruction.operands[2]) % LANES;
    wave.v[instruction.operands[0].number][lane] = read_uniform<u32>(wave, instruction.operands[1]);
}

void read_first_lane(Wave &wave, const Instruction &instruction) {
    const u32 lane = wave.exec() ? trailing_zeros(wave.exec()) : 0;
    wave.s[instruction.operands[0].number] = wave.v[instruction.operands[1].number][lane];
}

} // namespace

void add_access(Table &table) {
    add_load<u8>(table, "ubyte", "u8");
    add_load<i8>(table, "sbyte", "i8");
    add_load<u16>(table, "ushort", "u16");
    add_load<i16>(table, "sshort", "i16");
    add_load<u32>(table, "dword", "b32");
    add_load<u32, 2>(table, "dwordx2", "b64");
    add_load<u32, 3>(table, "dwordx3", "b96");
    add_load<u32, 4>(table, "dwordx4", "b128");
    add_store<u8>(table, "byte", "b8");
    add_store<u16>(table, "short", "b16");
    add_store<u8, 1, 16>(table, "byte_d16_hi", "b8_d16_hi");
    add_store<u16, 1, 16>(table, "short_d16_hi", "b16_d16_hi");
    add_store<u32>(table, "dword", "b32");
    add_store<u32, 2>(table, "dwordx2", "b64");
    add_store<u32, 3>(table, "dwordx3", "b96");
    add_store<u32, 4>(table, "dwordx4", "b128");
    add_two_accesses<1, 1>(table, "_b32");
    add_two_accesses<2, 1>(table, "_b64");
    add_two_accesses<1, 64>(table, "st64_b32");
    add_two_accesses<2, 64>(table, "st64_b64");
    table.special("ds_and_b32", update<std::bit_and<u32>>);
    table.special("ds_or_b32", update<std::bit_or<u32>>);
    table.special("ds_add_u32", update<std::plus<u32>>);

    for (const std::string prefix : {"global", "flat"}) {
        table.special(prefix + "_atomic_cmpswap", compare_and_swap<1>);
        table.special(prefix + "_atomic_cmpswap_x2", compare_and_swap<2>);
    }

    table.special("s_load_dword", load_scalars<1>);
    table.special("s_load_dwordx2", load_scalars<2>);
    table.special("s_load_dwordx4", load_scalars<4>);
    table.special("s_load_dwordx8", load_scalars<8>);
    table.special("s_load_dwordx16", load_scalars<16>);

    table.special("ds_bpermute_b32", gather_lanes);
    table.special("v_readlane_b32", read_lane);
    table.special("v_writelane_b32", write_lane);
    table.special("v_readfirstlane_b32", read_first_lane);
}

} // namespace amd
