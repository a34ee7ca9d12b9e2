/* What the files of the tags program share. */
#ifndef CONFORMANCE_TAGS_H
#define CONFORMANCE_TAGS_H

#include "fixture.h"

enum { SECOND_ENDPOINT = 1 }; /* Open on here.device, beside endpoint 0. */

void matching_follows_the_model(void);

/* tags_ahead.c. These open their own devices. */
void ahead_cases(void);
int outlive_payloads_sent_ahead(void); /* On two ranks. Returns the exit status. */

/* tags_medium.c, which opens its own too. */
void medium_cases(void);

#endif
