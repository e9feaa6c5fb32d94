#include "fixture.h"

int all_tests(void) {
    int failed = graph_tests(); /* first, while no kernel of the library has run */
    failed += stream_tests();
    failed += memory_tests();
    failed += philox_tests();
    return failed + caller_tests();
}
