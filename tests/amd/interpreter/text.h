// Reading the output of LLVM's tools.
#ifndef TESTS_AMD_TEXT_H
#define TESTS_AMD_TEXT_H

#include <string_view>

namespace amd {

// Removes and returns the first stretch of text between separators. It is empty at the end.
inline std::string_view take(std::string_view &text, char separator) {
    text.remove_prefix(std::min(text.find_first_not_of(separator), text.size()));
    const std::string_view item = text.substr(0, text.find(separator));
    text.remove_prefix(item.size());
    return item;
}

// Each of these removes the part, if the text has it there.
inline bool take_prefix(std::string_view &text, std::string_view prefix) {
    const bool found = text.substr(0, prefix.size()) == prefix;
    text.remove_prefix(found ? prefix.size() : 0);
    return found;
}

inline bool take_suffix(std::string_view &text, std::string_view suffix) {
    const bool found =
        text.size() >= suffix.size() && text.substr(text.size() - suffix.size()) == suffix;
    text.remove_suffix(found ? suffix.size() : 0);
    return found;
}

inline bool starts_with(std::string_view text, std::string_view prefix) {
    return take_prefix(text, prefix);
}

inline bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

} // namespace amd

#endif
