/* The arguments of the kernels of the samplers and of isodrop_categorical. Their speed is limited
 * by arithmetic, so each kernel serves every layout, and looks at most types when it runs. */
#ifndef ISODROP_GPU_SAMPLING_H
#define ISODROP_GPU_SAMPLING_H

#include "../core/sampled.h"
#include "grid.h"
#include "job.h"

struct Sampling {
    char *data[TENSORS];
    isodrop_dtype dtypes[TENSORS];
    isodrop_key key;
    const isodrop_key *device_key;
    plan_constants constants;
    Outer outer; /* its strides count bytes, except those of INDEX */

    /* `outer` gets the plan's first `rank` axes. */
    OUT_OF_LINE Sampling(const plan &plan, int rank)
        : key(plan.key), device_key(plan.device_key), constants(plan.constants), outer(plan, rank) {
        for (int operand = 0; operand < TENSORS; operand++) {
            data[operand] = static_cast<char *>(plan.data[operand]);
            dtypes[operand] = plan.dtypes[operand];
            for (Digit &digit : outer.digits)
                digit.strides[operand] *=
                    dtypes[operand] ? plan_element_size(&plan, operand) : sizeof(isodrop_key);
        }
    }

    DEVICE isodrop_key full_key() const {
        return device_key ? isodrop_key_add(key, *device_key) : key;
    }

    template <class T>
    DEVICE T &element(int operand, uint64_t at) const {
        return *reinterpret_cast<T *>(data[operand] + at);
    }

    /* An input's element, or `number` if there is no such input. */
    template <class Real>
    DEVICE Real read(int operand, uint64_t at, Real number) const {
        const isodrop_dtype dtype = dtypes[operand];
        if (dtype == ISODROP_F32)
            return element<float>(operand, at);
        if (!dtype)
            return number;
        const size_t size = dtype_size(dtype);
        return Real(real64_of(size == 8   ? element<uint64_t>(operand, at)
                              : size == 4 ? element<uint32_t>(operand, at)
                                          : element<uint16_t>(operand, at),
                              dtype));
    }

    /* For an OUT of 4 or 8 bytes. */
    DEVICE void write(uint64_t at, uint64_t pattern) const {
        if (dtypes[OUT] == ISODROP_I64 || dtypes[OUT] == ISODROP_F64)
            element<uint64_t>(OUT, at) = pattern;
        else
            element<uint32_t>(OUT, at) = uint32_t(pattern);
    }
};

#endif
