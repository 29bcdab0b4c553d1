/* Compares a unit with lull's copy of it, key by key. */
#include "cli/service/edits.h"

#include "base/value.h"
#include "cli/service/homes.h"

/* systemd lets a drop-in add to these, but not take from them. */
static const char *const dependency_keys[] = { "After", "Before", "BindsTo", "PartOf", "Requires", "Wants" };

/* Of the other keys that lull writes, those to which each line adds, until an empty one starts afresh. */
static const char *const list_keys[] = {
        "Also",
        "BindPaths",
        "BindReadOnlyPaths",
        "CacheDirectory",
        "ConditionFileIsExecutable",
        "Documentation",
        "Environment",
        "ExecReload",
        "ExecStart",
        "ExecStartPre",
        "ExecStop",
        "ExecStopPost",
        "InaccessiblePaths",
        "IPAddressAllow",
        "IPAddressDeny",
        "ListenStream",
        "PathChanged",
        "ReadOnlyPaths",
        "ReadWritePaths",
        "RestrictAddressFamilies",
        "RuntimeDirectory",
        "SocketBindDeny",
        "StateDirectory",
        "SupplementaryGroups",
        "SystemCallArchitectures",
        "SystemCallFilter",
        "TemporaryFileSystem",
        "WantedBy",
};

/* What holds without the key, where that is not just "no" for lull's "yes". */
static const struct {
        const char *key, *value;
} defaults[] = {
        { "CapabilityBoundingSet", "~" },
        { "Delegate", "no" },
        { "FileDescriptorStoreMax", "0" },
        { "KillMode", "control-group" },
        { "MemoryMax", "infinity" },
        { "ProcSubset", "all" },
        { "ProtectHome", "no" },
        { "ProtectProc", "default" },
        { "ProtectSystem", "no" },
        { "Restart", "no" },
        { "SystemCallErrorNumber", "" },
        { "UMask", "0022" },
        { "WatchdogSec", "0" },
};

/* The lines of one key. */
typedef struct KeyLines {
        const Setting *any;
        SettingsFile original, present, wanted, moved;
        bool is_governed;  /* by a flag of this command */
        bool is_contested; /* it is governed, or lull's own lines change */
} KeyLines;

static bool is_among(const char *key, const char *const *keys, size_t count) {
        for (size_t i = 0; i < count; i++)
                if (keys[i] && streq(key, keys[i]))
                        return true;
        return false;
}

static bool is_list(const char *key) {
        return is_among(key, list_keys, ELEMENTS(list_keys)) ||
               is_among(key, dependency_keys, ELEMENTS(dependency_keys));
}

Flag edit_find_governor(const Flags *given, const char *key) {
        for (Flag flag = 0; given && flag < N_FLAGS; flag++)
                if (flag_value(given, flag) &&
                    is_among(key, flag_types[flag].governs, ELEMENTS(flag_types[flag].governs)))
                        return flag;
        return N_FLAGS;
}

static bool means_the_same(const char *one, const char *other) {
        bool first, second;
        return streq(one, other) ||
               (parse_boolean(one, &first) >= 0 && parse_boolean(other, &second) >= 0 && first == second);
}

bool edit_overrides(const Setting *line, const SettingsFile *wanted) {
        const char *value = settings_get(wanted, line->section, line->key);
        if (!is_list(line->key))
                return !means_the_same(line->value, value ? value : "no");
        if (streq(line->key, "RestrictAddressFamilies") && strstr(line->value, "AF_INET") &&
            line->value[0] != '~')
                return settings_find_equal(wanted,
                                           &(Setting){ line->section, line->key, .value = "AF_UNIX" });
        return value && line->value[0] == '\0';
}

/* The user's comments go along, and lull's own stay behind. */
static void move(UnitEdits *edits, Setting line) {
        Pool *pool = edits->present.pool;
        const char *own = pool_printf(pool, "\n%s%s", settings_format(&edits->original),
                                      settings_format(&edits->wanted));
        const char *comment = "";
        for (const char *rest = line.comment; *rest; rest += strcspn(rest, "\n") + 1) {
                const char *one = pool_printf(pool, "\n%.*s\n", (int) strcspn(rest, "\n"), rest);
                if (!strstr(own, one))
                        comment = pool_printf(pool, "%s%s", comment, one + 1);
        }
        line.comment = comment;
        settings_append(&edits->drop_in, line);
}

static void move_all(UnitEdits *edits, const SettingsFile *lines) {
        SETTINGS_FOREACH (line, lines)
                move(edits, *line);
}

static void drop_all(UnitEdits *edits, const SettingsFile *lines, const char *prefix) {
        SETTINGS_FOREACH (line, lines)
                buffer_printf(&edits->dropped, "%s%s", prefix, line->text);
}

static void clear_moved(UnitEdits *edits, const Setting *any) {
        for (Setting *line; (line = settings_find(&edits->drop_in, any->section, any->key));)
                settings_erase(&edits->drop_in, line, line->comment);
}

static const char *find_default(const Setting *line) {
        for (size_t i = 0; i < ELEMENTS(defaults); i++)
                if (streq(line->key, defaults[i].key))
                        return defaults[i].value;
        return streq(line->value, "yes") ? "no" : NULL;
}

