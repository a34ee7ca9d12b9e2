/* Keeps sockets from forked children. Peers learn of a death when its sockets close, which a child's copies delay. */
#ifndef CP_PLUGIN_CHILDREN_H
#define CP_PLUGIN_CHILDREN_H

/* From now on a child of fork starts with this descriptor closed. Closing it here needs no notice. */
void cp_keep_from_children(int socket);

#endif
