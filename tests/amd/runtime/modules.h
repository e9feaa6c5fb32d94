// The kernels that the program and its libraries have registered.
#ifndef TESTS_AMD_MODULES_H
#define TESTS_AMD_MODULES_H

#include "../interpreter/code_object.h"

#include <cstdio>

namespace amd {

// One source file's kernels, for each architecture that it was compiled for.
class Module {
public:
    Module(const char *bundle, std::string tools)
        : files(unbundle(bundle)), tools(std::move(tools)) {}

    bool has_code_for(std::string_view gpu) const { return file_for(gpu) != nullptr; }

    // Decodes it on first need.
    CodeObject &code_for(std::string_view gpu);

    // Writes a line for each kernel: its launches, how many of its instructions have run, how many
    // it has, and its name.
    void report(std::string_view gpu, FILE *to);

private:
    const std::string_view *file_for(std::string_view gpu) const;

    std::map<std::string, std::string_view> files;
    std::string tools;
    std::map<const std::string_view *, CodeObject> decoded;
};

} // namespace amd

#endif
