/* Whose files are: the ids that a copy has met, and their translation on another host. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"

typedef struct IdPair {
        uint32_t from, to;
} IdPair;

/* Starts zeroed. */
typedef struct IdMap {
        IdPair *pairs;
        size_t count;
        IdPair range; /* the first ids of a container, which have no names and move together */
        uint32_t range_size;
} IdMap;

static inline bool id_map_has_in_range(const IdMap *map, uint32_t id) {
        return id >= map->range.from && id - map->range.from < map->range_size;
}

typedef struct Owners {
        IdMap users, groups;
} Owners;

/* The first pair for an id stands. An id without any becomes root's: here it may be another service's. */
int id_map_add(IdMap *map, uint32_t from, uint32_t to);
uint32_t id_map_apply(const IdMap *map, uint32_t id);

/* Adds the ids of a file, each paired with itself. `attributes` may be NULL. */
int owners_note(Owners *owners, const struct stat *status, Buffer *attributes);
void owners_release(Owners *owners);

/* The extended attributes that a backup keeps are ACLs and user.*. File capabilities would be rights that no
 * app may give itself, and SELinux labels belong to a host. Reading appends them in a form for the functions
 * here.
 */
int attributes_read(int fd, Buffer *attributes);
void attributes_translate(Buffer *attributes, const Owners *owners);

/* Without the set-id bits, but for that of a folder, which only passes its group on. */
static inline mode_t mode_made_harmless(mode_t mode) {
        return mode & (S_ISDIR(mode) ? ACCESSPERMS | S_ISVTX | S_ISGID : ACCESSPERMS);
}

/* Gives an open file or folder these attributes, and the owner, harmless mode and time of `status`. */
int metadata_write(int fd, const struct stat *status, const Buffer *attributes);

/* The same from one folder to another, which loses its own ACLs. */
int metadata_copy(int from, int to);
