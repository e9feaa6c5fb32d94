/* The refusals that the public header lists, written apart from the library's own checks. */
#ifndef TESTS_FUZZ_RULES_H
#define TESTS_FUZZ_RULES_H

#include "../support/evaluate.h"

/* Whether the call must be refused, leaving aside overlap between its tensors. */
bool breaks_a_rule(const api_call *call);

/* For a call that breaks no rule: whether an output's span meets that of another tensor, which is
 * not an input with the very same view in a call that works in place. Such a call may be refused,
 * or give any result. */
bool may_overlap(const api_call *call);

#endif