static void move_single(UnitEdits *edits, const KeyLines *key) {
        SettingsFile added = settings_without(&key->present, &key->original);
        bool is_deleted = key->present.count == 0 && key->original.count > 0;
        if (key->is_contested) {
                SettingsFile lost = settings_without(&added, &key->wanted),
                             lost_earlier = settings_without(&key->moved, &key->wanted);
                drop_all(edits, &lost, "");
                drop_all(edits, &lost_earlier, "");
                if (is_deleted && key->wanted.count > 0)
                        drop_all(edits, &key->original, "the absence of ");
                clear_moved(edits, key->any);
        } else if (is_deleted && find_default(key->original.items))
                move(edits, setting_make(added.pool, key->any->section, key->any->key,
                                         find_default(key->original.items)));
        else if (is_deleted)
                drop_all(edits, &key->original, "the absence of ");
        else if (added.count > 0)
                move_all(edits, &key->present);
}

/* Returns whether there was an empty line. */
static bool cut_at_reset(SettingsFile *lines) {
        for (size_t i = lines->count; i-- > 0;)
                if (lines->items[i].value[0] == '\0') {
                        *lines = (SettingsFile){ lines->pool, lines->items + i + 1,
                                                 .count = lines->count - i - 1 };
                        return true;
                }
        return false;
}

static void join(SettingsFile *lines, SettingsFile more) {
        SETTINGS_FOREACH (line, &more)
                if (!settings_find_equal(lines, line))
                        settings_insert(lines, lines->count, *line);
}

/* Whether the line has a word of those that it stands in place of. It must then go with them. */
static bool is_made_from(Setting *line, const SettingsFile *replaced) {
        CLEANUP(strings_release) Strings words = { 0 }, old_words = { 0 };
        settings_get_words(&(SettingsFile){ replaced->pool, line, .count = 1 }, line->section, line->key,
                           &words);
        settings_get_words(replaced, line->section, line->key, &old_words);
        for (size_t i = 0; i < words.count; i++)
                if (strings_contain(&old_words, words.items[i]))
                        return true;
        return false;
}

/* A drop-in can delete a line of a list only by starting it afresh. It then repeats lull's other lines, so it
 * is made again whenever those change. */
static void move_list(UnitEdits *edits, KeyLines *key) {
        Pool *pool = edits->present.pool;
        if (!key->is_contested && !settings_differ(&key->present, &key->original))
                return;

        (void) cut_at_reset(&key->present);
        SettingsFile deleted = settings_without(&key->original, &key->present), added = { .pool = pool };
        if (cut_at_reset(&key->moved)) {
                join(&deleted, settings_without(&key->original, &key->moved));
                key->moved = settings_without(&key->moved, &key->original);
        }
        join(&added, key->moved);
        join(&added, settings_without(&key->present, &key->original));
        clear_moved(edits, key->any);

        SettingsFile given_up = settings_without(&deleted, &key->wanted);
        deleted = settings_without(&deleted, &given_up);
        if (key->is_governed || is_among(key->any->key, dependency_keys, ELEMENTS(dependency_keys)))
                drop_all(edits, &deleted, "the absence of ");
        else if (deleted.count > 0) {
                SettingsFile kept = settings_without(&key->wanted, &deleted);
                move(edits, setting_make(pool, key->any->section, key->any->key, ""));
                move_all(edits, &kept);
        }
        SETTINGS_FOREACH (line, &added)
                if (is_made_from(line, &given_up) ||
                    (key->is_governed && edit_overrides(line, &edits->wanted)))
                        buffer_append_text(&edits->dropped, line->text);
                else
                        move(edits, *line);
}

static void move_key(UnitEdits *edits, const Setting *any) {
        KeyLines key = {
                .any = any,
                .original = settings_select(&edits->original, any->section, any->key),
                .present = settings_select(&edits->present, any->section, any->key),
                .wanted = settings_select(&edits->wanted, any->section, any->key),
                .moved = settings_select(&edits->drop_in, any->section, any->key),
                .is_governed = edit_find_governor(edits->given, any->key) != N_FLAGS,
        };
        key.is_contested = key.is_governed || settings_differ(&key.original, &key.wanted);
        if (any->section[0] == '\0')
                drop_all(edits, &key.present, "");
        else if (is_list(any->key))
                move_list(edits, &key);
        else
                move_single(edits, &key);
}

void edits_move(UnitEdits *edits) {
        const char *before = settings_format(&edits->drop_in);
        SettingsFile keys = { .pool = edits->present.pool };
        const SettingsFile *files[] = { &edits->present, &edits->original, &edits->drop_in };
        for (size_t i = 0; i < ELEMENTS(files); i++)
                SETTINGS_FOREACH (line, files[i])
                        if (!setting_is_header(line) && !streq(line->section, RECORD_SECTION) &&
                            !settings_find(&keys, line->section, line->key))
                                settings_insert(&keys, keys.count, *line);

        SETTINGS_FOREACH (key, &keys)
                move_key(edits, key);
        SettingsFile earlier = settings_parse(keys.pool, before);
        edits->has_moved = settings_differ(&earlier, &edits->drop_in);
}

const char *edits_split_lines(Pool *pool, const char *text, const char *model, const char **others) {
        Buffer common = { 0 }, rest = { 0 };
        const char *cursor = pool_printf(pool, "\n%s", model);
        for (int length; *text; text += length + (text[length] == '\n')) {
                length = (int) strcspn(text, "\n");
                const char *line = pool_printf(pool, "\n%.*s\n", length, text), *found = strstr(cursor, line);

                /* An empty line says nothing about where in the model the text is. */
                bool is_common = found && (length > 0 || found == cursor);
                if (is_common)
                        cursor = found + length + 1;
                buffer_append_text(is_common ? &common : &rest, line + 1);
        }
        *others = pool_adopt(pool, buffer_steal(&rest));
        return pool_adopt(pool, buffer_steal(&common));
}

void edits_release(UnitEdits *edits) {
        buffer_release(&edits->dropped);
}
