/* The library's own copies of the inline functions, declared as a foreign caller would declare
 * them. The two that isodrop.h defines get other names first. */
#define isodrop_at inline_at
#define isodrop_take inline_take
#include <isodrop/isodrop.h>
#undef isodrop_at
#undef isodrop_take

#include "stream_functions.h"

STREAM_FUNCTIONS(FUNCTION_DECLARATION)

const stream_functions exported_functions = {STREAM_FUNCTIONS(FUNCTION_ADDRESS)};
