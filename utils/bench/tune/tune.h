/* commparams_bench --tune: tries values of the protocol thresholds, and writes the best as a parameter file. */
#ifndef TUNE_H
#define TUNE_H

#include "../sweep/sweep.h"

/* Collective. The operand, if there is one, is the file. Returns the exit status. */
int tune_run(const sweep_options *options, const sweep_results *job, const char *component);

/* The first line of the file, by which a later run knows that it holds nothing but earlier results. */
#define TUNE_SIGNATURE "# Written by commparams_bench --tune, which may replace this file.\n"

/* These print the reason for a false. The file changes in one step, or not at all. */
bool tune_may_write(const char *path);
bool tune_write(const char *path, const char *text);

#endif
