// Which GPUs the module takes its code to run on. Compiling this is the test.
#include "../../src/hip/architectures.h"

using architectures::any_serves;

static_assert(any_serves("gfx90a gfx942", "gfx942:sramecc+:xnack-"));
static_assert(!any_serves("gfx90a gfx942", "gfx950:sramecc+:xnack-"));
static_assert(!any_serves("gfx1100", "gfx1101"));
static_assert(!any_serves("gfx90", "gfx90a"));
static_assert(!any_serves("", "gfx90a"));

static_assert(any_serves("gfx90a:xnack-", "gfx90a:sramecc+:xnack-"));
static_assert(!any_serves("gfx90a:xnack+", "gfx90a:sramecc+:xnack-"));
static_assert(!any_serves("gfx90a:sramecc-:xnack-", "gfx90a:sramecc+:xnack-"));
static_assert(any_serves("gfx90a:xnack+ gfx90a:xnack-", "gfx90a:sramecc+:xnack-"));

static_assert(any_serves("gfx9-4-generic:xnack-", "gfx950:sramecc+:xnack-"));
static_assert(any_serves("gfx10-3-generic", "gfx1036"));
static_assert(any_serves("gfx11-generic", "gfx1101") && any_serves("gfx11-generic", "gfx1151"));
static_assert(any_serves("gfx12-generic", "gfx1200"));
static_assert(!any_serves("gfx9-generic gfx9-4-generic", "gfx90a:sramecc+:xnack-"));
static_assert(!any_serves("gfx9-generic", "gfx908") && !any_serves("gfx9-4-generic", "gfx940"));
static_assert(any_serves("gfx9-generic", "gfx90c") && !any_serves("gfx9-generic", "gfx942"));
static_assert(!any_serves("gfx10-1-generic", "gfx1030") &&
              !any_serves("gfx10-3-generic", "gfx1010"));

// A new stepping belongs to the family of its series.
static_assert(any_serves("gfx11-generic", "gfx1154") && any_serves("gfx11-generic", "gfx115f"));
static_assert(any_serves("gfx10-3-generic", "gfx1037") && any_serves("gfx12-generic", "gfx1202"));

// A series may have a family of its own within a major version.
static_assert(!any_serves("gfx11-generic", "gfx1170") && !any_serves("gfx12-generic", "gfx1250"));
static_assert(any_serves("gfx11-7-generic", "gfx1172") && any_serves("gfx12-5-generic", "gfx1251"));
static_assert(!any_serves("gfx11-7-generic", "gfx1154"));
static_assert(!any_serves("gfx12-5-generic", "gfx1200"));

// No family, even one that is not known here, reaches into another major version.
static_assert(any_serves("gfx13-generic", "gfx1310") && any_serves("gfx14-2-generic", "gfx1420"));
static_assert(!any_serves("gfx13-generic", "gfx1201") && !any_serves("gfx13-generic", "gfx90a"));

// These are left to the runtime.
static_assert(any_serves("native", "gfx1100") && any_serves("amdgcnspirv", "gfx1100"));
