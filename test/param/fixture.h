/* A registry with one parameter of each kind, in a clean folder and environment. */
#ifndef COMMPARAMS_TEST_PARAM_FIXTURE_H
#define COMMPARAMS_TEST_PARAM_FIXTURE_H

#include "../harness/tap.h"

#include <commparams/param.h>

#define SYSTEM_FILE "etc/commparams.conf"
#define OVERRIDE_FILE "etc/commparams-override.conf"
#define USER_FILE "commparams/commparams.conf"

extern const cp_param_spec demo_params[];

/* The registry under test. It lasts until the next `reset` or `renew`. */
extern cp_params *params;

/* Takes the user's locale and moves to TMPDIR. */
void fixture_open(void);
int fixture_close(void);

/* Makes a new registry with the table of "demo". `reset` also removes the standard files and our variables. */
void renew(void);
void reset(void);

void write_bytes(const char *path, const void *bytes, size_t size);
TAP_PRINTF(2) void write_file(const char *path, const char *format, ...);

/* Renews the registry, gives it this text as the file "f.conf", and checks it. */
cp_status read_text(const char *text);

/* Renews the registry, loads the standard layers, and checks it. */
cp_status load(void);

const cp_param_info *info_of(const char *name);

/* The problems of the last check with that severity, a line each. */
const char *problems(cp_param_severity severity);

#endif
