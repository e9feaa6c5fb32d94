// A code object: the ELF file of one source file's kernels, for one architecture.
#ifndef TESTS_AMD_CODE_OBJECT_H
#define TESTS_AMD_CODE_OBJECT_H

#include "instruction.h"

#include <map>
#include <string>
#include <vector>

namespace amd {

// How the hardware is to start a kernel. LLVM's "User Guide for AMDGPU Backend" defines it.
struct Descriptor {
    u32 shared_bytes, scratch_bytes, argument_bytes, reserved0;
    i64 entry_offset; // from the descriptor
    u32 reserved1[5], resources3, resources1, resources2;
    u16 properties, preloaded_arguments;
    u32 reserved2;
};
static_assert(sizeof(Descriptor) == 64);

struct Kernel {
    struct Argument {
        size_t offset, size;
        std::string kind; // starts with "hidden_" if the runtime gives it
    };
    std::string name;
    std::vector<Argument> arguments;
    u32 most_threads = 0;
    Descriptor descriptor = {};
    const Instruction *begin = nullptr, *end = nullptr;
    u64 launches = 0;
};

class CodeObject {
public:
    // `tools` is the folder of llvm-objdump and llvm-readelf, which must know the architecture.
    CodeObject(std::string_view elf, const std::string &tools);
    CodeObject(const CodeObject &) = delete; // its parts point at each other

    // The address counts from the start of `image`.
    const Instruction *instruction_at(u64 address) const;

    // One instruction for each opcode that failed to decode, each on a line.
    std::string unknown_instructions() const;

    std::vector<u8> image; // as loaded, for the constants that kernels read from it
    std::map<std::string, Kernel> kernels;

private:
    void load_segments(std::string_view elf);
    void decode_listing();
    void read_metadata(std::string_view notes);
    void locate_kernels(std::string_view symbols);

    std::string listing;
    std::vector<Instruction> instructions;
};

// The code objects in one of clang's offload bundles, by architecture.
std::map<std::string, std::string_view> unbundle(const char *bundle);

} // namespace amd

#endif
