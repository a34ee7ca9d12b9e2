/* Everything that the ranks have started, however deep, and whatever group or session it has moved to. */
#ifndef COMMPARAMS_RUN_DESCENDANTS_H
#define COMMPARAMS_RUN_DESCENDANTS_H

#include <stddef.h>
#include <sys/types.h>

/* Makes orphans below this process its children, so that they remain its descendants. */
void descendants_adopt(void);

/* Whether there is any child, living or not yet waited for. */
bool descendants_exist(void);

/* Signals all but those in `spared_group`, which may be 0 for none. Returns how many it reached: none if /proc is
 * missing or shows another PID namespace. */
size_t descendants_signal(int signal_number, pid_t spared_group);

/* Kills all, and waits until they are gone. */
void descendants_kill(void);

#endif
