/* The cases of short_ways, for two ranks. They share here.device, since opening one is slow on a network. */
#ifndef CONFORMANCE_SHORT_CASES_H
#define CONFORMANCE_SHORT_CASES_H

#include "../exposed.h"
#include "../window/common.h"

/* Runs a case under a name that includes `round_name`. */
#define SHORT_CASE(function) short_case(#function, function)
void short_case(const char *name, void (*body)(void));

/* For a new device with default bounds. */
void lane_cases(void);
void fetch_cases(void);
void word_cases(void);
void tag_cases(void);
void window_word_cases(void);
void payload_cases(void);

/* For a device with short queues, a fixed credit of 64 KiB, and the least outstanding_reqs_limit. */
void cramped_fetch_cases(void);
void cramped_payload_cases(void);

/* Closes here.device. */
void close_answers_unflushed_fetches(void);

#endif
