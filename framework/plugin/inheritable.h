/* Finds the descriptors that would survive exec. Network libraries leave theirs so, and do not hand them out. */
#ifndef CP_PLUGIN_INHERITABLE_H
#define CP_PLUGIN_INHERITABLE_H

/* Asks about each such descriptor, in ascending order, and makes it close-on-exec if the answer is true. Returns false,
 * with errno, if they cannot be listed. */
bool cp_seal_descriptors(bool (*wanted)(void *arg, int descriptor), void *arg);

#endif
