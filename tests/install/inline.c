/* A user's program that needs only the inline headers, and through them the maths library. */
#include <isodrop/streams.h>
#include <stdio.h>

int main(int argc, char **argv) {
    (void)argv;
    const isodrop_key key = {1, 2, 3};
    const float value = isodrop_uniform_f32(key, 0, isodrop_range_f32(argc, argc + 1));
    isodrop_stream s = isodrop_stream_at(isodrop_child(key, 4), 5);
    const double share = isodrop_next_beta_f64(&s, argc, 2);
    puts(value >= 1 && value < 2 && share > 0 && share < 1 ? "in range" : "out of range");
    return 0;
}
