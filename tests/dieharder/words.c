/* Writes raw 32-bit words to standard output until the reader closes it, for `dieharder -g 200`.
 *
 *     words stream     the stream of one element
 *     words across     the first word of the streams of elements 0, 1, 2 and so on
 *     words children   the four words of each key in a chain, in which each is child 0 of the last
 *
 * The key is all zeros, which gives Philox the least to mix. */
#include <isodrop/streams.h>

#include <stdio.h>
#include <string.h>

enum { COUNT = 4096 };

static isodrop_key key;
static isodrop_stream stream;

static void along_one_stream(isodrop_u32 *words) {
    for (int i = 0; i < COUNT; i++)
        words[i] = isodrop_next(&stream);
}

static void across_elements(isodrop_u32 *words) {
    for (int i = 0; i < COUNT; i++) {
        isodrop_stream s = isodrop_stream_at(key, (isodrop_u64)i);
        words[i] = isodrop_next(&s);
    }
    key.offset += COUNT;
}

static void along_children(isodrop_u32 *words) {
    for (int i = 0; i < COUNT; i += 4) {
        key = isodrop_child(key, 0);
        memcpy(&words[i], &key.seed, sizeof key.seed);
        memcpy(&words[i + 2], &key.subsequence, sizeof key.subsequence);
    }
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*fill)(isodrop_u32 *words);
    } sources[] = {
        {"stream", along_one_stream}, {"across", across_elements}, {"children", along_children}};
    stream = isodrop_stream_at(key, 0);
    for (size_t i = 0; argc == 2 && i < sizeof sources / sizeof sources[0]; i++) {
        if (strcmp(argv[1], sources[i].name) != 0)
            continue;
        isodrop_u32 words[COUNT];
        do
            sources[i].fill(words);
        while (fwrite(words, sizeof words, 1, stdout) == 1);
        return 0;
    }
    fputs("usage: words stream|across|children\n", stderr);
    return 2;
}
