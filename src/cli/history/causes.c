/* Decides what a wake is to be blamed on. */
#include "cli/history/causes.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "apps/idleness.h"
#include "cli/history/agents.h"
#include "config/words.h"
#include "proto/target.h"

const char *const cause_kind_names[] = { "file", "crawler", "program", "poll", "visitor", "lull" };

/* One cause of one wake. */
typedef struct Blame {
        Cause cause;
        const Wake *wake;
        const char *target; /* the pattern or prefix that would stop it; NULL if none should */
} Blame;

/* A request that no line may stop: a visitor's, or a program's that may bring news, as a webhook does. */
typedef struct Guest {
        const char *agent, *prefix;
} Guest;

typedef struct Inquiry {
        Pool *pool;
        const Config *config;
        Blame *blames;
        Guest *guests;
        size_t count, n_guests;
} Inquiry;

static bool is_well_known(const char *path) {
        static const char *const patterns[] = { "/robots.txt", "/favicon.*", "/apple-touch-icon*.png" };
        for (size_t i = 0; i < ELEMENTS(patterns); i++)
                if (fnmatch(patterns[i], path, FNM_PATHNAME) == 0)
                        return true;
        return false;
}

/* The path as the router saw it. Of one that was cut, or has a "*", as many segments as a route can name. */
static const char *wake_prefix(Pool *pool, const Wake *wake) {
        size_t length = strlen(wake->path);
        const char *slash = length >= WAKE_PATH_MAX ? memrchr(wake->path, '/', WAKE_PATH_MAX) : NULL;
        CLEANUP(buffer_release) Buffer path = { 0 };
        if (path_normalize(wake->path, slash ? (size_t) (slash - wake->path) + 1 : length, &path) < 0)
                return "/";

        const char *text = buffer_data(&path);
        length = strcspn(text, "*");
        if (text[length])
                length = (size_t) ((const char *) memrchr(text, '/', length) - text);
        else
                length -= text[length - 1] == '/';
        return length > 0 ? pool_printf(pool, "%.*s", (int) length, text) : "/";
}

static bool config_stops(const Config *config, const Wake *wake, const char *prefix) {
        if (!config || wake->kind == WAKE_SERVER)
                return false;
        const RouteConfig *route = config_find_route(config, prefix);
        return !config_agent_wakes(config, wake->agent) || !config_path_wakes(config, prefix) || !route ||
               !route->app || route->deny || (route->file && streq(route->prefix, prefix));
}

/* Wake=no at an app's own prefix would keep everybody out. */
static bool is_front_door(const Config *config, const char *prefix) {
        const RouteConfig *route = config ? config_find_route(config, prefix) : NULL;
        if (!route || !streq(route->prefix, prefix))
                return streq(prefix, "/");
        for (const RouteConfig *other = config->routes; other < config->routes + config->n_routes; other++)
                if (other->app == route->app && other->wake && !path_after_prefix(other->prefix, prefix))
                        return streq(prefix, "/");
        return true;
}

static void inquiry_add(Inquiry *inquiry, const Wake *wake, CauseKind kind, const char *subject,
                        const char *target, bool is_stopped) {
        inquiry->blames[inquiry->count++] = (Blame){
                .cause = { kind, subject, "", .count = 1, .is_stopped = is_stopped },
                .wake = wake,
                .target = wake->kind == WAKE_SERVER ? NULL : target,
        };
}

/* Adds one or two. */
static void inquiry_take(Inquiry *inquiry, const Wake *wake) {
        if (after_prefix(wake->agent, OWN_AGENT) || after_prefix(wake->agent, "lull-drill/")) {
                inquiry_add(inquiry, wake, CAUSE_LULL, "new, set, doctor or drill", NULL, false);
                return;
        }

        Buffer name = { 0 }, pattern = { 0 };
        AgentKind agent = agent_classify(wake->agent, &name, &pattern);
        const char *who = pool_adopt(inquiry->pool, buffer_steal(&name));
        const char *match = pool_adopt(inquiry->pool, buffer_steal(&pattern));
        const char *prefix = wake_prefix(inquiry->pool, wake);
        bool stopped = config_stops(inquiry->config, wake, prefix);
        bool reads = streq(wake->method, "GET") || streq(wake->method, "HEAD");
        bool wants_file = reads && is_well_known(prefix);

        if (agent == AGENT_CRAWLER)
                inquiry_add(inquiry, wake, CAUSE_CRAWLER, who, match, stopped);
        else if (agent == AGENT_PROGRAM && !wants_file)
                inquiry_add(inquiry, wake, CAUSE_PROGRAM, who, match, stopped);

        /* A visit begins with a page. A browser that asks a sleeping app for anything else has a tab open. */
        bool polls = !wake->wants_page && !is_front_door(inquiry->config, prefix);
        if (wants_file)
                inquiry_add(inquiry, wake, CAUSE_FILE, prefix, prefix, stopped);
        else if (polls && (agent == AGENT_BROWSER || (agent == AGENT_PROGRAM && reads)))
                inquiry_add(inquiry, wake, CAUSE_POLL, prefix, prefix, stopped);
        else if (agent == AGENT_BROWSER)
                inquiry_add(inquiry, wake, CAUSE_VISITOR, prefix, NULL, stopped);

        if (!stopped && (agent == AGENT_BROWSER ? !wants_file && !polls : !reads))
                inquiry->guests[inquiry->n_guests++] = (Guest){ wake->agent, prefix };
}

