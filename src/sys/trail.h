/* What a search in the file system has depended on, so that a few stat() calls tell whether it would end the
 * same way again. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"

/* Zeroed, it is empty. */
typedef struct Trail {
        Buffer marks;
        bool spoilt; /* the search has depended on something that no mark covers */
} Trail;

/* The path is `folder` followed by `path`, which is empty or starts with a slash. All take a NULL trail. */
void trail_mark_found(Trail *trail, const char *folder, const char *path, const struct stat *status);

/* Marks the nearest folder above the path, which changes when that appears. For an empty path, `folder`.
 * `fd` is the folder that was searched: its name may lead to another by now. */
void trail_mark_above(Trail *trail, const char *folder, int fd, const char *path);

/* Marks each folder between the two. One that is moved away, with a link in its place, shows only so. */
void trail_mark_between(Trail *trail, const char *folder, int fd, const char *path);
void trail_spoil(Trail *trail);

/* Whether a further change would give a file another change time. Within one tick of its clock it would not.
 */
bool change_has_settled(const struct timespec *changed);

/* `marks` is a copy of the bytes of a trail that is not spoilt. */
bool trail_holds(const char *marks, size_t size);
void trail_release(Trail *trail);
