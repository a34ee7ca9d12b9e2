/* commparams: which components are installed, and why one was chosen. Included by commparams.h. */
#ifndef COMMPARAMS_INSPECT_H
#define COMMPARAMS_INSPECT_H

#include <commparams/param.h>

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CP_NAME_MAX 32
#define CP_DETAIL_MAX 64
#define CP_REASON_MAX 256

/* One candidate for joining two ranks. A rank reaches itself through "self", which is part of the core. */
typedef struct cp_route {
    char component[CP_NAME_MAX];
    char detail[CP_DETAIL_MAX]; /* What is underneath, such as the provider. */
    char reason[CP_REASON_MAX]; /* Why it lost. Empty for the chosen one. */
    int score;                  /* Negative if it cannot join the two. */
    bool chosen;
} cp_route;

#ifdef __cplusplus
}
#endif
#endif
