/* Devices, and the state of the application's runtime around the library's calls. */
#include "fixture.h"

#include <limits.h>

static void a_device_out_of_range_is_refused(void **state) {
    const int count = app_device_count(), devices[] = {count, count + 1, INT_MAX, -2, INT_MIN};
    int faults = UNLESS(isodrop_device_count(app_backend()) == count);
    (void)state;
    for (int i = 0; i < COUNT(devices); i++) {
        isodrop_context *context = NULL;
        faults +=
            UNLESS_GIVES(ISODROP_ERROR_ARGUMENT, isodrop_open(app_backend(), devices[i], &context));
        faults += UNLESS(!context && strstr(isodrop_last_error(), "isodrop_open: device: "));
    }
    assert_int_equal(faults, 0);
}

static int chosen_device;

static bool device_is_as_chosen(void) {
    return app_device() == chosen_device;
}

/* With one GPU, there is only one pair. */
static void the_current_device_is_followed_and_kept(void **state) {
    const int count = app_device_count() > 1 ? 2 : 1;
    int faults = 0;
    (void)state;
    for (chosen_device = count - 1; chosen_device >= 0; chosen_device--) {
        isodrop_context *context = NULL;
        app_set_device(chosen_device);
        faults += UNLESS_OK(isodrop_open(app_backend(), -1, &context));
        faults += UNLESS(isodrop_device_of(context) == chosen_device);
        isodrop_close(context);
        for (int device = 0; device < count; device++)
            faults += exercise_library(device, true, device_is_as_chosen);
    }
    assert_int_equal(faults, 0);
}

static bool no_error_is_pending(void) {
    return app_take_error() == 0;
}

static void the_library_leaves_no_error_for_the_application(void **state) {
    (void)state;
    app_take_error();
    assert_int_equal(exercise_library(-1, !app_shares_last_error(), no_error_is_pending), 0);
}

static int pending_error;

static bool error_is_still_pending(void) {
    const bool kept = app_take_error() == pending_error || app_shares_last_error();
    app_cause_error();
    return kept;
}

static void the_applications_error_is_neither_reported_nor_cleared(void **state) {
    (void)state;
    pending_error = app_cause_error();
    assert_int_not_equal(pending_error, 0);
    const int faults = exercise_library(-1, true, error_is_still_pending);
    app_take_error();
    assert_int_equal(faults, 0);
}

int caller_tests(void) {
    const struct CMUnitTest caller[] = {
        cmocka_unit_test(a_device_out_of_range_is_refused),
        cmocka_unit_test(the_current_device_is_followed_and_kept),
        cmocka_unit_test(the_library_leaves_no_error_for_the_application),
        cmocka_unit_test(the_applications_error_is_neither_reported_nor_cleared),
    };
    return cmocka_run_group_tests(caller, NULL, NULL);
}