static bool line_would_stop_a_guest(const Inquiry *inquiry, const Blame *blame) {
        CauseKind kind = blame->cause.kind;
        for (size_t i = 0; i < inquiry->n_guests && kind != CAUSE_FILE; i++) {
                const Guest *guest = &inquiry->guests[i];
                if (kind == CAUSE_POLL ? path_after_prefix(guest->prefix, blame->target) != NULL
                                       : agent_matches(blame->target, guest->agent))
                        return true;
        }
        return false;
}

/* A copy that the app ships and that everybody may read, or NULL. */
static const char *find_file(const Inquiry *inquiry, const Blame *blame) {
        static const char *const folders[] = { "/public", "/static", "" };
        const AppConfig *app = inquiry->config ? config_find_app(inquiry->config, blame->wake->app) : NULL;
        for (size_t i = 0; app && app->working_directory && i < ELEMENTS(folders); i++) {
                const char *file = pool_printf(inquiry->pool, "%s%s%s", app->working_directory, folders[i],
                                               blame->target);
                struct stat status;
                if (lstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & S_IROTH)
                        return file;
        }
        return NULL;
}

static const char *inquiry_advise(const Inquiry *inquiry, const Blame *blame) {
        CLEANUP(buffer_release) Buffer value = { 0 };
        Buffer lines = { 0 };
        CauseKind kind = blame->cause.kind;
        const char *file = kind == CAUSE_FILE ? find_file(inquiry, blame) : NULL;
        if (kind == CAUSE_CRAWLER || kind == CAUSE_PROGRAM) {
                buffer_append_text(&lines, "[Server]\nNoWakeAgents=");
                word_write(blame->target, &value);
        } else {
                buffer_append_text(&lines, "[Route ");
                path_encode(blame->target, &lines);
                buffer_append_text(&lines, "]\n");
                if (kind == CAUSE_FILE && !file)
                        buffer_append_text(
                                &lines,
                                "# Better than 503: save a copy, and write File=/its/path instead.\n");
                buffer_append_text(&lines, file ? "File=" : "Wake=no");
                if (file)
                        word_write(file, &value);
        }

        /* A word's escapes are the same as these. */
        buffer_append_printable(&lines, buffer_data(&value), buffer_size(&value));
        buffer_append_char(&lines, '\n');
        lines.failed |= value.failed;
        return pool_adopt(inquiry->pool, buffer_steal(&lines));
}

static int compare_blames(const void *left, const void *right) {
        const Blame *a = left, *b = right;
        if (a->cause.kind != b->cause.kind)
                return (int) a->cause.kind - (int) b->cause.kind;
        int order = strcmp(a->cause.subject, b->cause.subject);
        if (order != 0)
                return order;
        return a->target && b->target ? strcmp(a->target, b->target) : !a->target - !b->target;
}

static int compare_counts(const void *left, const void *right) {
        const Blame *a = left, *b = right;
        if (a->cause.count != b->cause.count)
                return a->cause.count > b->cause.count ? -1 : 1;
        return compare_blames(left, right);
}

static void inquiry_sum_up(Inquiry *inquiry) {
        Blame *blames = inquiry->blames;
        qsort(blames, inquiry->count, sizeof(Blame), compare_blames);
        size_t kept = 0;
        for (size_t i = 0; i < inquiry->count; i++) {
                if (kept > 0 && compare_blames(&blames[kept - 1], &blames[i]) == 0) {
                        blames[kept - 1].cause.count++;
                        blames[kept - 1].cause.is_stopped &= blames[i].cause.is_stopped;
                } else
                        blames[kept++] = blames[i];
        }
        inquiry->count = kept;
        qsort(blames, kept, sizeof(Blame), compare_counts);
}

int causes_find(History *history, const Config *config, Causes *causes) {
        CLEANUP(freep) Blame *blames = calloc(2 * history->n_wakes + 1, sizeof(Blame));
        CLEANUP(freep) Guest *guests = calloc(history->n_wakes + 1, sizeof(Guest));
        if (!blames || !guests)
                return -ENOMEM;
        Inquiry inquiry = { &history->pool, config, .blames = blames, .guests = guests };
        for (size_t i = 0; i < history->n_wakes; i++)
                inquiry_take(&inquiry, &history->wakes[i]);
        inquiry_sum_up(&inquiry);

        causes->count = MIN(inquiry.count, CAUSES_MAX);
        for (size_t i = 0; i < causes->count; i++) {
                Cause *cause = &causes->items[i];
                *cause = blames[i].cause;
                if (!blames[i].target || cause->is_stopped)
                        continue;
                cause->is_spared = line_would_stop_a_guest(&inquiry, &blames[i]);
                if (!cause->is_spared)
                        cause->lines = inquiry_advise(&inquiry, &blames[i]);
        }
        return history->pool.failed ? -ENOMEM : 0;
}

void causes_write_config(const Causes *causes, Buffer *out) {
        static const char server[] = "[Server]\n";
        const Cause *end = causes->items + causes->count;
        size_t start = buffer_size(out);
        for (const Cause *cause = causes->items; cause < end; cause++) {
                const char *line = after_prefix(cause->lines, server);
                if (line)
                        buffer_printf(out, "%s%s", buffer_size(out) == start ? server : "", line);
        }
        for (const Cause *cause = causes->items; cause < end; cause++)
                if (cause->lines[0] && !after_prefix(cause->lines, server))
                        buffer_printf(out, "%s%s", buffer_size(out) == start ? "" : "\n", cause->lines);
}
