/* Turns what a site's folder holds into lines for its route. */
#include "cli/site/survey.h"

#include "base/filesystem.h"
#include "cli/common/pool.h"
#include "cli/common/terminal.h"
#include "cli/site/expression.h"
#include "cli/site/htaccess.h"
#include "cli/site/walk.h"
#include "config/environment.h"
#include "config/keys.h"
#include "config/lexer.h"
#include "config/words.h"
#include "proto/target.h"

#define PACKAGED_FOLDER "/usr/share"
#define OTHER_PHP_PATTERN "~*[.](phar|phps|pht|phtml|php[3-8])$"

enum {
        GUARDS_NAMED_MAX = 100,
        OTHERS_NAMED_MAX = 20,
        QUOTED_MAX = 120,
        STATIC_ENTRIES_MAX = 20000, /* only links are looked for, and one that is missed is logged later */
};

typedef struct Placed {
        const char *folder;
        Restriction restriction;
} Placed;

/* No exception lifts it, so it is written after all of them. */
typedef struct Refusal {
        const char *folder;
        const char *terms; /* NULL for a circle of links */
        bool by_rewrite;
        const char *spared; /* "a|b/c": the folders below that have their own rewrite rules, or NULL */
} Refusal;

typedef struct Surveyor {
        SiteSurvey *survey;
        Pool pool;
        bool is_php;
        const char *root; /* without links */
        Strings link_folders;
        Buffer placed;   /* an array of Placed, with every folder before those inside it */
        Buffer refusals; /* an array of Refusal */
        FileRules other_php;
        bool has_other_php;
        size_t n_guards, n_others;

        const char *folder, *file; /* the .htaccess being read: below the root, and on disk */
} Surveyor;

static void surveyor_release(Surveyor *surveyor) {
        pool_release(&surveyor->pool);
        strings_release(&surveyor->link_folders);
        buffer_release(&surveyor->placed);
        buffer_release(&surveyor->refusals);
        file_rules_release(&surveyor->other_php);
}

static void write_mark(Surveyor *surveyor, const char *source) {
        Buffer *settings = &surveyor->survey->settings;
        buffer_append_text(settings, SURVEY_MARK);
        buffer_append_printable(settings, source, strlen(source));
        buffer_append_text(settings, ".\n");
}

static void write_rule(Surveyor *surveyor, const FileRule *rule, const char *source) {
        Buffer *settings = &surveyor->survey->settings;
        write_mark(surveyor, source);
        buffer_append_text(settings, "FileAccess=");
        file_rule_write(rule, settings);
        buffer_append_char(settings, '\n');
}

static void add_rule(Surveyor *surveyor, bool allows, const char *pattern, const char *source_folder) {
        FileRules *rules = &surveyor->survey->rules;
        Error ignored;
        if (file_rules_add(rules, allows, surveyor->folder, pattern, &ignored) < 0) {
                surveyor->pool.failed = true;
                return;
        }
        write_rule(surveyor, &rules->items[rules->count - 1],
                   pool_printf(&surveyor->pool, "%s%s.htaccess", source_folder + 1,
                               source_folder[1] ? "/" : ""));
}

/* FileAccess= knows one kind of refusal, and its last line wins. In Apache, an exception lifts only its own
 * kind of barrier, and one for a folder lifts none of a <Files> block. So those are written again after it.
 */
static void add_exception(Surveyor *surveyor, const Restriction *exception) {
        const Placed *first = (const Placed *) (const void *) buffer_data(&surveyor->placed);
        const Placed *end = first + buffer_size(&surveyor->placed) / sizeof(Placed);
        unsigned for_folder = 0, for_files = 0;
        for (const Placed *placed = first; placed < end; placed++) {
                if (!path_after_prefix(surveyor->folder, placed->folder))
                        continue;
                if (placed->restriction.pattern)
                        for_files |= placed->restriction.raises;
                else
                        for_folder = (for_folder & ~placed->restriction.lifts) | placed->restriction.raises;
        }
        unsigned lifted_for_files = exception->pattern ? exception->lifts : 0;
        if ((for_folder & ~exception->lifts) || !(for_folder || (for_files & lifted_for_files)))
                return;

        add_rule(surveyor, true, exception->pattern, surveyor->folder);
        for (const Placed *placed = first; placed < end; placed++)
                if (placed->restriction.pattern && (placed->restriction.raises & ~lifted_for_files) &&
                    path_after_prefix(surveyor->folder, placed->folder))
                        add_rule(surveyor, false, placed->restriction.pattern, placed->folder);
}

static void take_restriction(const Restriction *restriction, void *userdata) {
        Surveyor *surveyor = userdata;
        if (restriction->raises)
                add_rule(surveyor, false, restriction->pattern, surveyor->folder);
        else
                add_exception(surveyor, restriction);

        Placed placed = { pool_printf(&surveyor->pool, "%s", surveyor->folder), *restriction };
        if (restriction->pattern)
                placed.restriction.pattern = pool_printf(&surveyor->pool, "%s", restriction->pattern);
        buffer_append(&surveyor->placed, &placed, sizeof(placed));
}

