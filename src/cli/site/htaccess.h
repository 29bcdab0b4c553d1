/* Reads from one .htaccess what Apache 2.4 would refuse to a visitor who is nobody in particular. No I/O. */
#pragma once

#include "base/buffer.h"

/* Each refuses by itself, and only a directive of its own kind lifts it. */
typedef enum Barrier {
        BARRIER_REQUIRE = 1 << 0, /* Require */
        BARRIER_ORDER = 1 << 1,   /* Order, Allow and Deny */
        BARRIER_ENGINE = 1 << 2,  /* php_flag engine off */
} Barrier;

/* What is said about the folder, or about the files of one <Files> block. */
typedef struct Restriction {
        const char *pattern;    /* all that follows the folder in FileAccess=, or NULL for the folder */
        unsigned raises, lifts; /* sets of Barrier */
} Restriction;

typedef struct HtaccessListener {
        /* In the order in which they take effect: the folder's first. */
        void (*restriction)(const Restriction *restriction, void *userdata);

        /* The folder has rules for mod_rewrite, so those of the folders around it do not apply. */
        void (*own_rewrites)(void *userdata);

        /* Files that mod_rewrite or mod_alias refuses, whatever the restrictions. `terms` are those of
         * expression.h. */
        void (*refusal)(const char *terms, bool by_rewrite, void *userdata);

        /* A line that has no effect, or another than in Apache. `guards` if it may be there to keep visitors
         * out. */
        void (*unknown)(unsigned line, const char *text, bool guards, void *userdata);
        void *userdata;
} HtaccessListener;

/* `text` comes from text_decode(). Returns 0 or -ENOMEM. */
int htaccess_parse(const char *text, const HtaccessListener *listener);
