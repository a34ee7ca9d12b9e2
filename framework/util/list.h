/* Intrusive first-in, first-out lists. A zeroed list is empty. */
#ifndef CP_UTIL_LIST_H
#define CP_UTIL_LIST_H

#include <stddef.h>

typedef struct cp_node {
    struct cp_node *next;
} cp_node;

typedef struct cp_list {
    cp_node *first, *last;
} cp_list;

#define CP_LIST_EACH(node, list) for (cp_node * (node) = (list)->first; (node); (node) = (node)->next)

static inline void cp_list_push(cp_list *list, cp_node *node)
{
    node->next = nullptr;
    if (list->first)
        list->last->next = node;
    else
        list->first = node;
    list->last = node;
}

/* Inserts after `previous`, or at the front if that is NULL. */
static inline void cp_list_insert(cp_list *list, cp_node *previous, cp_node *node)
{
    cp_node **link = previous ? &previous->next : &list->first;
    node->next = *link;
    *link = node;
    if (!node->next)
        list->last = node;
}

static inline cp_node *cp_list_pop(cp_list *list)
{
    cp_node *node = list->first;
    if (node)
        list->first = node->next;
    return node;
}

/* Takes time in proportion to the node's position. The node must be in the list. */
static inline void cp_list_remove(cp_list *list, cp_node *node)
{
    cp_node *previous = nullptr;
    cp_node **link = &list->first;
    for (; *link != node; link = &previous->next)
        previous = *link;
    *link = node->next;
    if (list->last == node)
        list->last = previous;
}

/* Empties the list and returns what it held. */
static inline cp_list cp_list_take(cp_list *list)
{
    const cp_list taken = *list;
    list->first = nullptr;
    return taken;
}

/* An unordered set that any member leaves in constant time. The set is a pointer to its first member. */
typedef struct cp_chain {
    struct cp_chain *next, **place;
} cp_chain;

static inline void cp_chain_add(cp_chain **set, cp_chain *member)
{
    *member = (cp_chain){.next = *set, .place = set};
    if (member->next)
        member->next->place = &member->next;
    *set = member;
}

static inline void cp_chain_remove(cp_chain *member)
{
    *member->place = member->next;
    if (member->next)
        member->next->place = member->place;
}

/* The member in hand may leave. */
#define CP_CHAIN_EACH(member, set)                                                                                     \
    for (cp_chain * (member) = (set), *following; (member) && (following = (member)->next, true); (member) = following)

#endif
