/* Works out which files the mod_rewrite rules of one .htaccess keep from every visitor. No I/O. */
#pragma once

#include "base/buffer.h"
#include "config/environment.h"

typedef enum RewriteOutcome {
        REWRITE_UNDERSTOOD,
        REWRITE_UNKNOWN_GUARD, /* it refuses something that is not among the refusals */
        REWRITE_UNKNOWN,
} RewriteOutcome;

/* What lines of RewriteCond say about a request for a file that exists. */
typedef struct Conditions {
        Buffer terms;
        Strings choices; /* terms, of which one more must hold */
        bool never;
        bool needs_file; /* they may not hold for a missing one */
        bool unsure;     /* they hold for some visitors only */
        bool partly;     /* they hold for more files than the terms say */
} Conditions;

/* The files that an earlier rule takes past the next ones. */
typedef struct Bypass {
        Buffer terms; /* hold for the other files */
        bool unsure;  /* no terms say which */
        bool total;
} Bypass;

/* Starts zeroed. Terms are those of expression.h. */
typedef struct Rewrites {
        Strings refusals; /* the terms of each; they count unless `is_off` */
        bool is_used, is_off, inherits;
        bool failed;

        Conditions conditions; /* for the next rule */
        Conditions group;      /* an unfinished run of [OR] */
        Bypass ended, skipped;
        bool took_missing; /* paths without a file have gone to the site's front page */
        unsigned long n_skipped;
} Rewrites;

/* `words` are a directive whose name starts with "Rewrite". */
RewriteOutcome rewrites_take(Rewrites *rewrites, const Strings *words);

void rewrites_release(Rewrites *rewrites);
