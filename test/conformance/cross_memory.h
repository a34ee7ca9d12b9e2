/* Whether process_vm_readv and process_vm_writev work, and making them fail. */
#ifndef CONFORMANCE_CROSS_MEMORY_H
#define CONFORMANCE_CROSS_MEMORY_H

/* Collective. */
bool system_allows_cross_memory(void);

/* For the rest of this process's life. */
void deny_cross_memory(void);

#endif
