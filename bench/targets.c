#include "targets.h"

#include <regex.h>
#include <stddef.h>

static const target targets[] = {
    {"G1", SHARE_OF_LIMIT, 97, "^gpu/(train|backward|test|threshold|fill).*/dense$"},
    {"G2", SHARE_OF_LIMIT, 97, "^gpu/(uniform/f32|bits/u32)/dense$"},
    {"G2", SHARE_OF_LIMIT, 95, "^gpu/uniform/f64/dense$"},
    {"G3", ELEMENT_RATE, 1200, "^gpu/uniform/b?f16/dense$"},
    {"G3", ELEMENT_RATE, 1350, "^gpu/mask/bit/dense$"},
    {"G4", SHARE_OF_LIMIT, 97, "^gpu/bias-dropout-add/.*/dense$"},
    {"G5", SHARE_OF_LIMIT, 92, "^gpu/train/.*/(offset-3|shifted|device-key|pitched|column-shard)$"},
    {"G5", SHARE_OF_LIMIT, 92, "^gpu/train/.*/(shared-n...|channels-last-56|transposed)$"},
    {"G6", SHARE_OF_LIMIT, 85, "^gpu/train/.*/(channels-last-7|shard-197)$"},
    {"G7", TIME_OVER_LAUNCH, 1.3, "^gpu/.*/small-host$"},
    {"G8", SPEED_OVER_PEER, 1, "^gpu/train/.*/sweep-[0-9]+$"},
    {"C1", SPEED_OVER_SCALAR, 4, "^cpu1/uniform/f32/in-cache$"},
    {"C1", SPEED_OVER_SCALAR, 3.7, "^cpu1/train/f32/in-cache$"},
    {"C1", SPEED_OVER_SCALAR, 3, "^cpu1/train/bf16/in-cache$"},
    {"C2", SHARE_OF_LIMIT, 80, "^cpu/uniform/f32/dense$"},
    {"C2", SHARE_OF_LIMIT, 85, "^cpu/train/f32/dense$"},
    {"C2", SHARE_OF_LIMIT, 75, "^cpu/train/bf16/dense$"},
    {"C3", SHARE_OF_DENSE, 85, "^cpu1?/train/.*/(pitched|column-shard|offset-3)$"},
    {"C3", SHARE_OF_DENSE, 50, "^cpu1?/train/.*/channels-last-(56|7)$"},
    {"C4", TIME_OVER_SCALAR, 4, "^cpu/.*/small$"},
    {"M", EXTRA_MEMORY, 0, "^gpu/.*/memory$"},
    {"M", EXTRA_MEMORY, 64, "^cpu1/.*/memory$"},
};

static const struct {
    const char *unit;
    bool ceiling;
} measures[] = {[SHARE_OF_LIMIT] = {"% limit", false},   [SHARE_OF_DENSE] = {"% dense", false},
                [ELEMENT_RATE] = {"G/s", false},         [SPEED_OVER_SCALAR] = {"x scalar", false},
                [SPEED_OVER_PEER] = {"x cuDNN", false},  [TIME_OVER_SCALAR] = {"x scalar", true},
                [TIME_OVER_LAUNCH] = {"x launch", true}, [EXTRA_MEMORY] = {"KiB", true}};

bool is_pattern(const char *pattern) {
    regex_t compiled;
    const bool valid = regcomp(&compiled, pattern, REG_EXTENDED) == 0;
    if (valid)
        regfree(&compiled);
    return valid;
}

bool matches(const char *pattern, const char *text) {
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    const bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

const target *target_of(const char *row) {
    for (size_t i = 0; i < sizeof targets / sizeof targets[0]; i++)
        if (matches(targets[i].rows, row))
            return &targets[i];
    return NULL;
}

const char *target_unit(const target *aim) {
    return measures[aim->measure].unit;
}

bool target_is_ceiling(const target *aim) {
    return measures[aim->measure].ceiling;
}
