/* Decides whether the code built for an architecture runs on one of AMD's GPUs. Architectures and
 * GPUs both have names such as gfx90a:sramecc+:xnack-, which is a processor and the settings of its
 * features. A GPU's name lists all of its features, and an architecture's only those that the code
 * depends on. */
#ifndef ISODROP_HIP_ARCHITECTURES_H
#define ISODROP_HIP_ARCHITECTURES_H

#include <cstddef>
#include <string_view>

namespace architectures {

/* Removes the first item from a list, and returns it. */
constexpr std::string_view take(std::string_view &list, char separator) {
    const std::string_view item = list.substr(0, list.find(separator));
    list.remove_prefix(item.size() + (item.size() < list.size()));
    return item;
}

constexpr bool lists(std::string_view list, char separator, std::string_view item) {
    while (!list.empty())
        if (take(list, separator) == item)
            return true;
    return false;
}

/* A processor's name is "gfx", a major version, and one digit each for a minor version and a
 * stepping. The name without its stepping is the processor's series: gfx115 for gfx1154. */
constexpr std::string_view without_digits(std::string_view processor, std::size_t digits) {
    return processor.substr(0, processor.size() - digits);
}

/* A generic architecture serves whole series, including their future steppings. */
constexpr struct {
    std::string_view name, series;
} families[] = {
    {"gfx9-generic", "gfx90"},          {"gfx9-4-generic", "gfx94 gfx95"},
    {"gfx10-1-generic", "gfx101"},      {"gfx10-3-generic", "gfx103"},
    {"gfx11-generic", "gfx110 gfx115"}, {"gfx11-7-generic", "gfx117"},
    {"gfx12-generic", "gfx120"},        {"gfx12-5-generic", "gfx125"},
};

/* No generic architecture serves these processors. They differ too much from the rest of their
 * series. */
constexpr std::string_view in_no_family = "gfx908 gfx90a gfx940 gfx941";

constexpr bool is_in_family(std::string_view processor, std::string_view generic) {
    for (const auto &family : families)
        if (family.name == generic)
            return lists(family.series, ' ', without_digits(processor, 1)) &&
                   !lists(in_no_family, ' ', processor);
    /* For a generic architecture that is not in the table, accept any processor of the same major
     * version, and leave the decision to the runtime. */
    return take(generic, '-') == without_digits(processor, 2);
}

constexpr bool serves_processor(std::string_view built, std::string_view processor) {
    if (lists(built, '-', "generic"))
        return is_in_family(processor, built);
    /* Names such as native and amdgcnspirv are accepted, and the runtime decides. */
    return built == processor || built.substr(0, 3) != "gfx";
}

constexpr bool serves(std::string_view built, std::string_view gpu) {
    bool fits = serves_processor(take(built, ':'), take(gpu, ':'));
    while (fits && !built.empty())
        fits = lists(gpu, ':', take(built, ':'));
    return fits;
}

/* `built` is a list of architectures, separated by spaces. */
constexpr bool any_serves(std::string_view built, std::string_view gpu) {
    while (!built.empty())
        if (serves(take(built, ' '), gpu))
            return true;
    return false;
}

} // namespace architectures

#endif
