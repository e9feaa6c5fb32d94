// Blocks run one after another, last first, since no order is promised. Within a block each
// wavefront runs alone up to its next barrier, so that one that lacks a barrier reads poison.
#include "launch.h"

#include "text.h"
#include "wave.h"

#include <cfenv>
#include <cstring>

namespace amd {
namespace {

constexpr int MOST_WAVES = 16;

// The start of the HSA packet that describes a launch. Code objects before version 5 read it.
struct Packet {
    u16 header, dimensions, block_threads[3], reserved;
    u32 grid_threads[3];
    u8 rest[40];
};

u64 hidden_value(std::string_view kind, const Launch &launch) {
    if (take_prefix(kind, "hidden_block_count_"))
        return launch.blocks[kind[0] - 'x'];
    if (take_prefix(kind, "hidden_group_size_"))
        return launch.threads[kind[0] - 'x'];
    if (kind == "hidden_dynamic_lds_size")
        return launch.shared_bytes;
    return kind == "hidden_grid_dims" ? 3 : 0;
}

std::vector<u8> pack_arguments(const Kernel &kernel, const Launch &launch) {
    // The compiler may round a load up, as far as the widest.
    std::vector<u8> packed((kernel.descriptor.argument_bytes + 63) / 64 * 64 + 64, POISON);
    void **given = launch.arguments;
    for (const Kernel::Argument &argument : kernel.arguments) {
        const u64 hidden = hidden_value(argument.kind, launch);
        std::memcpy(&packed[argument.offset],
                    starts_with(argument.kind, "hidden_") ? &hidden : *given++, argument.size);
    }
    return packed;
}

// The first scalar registers, with what each bit of the descriptor's properties asks for.
std::vector<u32> user_registers(const Descriptor &descriptor, const void *packet,
                                const void *arguments) {
    const struct {
        int bit;
        const void *pointer; // null for what the interpreter does without
    } pairs[] = {{0, nullptr},   {0, nullptr}, {1, packet}, {2, nullptr},
                 {3, arguments}, {4, nullptr}, {5, nullptr}};
    std::vector<u32> registers;
    for (const auto &[bit, pointer] : pairs)
        if (descriptor.properties >> bit & 1)
            for (const int half : {0, 32})
                registers.push_back(static_cast<u32>(reinterpret_cast<u64>(pointer) >> half));
    return registers;
}

void check_supported(const Descriptor &descriptor) {
    constexpr u32 NEAREST_WITH_SUBNORMALS = 0xf0;
    if (bit_field(descriptor.resources1, 12, 8) != NEAREST_WITH_SUBNORMALS)
        throw std::runtime_error("the kernel flushes subnormals, or does not round to nearest");
    if (descriptor.preloaded_arguments)
        throw std::runtime_error("the kernel preloads its arguments, which is not modelled");
}

std::array<u32, 3> coordinates(u64 index, const std::array<u32, 3> &sizes) {
    return {static_cast<u32>(index % sizes[0]), static_cast<u32>(index / sizes[0] % sizes[1]),
            static_cast<u32>(index / sizes[0] / sizes[1])};
}

u64 count_of(const std::array<u32, 3> &sizes) {
    return u64{sizes[0]} * sizes[1] * sizes[2];
}

// Every thread's x, y and z, in 10 bits each, as register v0 gets them.
std::vector<u32> thread_numbers(const Launch &launch) {
    std::vector<u32> numbers(count_of(launch.threads));
    for (size_t thread = 0; thread < numbers.size(); thread++) {
        const auto [x, y, z] = coordinates(thread, launch.threads);
        numbers[thread] = x | y << 10 | z << 20;
    }
    return numbers;
}

void start(Wave &wave, const Kernel &kernel, const std::vector<u32> &user, std::array<u32, 3> block,
           const u32 *threads, size_t lanes) {
    const Descriptor &descriptor = kernel.descriptor;
    const size_t vector_registers = 8 * (bit_field(descriptor.resources1, 0, 6) + 1);
    std::memset(wave.v.data(), POISON, vector_registers * sizeof wave.v[0]);
    std::memset(wave.s.data(), POISON, sizeof wave.s);
    std::copy(user.begin(), user.end(), wave.s.begin());
    u32 next = bit_field(descriptor.resources2, 1, 5); // after the user registers
    for (int axis = 0; axis < 3; axis++)
        if (bit_field(descriptor.resources2, 7 + axis, 1))
            wave.s[next++] = block[axis];
    std::copy_n(threads, lanes, wave.v[0].begin());
    wave.set_pair(EXEC, lanes < LANES ? (u64{1} << lanes) - 1 : ~u64{0});
    wave.next = kernel.begin;
    wave.state = Wave::AT_BARRIER;
}

void run_to_barrier(Wave &wave) {
    const Instruction *instruction = nullptr;
    try {
        for (wave.state = Wave::RUNNING; wave.state == Wave::RUNNING;) {
            instruction = wave.next++;
            if (!instruction->run)
                throw std::runtime_error("tests/amd/opcodes lacks these, or a modifier of theirs:" +
                                         wave.code->unknown_instructions());
            instruction->has_run |= wave.exec() != 0;
            instruction->run(wave, *instruction);
        }
    } catch (const std::runtime_error &fault) {
        throw std::runtime_error("at " + std::string(instruction->text) + ": " + fault.what());
    }
}

void run_blocks(const CodeObject &code, const Kernel &kernel, const Launch &launch,
                const Memory &memory, const std::vector<u32> &user) {
    static std::array<Wave, MOST_WAVES> waves; // 2 MiB
    const std::vector<u32> threads = thread_numbers(launch);
    const size_t count = (threads.size() + LANES - 1) / LANES;
    std::vector<u8> shared, scratch[MOST_WAVES];
    for (u64 block = count_of(launch.blocks); block-- > 0;) {
        shared.assign(kernel.descriptor.shared_bytes + launch.shared_bytes, POISON);
        for (size_t i = 0; i < count; i++) {
            waves[i].code = &code;
            waves[i].memory = &memory;
            waves[i].shared = &shared;
            waves[i].scratch = &scratch[i];
            scratch[i].assign(size_t{LANES} * kernel.descriptor.scratch_bytes, POISON);
            start(waves[i], kernel, user, coordinates(block, launch.blocks), &threads[i * LANES],
                  std::min<size_t>(LANES, threads.size() - i * LANES));
        }
        for (size_t ended = 0; ended < count;)
            for (size_t i = 0; i < count; i++)
                if (waves[i].state != Wave::ENDED) {
                    run_to_barrier(waves[i]);
                    ended += waves[i].state == Wave::ENDED;
                }
    }
}

} // namespace

void run(CodeObject &code, Kernel &kernel, const Launch &launch, Memory &memory) {
    check_supported(kernel.descriptor);
    std::vector<u8> arguments = pack_arguments(kernel, launch);
    Packet packet = {};
    for (int axis = 0; axis < 3; axis++) {
        packet.block_threads[axis] = launch.threads[axis];
        packet.grid_threads[axis] = launch.blocks[axis] * launch.threads[axis];
    }
    const Memory::Region lent[] = {{arguments.data(), arguments.size(), 0},
                                   {reinterpret_cast<u8 *>(&packet), sizeof packet, 0},
                                   {code.image.data(), code.image.size(), 0}};
    for (const Memory::Region &region : lent)
        memory.add(region);
    std::fenv_t callers; // its rounding and flush modes do not reach a GPU
    std::fegetenv(&callers);
    std::fesetenv(FE_DFL_ENV);

    run_blocks(code, kernel, launch, memory,
               user_registers(kernel.descriptor, &packet, arguments.data()));

    std::fesetenv(&callers);
    for (const Memory::Region &region : lent)
        memory.remove(region.start);
    kernel.launches++;
}

} // namespace amd
