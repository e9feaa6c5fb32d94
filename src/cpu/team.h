/* Divides a plan among threads. */
#ifndef ISODROP_CPU_TEAM_H
#define ISODROP_CPU_TEAM_H

#include "cpu.h"

/* Uses at most `threads`; 0 is OpenMP's own choice. Call it in the program's float mode. */
void isodrop_walk_in_team(cpu_walk *walk, const plan *plan, int threads);

#endif
