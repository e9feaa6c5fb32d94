/* The inline functions that the library also exports, for languages that cannot read a C header. */
#include "config.h"

#define ISODROP_DRAW_FUNCTION_
#define ISODROP_PUBLIC_

#include <isodrop/isodrop.h>
#include <isodrop/streams.h>
