/* list.h - intrusive first-in first-out lists. Zeroed lists and links are empty and unlinked.
 *
 * A link knows its list, so adding twice or removing twice is harmless. That makes a list a set of
 * things to do: mark an entry as often as you like, and it is handled once. */
#pragma once

#include "base/mem.h"

struct link {
    struct link *previous, *next;
    struct list *list;
};

struct list {
    struct link *first, *last;
    size_t count;
};

static inline void list_remove(struct link *link)
{
    struct list *list = link->list;

    if (!list)
        return;
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    list->count--;
    *link = (struct link){0};
}

/* Moves `link` to the end of `list`, unless it is in that list already. */
static inline void list_add(struct list *list, struct link *link)
{
    if (link->list == list)
        return;
    list_remove(link);
    *link = (struct link){.previous = list->last, .list = list};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
    list->count++;
}

static inline void *link_entry(struct link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

static inline struct link *list_pop_link(struct list *list)
{
    struct link *link = list->first;

    if (link)
        list_remove(link);
    return link;
}

/* Moves every entry of `from` to the end of `list`. */
static inline void list_add_all(struct list *list, struct list *from)
{
    while (from->first)
        list_add(list, from->first);
}

static inline void list_clear(struct list *list)
{
    while (list->first)
        list_remove(list->first);
}

#define LINK_ENTRY(link, type, member) ((type *)link_entry(link, offsetof(type, member)))
#define LIST_POP(list, type, member) LINK_ENTRY(list_pop_link(list), type, member)

/* The body may remove `entry`, but no other. */
#define LIST_EACH(entry, list, type, member)                                                       \
    for (type *entry = LINK_ENTRY((list)->first, type, member), *entry##_next;                     \
         entry && (entry##_next = LINK_ENTRY(entry->member.next, type, member), true);             \
         entry = entry##_next)