static Refusal *surveyor_refusals(const Surveyor *surveyor, size_t *count) {
        *count = buffer_size(&surveyor->refusals) / sizeof(Refusal);
        return (Refusal *) (void *) surveyor->refusals.memory;
}

static void take_refusal(const char *terms, bool by_rewrite, void *userdata) {
        Surveyor *surveyor = userdata;
        Refusal refusal = { pool_printf(&surveyor->pool, "%s", surveyor->folder),
                            pool_printf(&surveyor->pool, "%s", terms), .by_rewrite = by_rewrite };
        buffer_append(&surveyor->refusals, &refusal, sizeof(refusal));
}

static void take_circle(Surveyor *surveyor, const SiteEntry *circle) {
        Refusal refusal = { .folder = pool_printf(&surveyor->pool, "%s", circle->path) };
        buffer_append(&surveyor->refusals, &refusal, sizeof(refusal));
}

static void take_own_rewrites(void *userdata) {
        Surveyor *surveyor = userdata;
        size_t count;
        Refusal *refusals = surveyor_refusals(surveyor, &count);
        for (size_t i = 0; i < count; i++) {
                const char *rest = path_after_prefix(surveyor->folder, refusals[i].folder);
                if (!refusals[i].by_rewrite || !rest || !*rest)
                        continue;
                Buffer spared = { 0 };
                if (refusals[i].spared)
                        buffer_printf(&spared, "%s|", refusals[i].spared);
                expression_quote(rest + 1, &spared);
                refusals[i].spared = pool_adopt(&surveyor->pool, buffer_steal(&spared));
        }
}

static void write_refusals(Surveyor *surveyor) {
        size_t count;
        const Refusal *refusals = surveyor_refusals(surveyor, &count);
        for (size_t i = 0; i < count; i++) {
                if (!refusals[i].terms)
                        continue;
                CLEANUP(buffer_release) Buffer terms = { 0 };
                buffer_append_text(&terms, refusals[i].terms);
                if (refusals[i].spared)
                        terms_add(&terms, true,
                                  pool_printf(&surveyor->pool, "path~^(%s)/", refusals[i].spared));
                surveyor->pool.failed |= terms.failed;
                surveyor->folder = refusals[i].folder;
                add_rule(surveyor, false, pool_adopt(&surveyor->pool, terms_finish(buffer_data(&terms))),
                         surveyor->folder);
        }

        /* Behind a circle, each file has endless paths, and the rules name only some. */
        for (size_t i = 0; i < count && surveyor->survey->rules.count > 0; i++)
                if (!refusals[i].terms)
                        write_rule(surveyor, &(FileRule){ .folder = (char *) refusals[i].folder },
                                   "a link that leads around these rules");
        if (surveyor->has_other_php)
                write_rule(surveyor, &surveyor->other_php.items[0], "PHP code under other extensions");
}

static void note_unknown(unsigned line, const char *text, bool guards, void *userdata) {
        Surveyor *surveyor = userdata;
        if (guards ? surveyor->n_guards++ < GUARDS_NAMED_MAX : surveyor->n_others++ < OTHERS_NAMED_MAX)
                buffer_printf(guards ? &surveyor->survey->guards : &surveyor->survey->others, "\n%s:%u: %.*s",
                              surveyor->file, line, QUOTED_MAX, text);
}

static void note_unread(Surveyor *surveyor, const char *reason) {
        if (surveyor->n_guards++ < GUARDS_NAMED_MAX)
                buffer_printf(&surveyor->survey->guards, "\n%s", reason);
}

/* Apache serves nothing from a folder whose .htaccess it cannot read. */
static void read_htaccess(Surveyor *surveyor, const SiteEntry *folder) {
        CLEANUP(freep) char *file = filename_absolute(folder->disk_path, ".htaccess");
        surveyor->pool.failed |= !file;
        if (!file || access(file, F_OK) < 0)
                return;
        surveyor->folder = folder->path;
        surveyor->file = file;

        CLEANUP(buffer_release) Buffer bytes = { 0 }, text = { 0 };
        Error error;
        if (file_read(file, MIB, &bytes, &error) < 0 ||
            text_decode(file, buffer_data(&bytes), buffer_size(&bytes), &text, &error) < 0) {
                note_unread(surveyor, pool_printf(&surveyor->pool, "%s; its folder is denied", error.text));
                take_restriction(&(Restriction){ .raises = BARRIER_REQUIRE }, surveyor);
                return;
        }
        HtaccessListener listener = { take_restriction, take_own_rewrites, take_refusal, note_unknown,
                                      surveyor };
        surveyor->pool.failed |= htaccess_parse(buffer_data(&text), &listener) < 0;
}

