#include "targets.h"

#include <regex.h>
#include <stddef.h>
#include <string.h>

#define USUAL_LAYOUTS                                                                              \
    "(offset-3|shifted|device-key|pitched|column-shard|shared-n...|channels-last-56|transposed)$"

/* A row gets the first target that matches its name. On an H200, h200_targets is searched first. */

/* An H200 has more bandwidth than an H100 for the same arithmetic, so the same share of the limit
 * is harder to reach. */
static const target h200_targets[] = {
    {"G9", SHARE_OF_LIMIT, 97, "^gpu/((train|backward|bias-dropout-add)/.*|uniform/f32)/dense$"},
    {"G9", SHARE_OF_LIMIT, 93, "^gpu/.*-bit/.*/dense$"},
    {"G10", SHARE_OF_LIMIT, 95, "^gpu/train/f(32|64)/" USUAL_LAYOUTS},
    {"G10", SHARE_OF_LIMIT, 85, "^gpu/train/b?f16/" USUAL_LAYOUTS},
    {"G17", SHARE_OF_LIMIT, 75, "^gpu/train/b?f16/(channels-last-7|shard-197)$"},
};

static const target targets[] = {
    {"G16", SHARE_OF_LIMIT, 97, "^gpu/(.*-from-|stochastic-round).*/dense$"},
    {"G16", SHARE_OF_LIMIT, 92, "^gpu/train/.*/ids-[0-9]+$"},
    {"G1", SHARE_OF_LIMIT, 97, "^gpu/(train|backward|test|threshold|fill).*/dense$"},
    {"G2", SHARE_OF_LIMIT, 97, "^gpu/(uniform/f32|bits/u32)/dense$"},
    {"G2", SHARE_OF_LIMIT, 95, "^gpu/uniform/f64/dense$"},
    {"G3", ELEMENT_RATE, 1200, "^gpu/uniform/b?f16/dense$"},
    {"G3", ELEMENT_RATE, 1350, "^gpu/mask/bit/dense$"},
    {"G4", SHARE_OF_LIMIT, 97, "^gpu/bias-dropout-add(-bit)?/.*/dense$"},
    {"G5", SHARE_OF_LIMIT, 92, "^gpu/train/.*/" USUAL_LAYOUTS},
    {"G6", SHARE_OF_LIMIT, 85, "^gpu/train/.*/(channels-last-7|shard-197)$"},
    {"G7", TIME_OVER_LAUNCH, 1.3, "^gpu/.*/small-host$"},
    {"G8", SPEED_OVER_PEER, 1, "^gpu/train/.*/sweep-[0-9]+$"},
    {"G11", SHARE_OF_DENSE, 85, "^gpu/train/.*/(x-transposed|x-reversed|.*-rgb)$"},
    {"G12", SHARE_OF_DENSE, 75, "^gpu/train-bit/.*/(channels-last-56|pitched-197)$"},
    {"G12", SHARE_OF_DENSE, 80, "^gpu/.*/(channels-last-56|transposed)$"},
    {"G13", SHARE_OF_DENSE, 45, "^gpu/train/.*/shard-(3|8|15)$"},
    {"G13", SHARE_OF_DENSE, 90, "^gpu/mask/bit/shard-512$"},
    {"G13", SHARE_OF_DENSE, 60, "^gpu/mask/bit/shard-197$"},
    {"G14", SPEED_OVER_PEER, 1.4, "^gpu/normal/(f32|b?f16)/dense$"},
    {"G14", SPEED_OVER_PEER, 1.25, "^gpu/(normal/f64|log-normal/.*)/dense$"},
    {"C1", SPEED_OVER_SCALAR, 4, "^cpu1/uniform/f32/in-cache$"},
    {"C1", SPEED_OVER_SCALAR, 3.7, "^cpu1/train/f32/in-cache$"},
    {"C1", SPEED_OVER_SCALAR, 3, "^cpu1/train/bf16/in-cache$"},
    {"C2", SHARE_OF_LIMIT, 80, "^cpu/uniform/f32/dense$"},
    {"C2", SHARE_OF_LIMIT, 85, "^cpu/train/f32/dense$"},
    {"C2", SHARE_OF_LIMIT, 75, "^cpu/train/bf16/dense$"},
    {"C3", SHARE_OF_DENSE, 85, "^cpu1?/train/.*/(pitched|column-shard|offset-3)$"},
    {"C3", SHARE_OF_DENSE, 50, "^cpu1?/train/.*/channels-last-(56|7)$"},
    {"C4", TIME_OVER_SCALAR, 4, "^cpu/.*/small$"},
    {"C5", SPEED_OVER_PEER, 1.1, "^cpu1/.*/beside-mkl$"},
    {"C6", SHARE_OF_DENSE, 25, "^cpu1?/.*/((pitched|shard|rows|shared)-(.|1.)|.*-rgb)$"},
    {"C6", SHARE_OF_DENSE, 40, "^cpu1?/train/.*/x-(transposed|channels-last)$"},
    {"M", EXTRA_MEMORY, 0, "^gpu/.*/memory$"},
    {"M", EXTRA_MEMORY, 64, "^cpu1/.*/memory$"},
};

static const struct {
    const char *unit;
    bool ceiling;
} measures[] = {[SHARE_OF_LIMIT] = {"% limit", false},   [SHARE_OF_DENSE] = {"% dense", false},
                [ELEMENT_RATE] = {"G/s", false},         [SPEED_OVER_SCALAR] = {"x scalar", false},
                [SPEED_OVER_PEER] = {"x peer", false},   [TIME_OVER_SCALAR] = {"x scalar", true},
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

static bool on_h200;

void targets_for_gpu(const char *device_name) {
    on_h200 = strstr(device_name, "H200") != NULL;
}

static const target *first_match(const target *list, size_t count, const char *row) {
    for (size_t i = 0; i < count; i++)
        if (matches(list[i].rows, row))
            return &list[i];
    return NULL;
}

const target *target_of(const char *row) {
    const size_t own = on_h200 ? sizeof h200_targets / sizeof h200_targets[0] : 0;
    const target *aim = first_match(h200_targets, own, row);
    return aim ? aim : first_match(targets, sizeof targets / sizeof targets[0], row);
}

const char *target_unit(const target *aim) {
    return measures[aim->measure].unit;
}

bool target_is_ceiling(const target *aim) {
    return measures[aim->measure].ceiling;
}
