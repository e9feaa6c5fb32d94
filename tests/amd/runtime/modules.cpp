#include "modules.h"

#include "../../../src/hip/architectures.h"

#include <cinttypes>
#include <stdexcept>

namespace amd {

// Like HIP, it prefers a processor's own code to its family's.
const std::string_view *Module::file_for(std::string_view gpu) const {
    const std::string_view *found = nullptr;
    for (const auto &[architecture, file] : files)
        if (architectures::serves(architecture, gpu) &&
            (!found || !architectures::lists(architecture, '-', "generic")))
            found = &file;
    return found;
}

CodeObject &Module::code_for(std::string_view gpu) {
    if (!architectures::any_serves("gfx90a gfx942 gfx950", gpu))
        throw std::runtime_error("only gfx90a, gfx942 and gfx950 are interpreted");
    const std::string_view *file = file_for(gpu);
    return decoded.try_emplace(file, *file, tools).first->second;
}

void Module::report(std::string_view gpu, FILE *to) {
    if (!has_code_for(gpu))
        return;
    for (const auto &[name, kernel] : code_for(gpu).kernels) {
        const auto have_run =
            std::count_if(kernel.begin, kernel.end, [](const Instruction &i) { return i.has_run; });
        std::fprintf(to, "%" PRIu64 " %td %td %s\n", kernel.launches, have_run,
                     kernel.end - kernel.begin, name.c_str());
    }
}

} // namespace amd
