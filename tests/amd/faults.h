/* Kernels with the faults that the interpreter must catch. Each function launches one. */
#ifndef TESTS_AMD_FAULTS_H
#define TESTS_AMD_FAULTS_H

#ifdef __cplusplus
extern "C" {
#endif

enum { FAULT_FLOATS = 128 }; /* in the device memory that each is given */

void write_past_the_end(float *memory);
void use_an_unknown_opcode(float *memory);

/* These two are meant to reverse the floats, and to take their correctly rounded roots. */
void reverse_without_a_barrier(float *memory);
void take_estimates_for_roots(float *memory);

#ifdef __cplusplus
}
#endif

#endif
