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
static_assert(!any_serves("gfx12-generic", "gfx1250"));

// These are left to the runtime.
static_assert(any_serves("native", "gfx1100") && any_serves("amdgcnspirv", "gfx1100"));
static_assert(any_serves("gfx12-5-generic", "gfx1250"));
