/* The sections and keys of a config file, as tables that reading, printing and freeing all follow. */
#pragma once

#include "config/config.h"

#define SECTION_KEYS_MAX 48

typedef struct Key Key;

/* One "Key=value" line. */
typedef struct Assignment {
        const Key *key;
        const char *text;   /* not empty */
        const char *folder; /* where relative paths start */
        bool offline;       /* no host name is resolved */
} Assignment;

/* A kind of value. A zeroed field holds none. */
typedef struct ValueType {
        size_t size; /* of the field */
        bool accumulates;
        bool empty_is_a_value; /* otherwise "Key=" brings back the default */

        /* The field is zeroed first, unless the type accumulates. */
        int (*parse)(const Assignment *assignment, void *field, Error *error);

        /* Appends "Key=value" lines. */
        void (*print)(const Key *key, const void *field, Buffer *out);
        void (*release)(void *field); /* NULL if the field owns nothing */
} ValueType;

#define LIST_TYPE(field_type, parse, print, release) \
        { sizeof(field_type), .accumulates = true, .empty_is_a_value = true, parse, print, release }

extern const ValueType type_boolean, type_choice, type_count, type_size, type_span, type_address;
extern const ValueType type_text, type_folder, type_file, type_link, type_endpoint, type_fallback;
extern const ValueType type_command, type_environment, type_environment_files, type_file_names, type_patterns;
extern const ValueType type_ready_path, type_host, type_port, type_statuses, type_commands;
extern const ValueType type_memory, type_span_or_off, type_users, type_groups, type_networks, type_agents;
extern const ValueType type_extensions, type_link_folders, type_headers, type_error_pages, type_file_rules;

/* What else a section must hold for a key to have an effect. */
typedef struct Condition {
        bool (*holds)(const void *settings);
        const char *otherwise; /* completes "Key= has no effect ..." */
} Condition;

struct Key {
        const char *name;
        const ValueType *type;
        size_t offset;              /* in the section's settings */
        const char *preset;         /* the default, unless there is none or it depends on other keys */
        uint64_t least, most;       /* counts and spans; a count up to UINT_MAX may be "infinity" */
        const char *const *choices; /* in the order of the enum, ending in NULL */
        const Condition *condition; /* or NULL */
        bool keeps_relative; /* its program starts at the folder where it runs, which is not yet known */
};

typedef struct SectionType {
        const char *name;
        const char *example; /* of a header */
        const Key *keys;
        size_t n_keys;
} SectionType;

/* Their settings are a ServerConfig, an AppConfig, a JobConfig and a RouteConfig. */
extern const SectionType section_server, section_app, section_job, section_route;

extern const char *const listen_mode_names[];

/* Ignores the letter case. NULL if there is none. */
const Key *key_find(const SectionType *type, const char *name);
bool key_has_effect(const Key *key, const void *settings);

static inline void key_print_unset(const Key *key, Buffer *out) {
        buffer_printf(out, "%s=\n", key->name);
}

/* Frees the key's field and zeroes it. */
void key_clear(const Key *key, void *settings);

void settings_print(const SectionType *type, const void *settings, Buffer *out);
void settings_release(const SectionType *type, void *settings);

/* Appends a value of FileAccess=. */
void file_rule_write(const FileRule *rule, Buffer *out);

/* For the types: reads one piece of text, which is taken as it is unless it starts with a quote. */
int text_read(const char *text, Buffer *out, Error *error);
