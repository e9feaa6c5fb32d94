/* The vendors' own Philox generators: the first n words after curand_init or hiprand_init. */
#ifndef TESTS_ORACLE_H
#define TESTS_ORACLE_H

#include <isodrop/isodrop.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Their device APIs, compiled for the host. */
void curand_words(isodrop_key key, uint32_t *words, int n);
void hiprand_words(isodrop_key key, uint32_t *words, int n);

/* cuRAND in a kernel on the default stream, with `words` in device memory. */
void curand_words_on_device(isodrop_key key, uint32_t *words, int n);

#ifdef __cplusplus
}
#endif

#endif
