/* Tells whether an .htaccess file may guard anything. It does no I/O.
 *
 * Only Apache knows what such a file means. This compares its lines with a short fixed list, as text: no
 * pattern is ever evaluated, and whatever is not on the list may be a guard. */
#pragma once

#include "base/macro.h"

#define HTACCESS_SIZE_MAX MIB
#define HTACCESS_DEPTH_MAX 16 /* of sections within sections */

/* What a server that is not Apache must do in the file's folder and below it, from the least to the most. */
typedef enum HtaccessEffect {
        HTACCESS_HARMLESS,   /* nothing */
        HTACCESS_NO_SCRIPTS, /* run no script */
        HTACCESS_DENIES,     /* refuse everything, which is all that the file says */
        HTACCESS_RULES,      /* refuse everything, since some of it may be guarded */
} HtaccessEffect;

typedef struct Htaccess {
        HtaccessEffect effect;
        bool guards_all;   /* it keeps some visitors, or all, out of the whole folder */
        bool needs_apache; /* for all of its lines to take effect. Always so for HTACCESS_RULES */
        unsigned line;     /* the first that calls for the effect, or 0 */
} Htaccess;

/* Takes the file's bytes. Only a root may have a front controller. Returns 0 or -ENOMEM. */
int htaccess_classify(const char *data, size_t size, bool is_root, Htaccess *result);

/* Apache refuses a whole folder whose file it cannot read, or finds to be no text. */
#define HTACCESS_UNREADABLE ((Htaccess){ HTACCESS_RULES, .guards_all = true, .needs_apache = true })
