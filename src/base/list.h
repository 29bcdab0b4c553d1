/* Intrusive, circular, doubly linked lists. A head needs list_init(); a zeroed item is unlinked. */
#pragma once

#include "base/macro.h"

typedef struct List {
        struct List *next, *previous;
} List;

static inline void list_init(List *head) {
        head->next = head;
        head->previous = head;
}

static inline bool list_is_empty(const List *head) {
        return head->next == head;
}

static inline bool list_is_linked(const List *item) {
        return item->next != NULL;
}

static inline void list_append(List *head, List *item) {
        item->next = head;
        item->previous = head->previous;
        head->previous->next = item;
        head->previous = item;
}

static inline void list_prepend(List *head, List *item) {
        list_append(head->next, item);
}

/* Does nothing to an item that is in no list. */
static inline void list_remove(List *item) {
        if (!list_is_linked(item))
                return;
        item->previous->next = item->next;
        item->next->previous = item->previous;
        *item = (List){ 0 };
}

static inline void *list_item(const List *head, List *link, size_t offset) {
        return link == head ? NULL : (char *) link - offset;
}

/* The first item, or NULL. */
#define LIST_FIRST(type, head, member) ((type *) list_item(head, (head)->next, offsetof(type, member)))

/* The body may remove or free the current item, but no other. */
#define LIST_FOREACH(type, item, head, member)                                                         \
        for (type *item = LIST_FIRST(type, head, member), *item##_next = NULL;                         \
             item && (item##_next = list_item(head, item->member.next, offsetof(type, member)), true); \
             item = item##_next)
