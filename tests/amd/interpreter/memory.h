// The memory that kernels may touch. An address on the GPU is the same address in this process.
#ifndef TESTS_AMD_MEMORY_H
#define TESTS_AMD_MEMORY_H

#include "numbers.h"

#include <map>
#include <stdexcept>

namespace amd {

// What memory and registers hold before anything is written to them.
constexpr u8 POISON = 0xa5;

class Memory {
public:
    struct Region {
        u8 *start;
        u64 size;
        int device;

        bool holds(u64 address, u64 bytes) const {
            const u64 offset = address - reinterpret_cast<u64>(start);
            return offset <= size && bytes <= size - offset;
        }
    };

    void add(const Region &region) { regions[reinterpret_cast<u64>(region.start)] = region; }

    // False if no region starts there.
    bool remove(const void *start) {
        latest = {};
        return regions.erase(reinterpret_cast<u64>(start)) != 0;
    }

    const Region *find(u64 address, u64 bytes) const {
        auto after = regions.upper_bound(address);
        if (after == regions.begin() || !(--after)->second.holds(address, bytes))
            return nullptr;
        return &after->second;
    }

    // Throws unless all the bytes lie in one region.
    u8 *at(u64 address, u64 bytes) const {
        if (!latest.holds(address, bytes)) {
            const Region *found = find(address, bytes);
            if (!found)
                throw std::runtime_error("an access is outside every allocation");
            latest = *found;
        }
        return latest.start + (address - reinterpret_cast<u64>(latest.start));
    }

private:
    std::map<u64, Region> regions;
    mutable Region latest = {}; // saves most searches
};

} // namespace amd

#endif
