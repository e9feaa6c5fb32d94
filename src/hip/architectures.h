/* Which of AMD's GPUs the code for an architecture runs on. Both have names such as
 * gfx90a:sramecc+:xnack-, which is a processor and the settings of its features. A GPU gives all of
 * its features, and code only those that it depends on. */
#ifndef ISODROP_HIP_ARCHITECTURES_H
#define ISODROP_HIP_ARCHITECTURES_H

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

/* The processors that share each generic architecture's code. */
constexpr struct {
    std::string_view name, members;
} families[] = {
    {"gfx9-generic", "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c"},
    {"gfx9-4-generic", "gfx942 gfx950"},
    {"gfx10-1-generic", "gfx1010 gfx1011 gfx1012 gfx1013"},
    {"gfx10-3-generic", "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036"},
    {"gfx11-generic", "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153"},
    {"gfx12-generic", "gfx1200 gfx1201"},
};

constexpr bool serves_processor(std::string_view built, std::string_view processor) {
    for (const auto &family : families)
        if (family.name == built)
            return lists(family.members, ' ', processor);
    /* Only the runtime knows about native, amdgcnspirv and later generic architectures. */
    const bool is_processor = built.substr(0, 3) == "gfx" && !lists(built, '-', "generic");
    return built == processor || !is_processor;
}

constexpr bool serves(std::string_view built, std::string_view gpu) {
    bool fits = serves_processor(take(built, ':'), take(gpu, ':'));
    while (fits && !built.empty())
        fits = lists(gpu, ':', take(built, ':'));
    return fits;
}

/* `built` is a list with spaces. */
constexpr bool any_serves(std::string_view built, std::string_view gpu) {
    while (!built.empty())
        if (serves(take(built, ' '), gpu))
            return true;
    return false;
}

} // namespace architectures

#endif
