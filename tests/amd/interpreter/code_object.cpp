// LLVM's tools do the decoding of bits, and this reads their text.
#include "code_object.h"

#include "text.h"

#include <cstdio>
#include <cstring>
#include <elf.h>
#include <stdexcept>
#include <sys/mman.h>
#include <unistd.h>

namespace amd {
namespace {

using std::string_view;

template <class T>
T stored_at(const void *bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

// What the command prints when its last argument is a file with these contents.
std::string output_of(const std::string &command, string_view contents) {
    const int file = memfd_create("code object", 0);
    if (write(file, contents.data(), contents.size()) != static_cast<ssize_t>(contents.size()))
        throw std::runtime_error("cannot write a code object");
    // NOLINTNEXTLINE(cert-env33-c): the command comes from the build
    FILE *pipe = popen((command + " /dev/fd/" + std::to_string(file)).c_str(), "r");
    std::string output;
    std::array<char, 1 << 16> chunk;
    for (size_t size; pipe && (size = std::fread(chunk.data(), 1, chunk.size(), pipe)) > 0;)
        output.append(chunk.data(), size);
    close(file);
    if (!pipe || pclose(pipe) != 0)
        throw std::runtime_error(command + " failed");
    return output;
}

} // namespace

CodeObject::CodeObject(string_view elf, const std::string &tools)
    : listing(output_of("'" + tools + "/llvm-objdump' --disassemble", elf)) {
    load_segments(elf);
    decode_listing();
    read_metadata(output_of("'" + tools + "/llvm-readelf' --notes", elf));
    locate_kernels(output_of("'" + tools + "/llvm-readelf' --dyn-symbols", elf));
}

void CodeObject::load_segments(string_view elf) {
    const auto header = stored_at<Elf64_Ehdr>(elf.data());
    for (size_t i = 0; i < header.e_phnum; i++) {
        const auto segment = stored_at<Elf64_Phdr>(&elf[header.e_phoff + i * header.e_phentsize]);
        if (segment.p_type == PT_LOAD) {
            image.resize(std::max<size_t>(image.size(), segment.p_vaddr + segment.p_memsz));
            std::memcpy(&image[segment.p_vaddr], &elf[segment.p_offset], segment.p_filesz);
        }
    }
}

void CodeObject::decode_listing() {
    instructions.reserve(std::count(listing.begin(), listing.end(), '\n'));
    for (string_view rest = listing, line; !(line = take(rest, '\n')).empty();)
        if (line[0] == '\t' && contains(line, "//"))
            instructions.push_back(decode(line));
    for (Instruction &instruction : instructions)
        if (starts_with(instruction.text, "s_branch") ||
            starts_with(instruction.text, "s_cbranch")) {
            const i64 words = from_bits<i16>(instruction.operands[0].value); // from the next one
            instruction.target = instruction_at(instruction.address + 4 + 4 * words);
        }
}

// The notes are YAML with sorted keys. So value_kind ends an argument, and symbol follows all that
// is read of a kernel.
void CodeObject::read_metadata(string_view notes) {
    Kernel kernel;
    Kernel::Argument argument = {};
    for (string_view line; !(line = take(notes, '\n')).empty();) {
        line.remove_prefix(std::min(line.find('.'), line.size()));
        const string_view key = take(line, ' ');
        string_view value = take(line, ' ');
        if (key == ".offset:") {
            argument.offset = std::stoul(std::string(value));
        } else if (key == ".size:") {
            argument.size = std::stoul(std::string(value));
        } else if (key == ".value_kind:") {
            argument.kind = value;
            kernel.arguments.push_back(argument);
        } else if (key == ".max_flat_workgroup_size:") {
            kernel.most_threads = std::stoul(std::string(value));
        } else if (key == ".symbol:" && take_suffix(value, ".kd")) {
            kernel.name = value;
            kernels[kernel.name] = kernel;
            kernel = {};
        }
    }
}

// A line has the columns Num, Value, Size, Type, Bind, Vis, Ndx and Name.
void CodeObject::locate_kernels(string_view symbols) {
    for (string_view line; !(line = take(symbols, '\n')).empty();) {
        string_view name = line.substr(line.rfind(' ') + 1);
        const bool is_descriptor = take_suffix(name, ".kd");
        const auto found = kernels.find(std::string(name));
        if (found == kernels.end())
            continue;
        take(line, ' ');
        const u64 address = std::stoull(std::string(take(line, ' ')), nullptr, 16);
        const u64 size = std::stoull(std::string(take(line, ' ')));
        Kernel &kernel = found->second;
        if (is_descriptor) {
            kernel.descriptor = stored_at<Descriptor>(&image[address]);
        } else {
            kernel.begin = kernel.end = instruction_at(address);
            while (kernel.end <= &instructions.back() && kernel.end->address < address + size)
                kernel.end++;
        }
    }
}

const Instruction *CodeObject::instruction_at(u64 address) const {
    const auto found =
        std::partition_point(instructions.begin(), instructions.end(),
                             [&](const Instruction &other) { return other.address < address; });
    if (found == instructions.end() || found->address != address)
        throw std::runtime_error("no instruction starts at " + std::to_string(address));
    return &*found;
}

std::string CodeObject::unknown_instructions() const {
    std::map<string_view, string_view> examples;
    for (const Instruction &instruction : instructions)
        if (string_view text = instruction.text; !instruction.run)
            examples.emplace(take(text, ' '), instruction.text);
    std::string lines;
    for (const auto &[opcode, text] : examples)
        lines.append("\n    ").append(text);
    return lines;
}

std::map<std::string, string_view> unbundle(const char *bundle) {
    struct Entry {
        u64 offset, size, name_length;
    };
    const string_view magic = "__CLANG_OFFLOAD_BUNDLE__";
    if (string_view(bundle, magic.size()) != magic)
        throw std::runtime_error("the bundle is compressed; build with --no-offload-compress");
    std::map<std::string, string_view> objects;
    const char *next = bundle + magic.size() + sizeof(u64);
    for (u64 left = stored_at<u64>(bundle + magic.size()); left > 0; left--) {
        const auto entry = stored_at<Entry>(next);
        const string_view name(next + sizeof entry, entry.name_length);
        if (const size_t architecture = name.find("gfx"); architecture != string_view::npos)
            objects.emplace(name.substr(architecture),
                            string_view(bundle + entry.offset, entry.size));
        next = name.end();
    }
    return objects;
}

} // namespace amd
