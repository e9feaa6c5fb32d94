/* <isodrop/dlpack.h> */
#include "config.h"

#include "../runner/suite.h"

#ifdef HAVE_DLPACK_DLPACK_H
#include <isodrop/dlpack.h>

static void check_types(void) {
    static const struct {
        DLDataType from;
        int dtype;
    } types[] = {
        {{kDLFloat, 32, 1}, ISODROP_F32},
        {{kDLFloat, 64, 1}, ISODROP_F64},
        {{kDLFloat, 16, 1}, ISODROP_F16},
        {{kDLBfloat, 16, 1}, ISODROP_BF16},
        {{kDLInt, 32, 1}, ISODROP_I32},
        {{kDLInt, 64, 1}, ISODROP_I64},
        {{kDLUInt, 32, 1}, ISODROP_U32},
        {{kDLUInt, 8, 1}, ISODROP_U8},
        {{6, 8, 1}, ISODROP_U8}, /* kDLBool */
        {{kDLInt, 8, 1}, 0},
        {{kDLUInt, 64, 1}, 0},
        {{kDLUInt, 1, 1}, 0},
        {{kDLFloat, 32, 4}, 0},
    };
    for (size_t i = 0; i < LENGTH(types); i++) {
        const DLTensor scalar = {.dtype = types[i].from};
        assert_int_equal(isodrop_from_dlpack(&scalar).dtype, types[i].dtype);
    }
}

static void from_dlpack(test_target *target) {
    check_types();
    uint32_t words[7] = {0};
    int64_t shape[ISODROP_MAX_RANK + 1] = {2, 3}, strides[ISODROP_MAX_RANK + 1] = {1, 2};
    DLTensor from = {.data = words,
                     .device = {kDLCPU, 0},
                     .ndim = 2,
                     .dtype = {kDLUInt, 32, 1},
                     .shape = shape,
                     .byte_offset = sizeof words[0]};
    isodrop_tensor tensor = isodrop_from_dlpack(&from);
    const isodrop_tensor dense = {words + 1, ISODROP_U32, 2, {2, 3}, {3, 1}, 0};
    assert_memory_equal(&tensor, &dense, sizeof tensor);

    from.strides = strides;
    tensor = isodrop_from_dlpack(&from);
    const isodrop_draw draw = isodrop_at(1, 2, 3);
    assert_ok(isodrop_bits(target->context, &draw, &tensor));
    assert_int_equal(words[0], 0);
    for (uint64_t i = 0; i < 6; i++)
        assert_int_equal(words[1 + i / 3 + i % 3 * 2], ref_word(draw.key, i, 0));

    from.data = NULL;
    assert_null(isodrop_from_dlpack(&from).data);
    from.data = words;
    from.dtype.bits = 16;
    tensor = isodrop_from_dlpack(&from);
    EXPECT_REFUSED("out", "dtype", isodrop_bits, target->context, &draw, &tensor);
    from.dtype.bits = 32;
    from.ndim = ISODROP_MAX_RANK + 1;
    tensor = isodrop_from_dlpack(&from);
    EXPECT_REFUSED("out", "rank", isodrop_bits, target->context, &draw, &tensor);
}
#else
static void from_dlpack(test_target *target) {
    (void)target;
    skip();
}
#endif

const test_entry dlpack_tests[] = {TEST(from_dlpack, ON_HOST), {0}};