static void admit_links(Surveyor *surveyor, const char *folder, const char *reason) {
        if (strings_contain(&surveyor->link_folders, folder))
                return;
        surveyor->pool.failed |= strings_add(&surveyor->link_folders, folder) < 0;
        write_mark(surveyor, reason);
        buffer_append_text(&surveyor->survey->settings, "LinksInto=");
        word_write(folder, &surveyor->survey->settings);
        buffer_append_char(&surveyor->survey->settings, '\n');
}

/* A packaged site shares libraries with other packages, and has what changes in /var/lib under its own name.
 */
static void take_link(Surveyor *surveyor, const SiteEntry *link) {
        CLEANUP(freep) char *target = realpath(link->disk_path, NULL);
        if (!target || path_after_prefix(target, surveyor->root))
                return;
        if (path_after_prefix(target, PACKAGED_FOLDER)) {
                admit_links(surveyor, PACKAGED_FOLDER, "links to packaged files");
                return;
        }
        const char *package = after_prefix(surveyor->root, PACKAGED_FOLDER "/");
        if (!package)
                return;
        const char *data =
                pool_printf(&surveyor->pool, "/var/lib/%.*s", (int) strcspn(package, "/"), package);
        if (path_after_prefix(target, data))
                admit_links(surveyor, data, "links to its package's data");
}

/* The folder above the root may as well be /var/www or a home, so it takes a sign to call it the project. */
static bool root_lies_in_project(Surveyor *surveyor) {
        static const char *const manifests[] = { "artisan", "composer.json", "package.json" };
        const char *name = filename_base(surveyor->root);
        const char *parent = pool_parent(&surveyor->pool, surveyor->root);
        for (size_t i = 0; i < ELEMENTS(manifests); i++)
                if (access(pool_printf(&surveyor->pool, "%s/%s", parent, manifests[i]), F_OK) == 0)
                        return true;
        return streq(name, "public") && folder_check(pool_printf(&surveyor->pool, "%s/storage", parent)) == 0;
}

static void visit(const SiteEntry *entry, void *userdata) {
        Surveyor *surveyor = userdata;
        if (entry->kind == ENTRY_LINK)
                take_link(surveyor, entry);
        else if (entry->kind == ENTRY_FOLDER && surveyor->is_php)
                read_htaccess(surveyor, entry);
        else if (entry->kind == ENTRY_FILE && !surveyor->has_other_php)
                surveyor->has_other_php = file_rules_deny(&surveyor->other_php, entry->path);
        else if (entry->kind == ENTRY_CIRCLE)
                take_circle(surveyor, entry);
        else if (entry->kind == ENTRY_UNREADABLE && surveyor->is_php)
                note_unread(surveyor,
                            pool_printf(&surveyor->pool, "any in the folders of %s, which cannot be listed",
                                        entry->disk_path));
}

int site_survey(SiteSurvey *survey, const char *root, bool is_php, Error *error) {
        CLEANUP(surveyor_release) Surveyor surveyor = { .survey = survey, .is_php = is_php };
        surveyor.root = pool_real_path(&surveyor.pool, root);
        if (root_lies_in_project(&surveyor))
                admit_links(&surveyor, "..", "a project around the root");

        /* Apache runs or refuses these, and lull would send them as they are. */
        int r = is_php ? file_rules_add(&surveyor.other_php, false, "/", OTHER_PHP_PATTERN, error) : 0;
        if (r < 0)
                return r;

        r = site_walk(root, is_php ? SITE_ENTRIES_MAX : STATIC_ENTRIES_MAX, visit, &surveyor);
        if (r == -E2BIG && is_php)
                buffer_printf(&survey->guards, "\nany beyond the first %d files of %s", SITE_ENTRIES_MAX,
                              root);
        else if (r < 0 && r != -E2BIG && r != -ENOENT)
                return error_set(error, r, "cannot look through %s: %m", root);
        write_refusals(&surveyor);

        if (surveyor.n_guards > GUARDS_NAMED_MAX)
                buffer_printf(&survey->guards, "\nand %zu more", surveyor.n_guards - GUARDS_NAMED_MAX);
        if (surveyor.n_others > OTHERS_NAMED_MAX)
                buffer_printf(&survey->others, "\nand %zu more", surveyor.n_others - OTHERS_NAMED_MAX);
        surveyor.pool.failed |= survey->settings.failed || survey->guards.failed || surveyor.placed.failed ||
                                surveyor.refusals.failed;
        return pool_error(&surveyor.pool, error);
}

void site_survey_warn(const SiteSurvey *survey) {
        if (buffer_size(&survey->guards) > 0)
                report_warning(
                        "these .htaccess rules are not understood, and may be there to keep visitors out.\n"
                        "What needs an address or a password is denied to all. For the rest, see "
                        "FileAccess= in lull.conf(5).%s",
                        buffer_data(&survey->guards));
        if (buffer_size(&survey->others) > 0)
                report_warning("these .htaccess rules are not understood, and have no effect:%s",
                               buffer_data(&survey->others));
}

void site_survey_release(SiteSurvey *survey) {
        buffer_release(&survey->settings);
        file_rules_release(&survey->rules);
        buffer_release(&survey->guards);
        buffer_release(&survey->others);
}
