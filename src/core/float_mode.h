/* Shields the library's arithmetic from the caller's rounding, flush and trap modes, and keeps it
 * from changing the caller's exception flags. float_mode_enter saves the caller's mode and sets the
 * default one; float_mode_leave restores the caller's. <fenv.h> also saves the x87 state, which
 * takes longer than a small call, so on x86-64 and AArch64 the registers are set directly. */
#ifndef ISODROP_CORE_FLOAT_MODE_H
#define ISODROP_CORE_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)

typedef uint32_t float_mode;

static inline void float_mode_leave(const float_mode *saved) {
    __asm__ volatile("ldmxcsr %0" : : "m"(*saved) : "memory");
}

static inline void float_mode_enter(float_mode *saved) {
    enum { flags = 0x3f, traps_masked = 0x1f80 };
    __asm__ volatile("stmxcsr %0" : "=m"(*saved) : : "memory");
    const float_mode standard = traps_masked | (*saved & flags);
    if (*saved != standard)
        float_mode_leave(&standard);
}

#elif defined(__aarch64__)

typedef struct float_mode {
    uint64_t control, flags;
} float_mode;

static inline void float_mode_enter(float_mode *saved) {
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(saved->control), "=r"(saved->flags));
    if (saved->control)
        __asm__ volatile("msr fpcr, xzr" : : : "memory");
}

static inline void float_mode_leave(const float_mode *saved) {
    if (saved->control)
        __asm__ volatile("msr fpcr, %0" : : "r"(saved->control) : "memory");
    __asm__ volatile("msr fpsr, %0" : : "r"(saved->flags) : "memory");
}

#else

#include <fenv.h>

typedef fenv_t float_mode;

static inline void float_mode_enter(float_mode *saved) {
    fegetenv(saved);
    fesetenv(FE_DFL_ENV);
}

static inline void float_mode_leave(const float_mode *saved) {
    fesetenv(saved);
}

#endif

#endif
