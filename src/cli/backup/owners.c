/* Keeps lists of ids, and finds those in ACLs. */
#include "cli/backup/owners.h"

#include <endian.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#define ACL_PREFIX "system.posix_acl_"

/* In a Buffer, each attribute is its name with a NUL, its size as a size_t, and its value. */
typedef struct Attribute {
        const char *name;
        char *value;
        size_t size;
} Attribute;

static const IdPair *id_map_find(const IdMap *map, uint32_t id) {
        for (size_t i = 0; i < map->count; i++)
                if (map->pairs[i].from == id)
                        return &map->pairs[i];
        return NULL;
}

int id_map_add(IdMap *map, uint32_t from, uint32_t to) {
        if (id_map_has_in_range(map, from) || id_map_find(map, from))
                return 0;
        IdPair *pairs = reallocarray(map->pairs, map->count + 1, sizeof(IdPair));
        if (!pairs)
                return -ENOMEM;
        map->pairs = pairs;
        pairs[map->count++] = (IdPair){ from, to };
        return 0;
}

uint32_t id_map_apply(const IdMap *map, uint32_t id) {
        if (id_map_has_in_range(map, id))
                return id - map->range.from + map->range.to;
        const IdPair *pair = id_map_find(map, id);
        return pair ? pair->to : 0;
}

void owners_release(Owners *owners) {
        free(owners->users.pairs);
        free(owners->groups.pairs);
        *owners = (Owners){ 0 };
}

/* Goes from a zeroed attribute to the first, and from each to the next. */
static bool attributes_next(const Buffer *attributes, Attribute *attribute) {
        const char *next = attribute->name ? attribute->value + attribute->size : buffer_data(attributes);
        if (next == buffer_data(attributes) + buffer_size(attributes))
                return false;
        attribute->name = next;
        next += strlen(next) + 1;
        memcpy(&attribute->size, next, sizeof(size_t));
        attribute->value = (char *) next + sizeof(size_t);
        return true;
}

int attributes_read(int fd, Buffer *attributes) {
        static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];

        /* With no room given, the kernel need not allocate any for the many files that have none. */
        ssize_t length = flistxattr(fd, NULL, 0);
        if (length > 0)
                length = flistxattr(fd, names, sizeof(names));
        if (length < 0)
                return errno == ENOTSUP ? 0 : negative_errno();

        for (const char *name = names; name < names + length; name += strlen(name) + 1) {
                if (!after_prefix(name, "user.") && !after_prefix(name, ACL_PREFIX))
                        continue;
                ssize_t size = fgetxattr(fd, name, value, sizeof(value));
                if (size < 0 && errno == ENODATA)
                        continue;
                if (size < 0)
                        return negative_errno();
                buffer_append(attributes, name, strlen(name) + 1);
                buffer_append(attributes, &(size_t){ (size_t) size }, sizeof(size_t));
                buffer_append(attributes, value, (size_t) size);
        }
        return buffer_error(attributes);
}

int metadata_write(int fd, const struct stat *status, const Buffer *attributes) {
        for (Attribute attribute = { 0 }; attributes_next(attributes, &attribute);)
                if (fsetxattr(fd, attribute.name, attribute.value, attribute.size, 0) < 0)
                        return negative_errno();
        if ((geteuid() == 0 && fchown(fd, status->st_uid, status->st_gid) < 0) ||
            fchmod(fd, mode_made_harmless(status->st_mode)) < 0 ||
            futimens(fd, (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, status->st_mtim }) < 0)
                return negative_errno();
        return 0;
}

int metadata_copy(int from, int to) {
        CLEANUP(buffer_release) Buffer attributes = { 0 };
        struct stat status;
        if (fstat(from, &status) < 0)
                return negative_errno();
        int r = attributes_read(from, &attributes);
        if (r < 0)
                return r;
        (void) fremovexattr(to, ACL_PREFIX "access");
        (void) fremovexattr(to, ACL_PREFIX "default");
        return metadata_write(to, &status, &attributes);
}

/* Puts what `visit` returns in place of each id that an ACL names. */
static void attributes_visit_ids(Buffer *attributes,
                                 uint32_t (*visit)(void *userdata, bool is_user, uint32_t id),
                                 void *userdata) {
        struct posix_acl_xattr_entry entry;
        for (Attribute attribute = { 0 }; attributes_next(attributes, &attribute);) {
                if (!after_prefix(attribute.name, ACL_PREFIX))
                        continue;
                for (size_t at = sizeof(struct posix_acl_xattr_header); at + sizeof(entry) <= attribute.size;
                     at += sizeof(entry)) {
                        memcpy(&entry, attribute.value + at, sizeof(entry));
                        uint16_t tag = le16toh(entry.e_tag);
                        if (tag == ACL_USER || tag == ACL_GROUP)
                                entry.e_id = htole32(visit(userdata, tag == ACL_USER, le32toh(entry.e_id)));
                        memcpy(attribute.value + at, &entry, sizeof(entry));
                }
        }
}

static uint32_t translate_id(void *userdata, bool is_user, uint32_t id) {
        const Owners *owners = userdata;
        return id_map_apply(is_user ? &owners->users : &owners->groups, id);
}

void attributes_translate(Buffer *attributes, const Owners *owners) {
        attributes_visit_ids(attributes, translate_id, (void *) owners);
}

typedef struct Noting {
        Owners *owners;
        bool failed;
} Noting;

static uint32_t note_id(void *userdata, bool is_user, uint32_t id) {
        Noting *noting = userdata;
        noting->failed |= id_map_add(is_user ? &noting->owners->users : &noting->owners->groups, id, id) < 0;
        return id;
}

int owners_note(Owners *owners, const struct stat *status, Buffer *attributes) {
        Noting noting = { .owners = owners };
        note_id(&noting, true, status->st_uid);
        note_id(&noting, false, status->st_gid);
        if (attributes)
                attributes_visit_ids(attributes, note_id, &noting);
        return noting.failed ? -ENOMEM : 0;
}
