/* Finds and classifies the .htaccess files on the way to a path. */
#include "backend/closed-folders.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "backend/apache-screen.h"
#include "backend/locate.h"
#include "backend/warn-once.h"

#define CURES \
        "let Apache serve the site with `lull set %s --htaccess apache`, or set Htaccess=ignore in [Route %s]"

enum {
        VERDICTS = 128,
};

/* A file is read again only when it has changed, or has lost its place to another. */
typedef struct Verdict {
        dev_t device;
        ino_t inode;
        struct timespec changed;
        bool is_root;
        Htaccess htaccess;
} Verdict;

static Verdict verdicts[VERDICTS];

static bool verdict_is_for(const Verdict *verdict, const struct stat *status, bool is_root) {
        return verdict->device == status->st_dev && verdict->inode == status->st_ino &&
               verdict->changed.tv_sec == status->st_ctim.tv_sec &&
               verdict->changed.tv_nsec == status->st_ctim.tv_nsec && verdict->is_root == is_root;
}

static int file_classify(int folder, const char *name, size_t size, bool is_root, Htaccess *result) {
        CLEANUP(closep) int fd = openat(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (fd < 0)
                return negative_errno();
        CLEANUP(freep) char *data = malloc(size + 1);
        if (!data)
                return -ENOMEM;
        ssize_t n = read(fd, data, size + 1);
        if (n < 0)
                return negative_errno();
        return (size_t) n > size ? -EFBIG : htaccess_classify(data, (size_t) n, is_root, result);
}

/* `status` is from before the file is read, so a change in between leads to another reading. */
static int file_classify_once(int folder, const char *name, const struct stat *status, bool is_root,
                              Htaccess *result) {
        if (!S_ISREG(status->st_mode))
                return -EINVAL;
        if ((uint64_t) status->st_size > HTACCESS_SIZE_MAX)
                return -EFBIG;

        Verdict *verdict = &verdicts[status->st_ino % VERDICTS];
        if (verdict_is_for(verdict, status, is_root)) {
                *result = verdict->htaccess;
                return 0;
        }
        bool settled = change_has_settled(&status->st_ctim);
        int r = file_classify(folder, name, (size_t) status->st_size, is_root, result);
        if (r >= 0 && settled)
                *verdict = (Verdict){ status->st_dev, status->st_ino, status->st_ctim, is_root, *result };
        return r;
}

int folder_read_htaccess(const Root *root, const char *folder, bool is_root, Htaccess *result) {
        char path[PATH_MAX + sizeof("/.htaccess")];
        (void) snprintf(path, sizeof(path), "%s/.htaccess", folder);
        const char *name = path + 1;

        struct stat status;
        int r = fstatat(root->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ? negative_errno() : 0;
        /* Nothing is served from a folder that cannot be searched. */
        if (r == -ENOENT || r == -ENOTDIR || r == -EACCES) {
                *result = (Htaccess){ HTACCESS_HARMLESS };
                return 0;
        }

        /* Packages link it to /etc, so it may lead anywhere. None of its text is ever shown. */
        if (r >= 0 && S_ISLNK(status.st_mode) && fstatat(root->fd, name, &status, 0) < 0)
                r = negative_errno();
        if (r >= 0) {
                trail_mark_found(root->trail, root->path, path, &status);
                r = file_classify_once(root->fd, name, &status, is_root, result);
        }
        if (r >= 0 || error_is_shortage(r))
                return r;

        /* Apache passes over a link that leads nowhere, but it may be the sandbox that hides the target. */
        trail_spoil(root->trail);
        *result = HTACCESS_UNREADABLE;
        result->guards_all = r != -ENOENT;
        return 0;
}

static bool route_heeds_htaccess(const RouteConfig *route) {
        return route->root && !route->deny && !route_is_apaches(route) &&
               route->htaccess == HTACCESS_MODE_DENY;
}

static bool file_rules_name(const FileRules *rules, const char *folder) {
        for (size_t i = 0; i < rules->count; i++)
                if (streq(rules->items[i].folder, folder[0] ? folder : "/"))
                        return true;
        return false;
}

static void describe_rules(Error *error, const Root *root, const char *folder, const Htaccess *htaccess) {
        if (htaccess->line > 0)
                error_format(error, 0, "%s%s/.htaccess:%u has a rule that only Apache can follow", root->path,
                             folder, htaccess->line);
        else
                error_format(error, 0,
                             "%s%s/.htaccess is not a text file of at most 1M that this service can read",
                             root->path, folder);
}

static int folder_check_one(const RouteConfig *route, const Root *root, const char *folder, bool is_root) {
        if (file_rules_name(&route->file_rules, folder))
                return HTACCESS_HARMLESS;
        Htaccess htaccess = { 0 };
        int r = folder_read_htaccess(root, folder, is_root, &htaccess);
        if (r < 0)
                return r;
        if (htaccess.effect == HTACCESS_DENIES && !folder[0])
                warn_once("%s/.htaccess denies all of Root=; to serve it, set Htaccess=ignore in [Route %s]",
                          route->root, route->prefix);
        if (htaccess.effect != HTACCESS_RULES)
                return (int) htaccess.effect;

        bool closes = !is_root || htaccess.guards_all;
        Error cause;
        describe_rules(&cause, root, folder, &htaccess);
        warn_once("%s, %s; " CURES, cause.text, closes ? "so its folder is closed" : "and it has no effect",
                  route->owner->service, route->prefix);
        return closes ? HTACCESS_RULES : HTACCESS_HARMLESS;
}

int folders_check_path(const RouteConfig *route, Root *root, const char *path) {
        if (!route_heeds_htaccess(route))
                return HTACCESS_HARMLESS;

        char folder[PATH_MAX];
        struct stat top = { 0 }, status;
        int strongest = HTACCESS_HARMLESS;
        for (size_t length = 0; length < sizeof(folder); length += 1 + strcspn(path + length + 1, "/")) {
                *(char *) mempcpy(folder, path, length) = '\0';
                int r = fstatat(root->fd, length > 0 ? folder + 1 : "", &status, AT_EMPTY_PATH);
                if (r < 0 && error_is_shortage(-errno))
                        return negative_errno();
                if (r < 0 || !S_ISDIR(status.st_mode))
                        break;
                if (length == 0)
                        top = status;

                /* The folder changes when it gains an .htaccess. A link such as en -> . leads to the root. */
                trail_mark_found(root->trail, root->path, folder, &status);
                r = folder_check_one(route, root, folder,
                                     status.st_dev == top.st_dev && status.st_ino == top.st_ino);
                if (r < 0 || r >= HTACCESS_DENIES)
                        return r;
                strongest = MAX(strongest, r);
                if (!path[length] || !path[length + 1])
                        break;
        }
        return strongest;
}

bool folder_is_closed(const RouteConfig *route, const char *folder, unsigned *line) {
        CLEANUP(root_close) Root root = ROOT_CLOSED;
        Htaccess htaccess = { 0 };
        if (!route_heeds_htaccess(route) || file_rules_name(&route->file_rules, folder) ||
            root_open(&root, route->root, true) < 0 ||
            folder_read_htaccess(&root, folder, false, &htaccess) < 0)
                return false;
        *line = htaccess.line;
        return htaccess.effect == HTACCESS_RULES;
}

static int route_check_root(const RouteConfig *route, const Root *root, Error *error) {
        Htaccess htaccess = { 0 };
        if (file_rules_name(&route->file_rules, "") || folder_read_htaccess(root, "", true, &htaccess) < 0 ||
            htaccess.effect != HTACCESS_RULES)
                return 0;
        describe_rules(error, root, "", &htaccess);
        return error_set(error, -EINVAL, "%s; " CURES, error->text, route->owner->service, route->prefix);
}

static int route_check_named(const RouteConfig *route, const Root *root, Error *error) {
        for (size_t i = 0; i < route->file_rules.count; i++) {
                const char *named = route->file_rules.items[i].folder;
                const char *folder = streq(named, "/") ? "" : named;
                Htaccess htaccess = { 0 };
                if (folder_read_htaccess(root, folder, !folder[0], &htaccess) >= 0 &&
                    htaccess.effect != HTACCESS_HARMLESS)
                        return error_set(
                                error, -EINVAL,
                                "%s%s/.htaccess is left to the FileAccess= lines for its folder, which "
                                "may let more through. If lull wrote those, `lull set %s` replaces "
                                "them; if they are yours, remove them or set Htaccess=ignore in [Route %s]",
                                route->root, folder, route->owner->service, route->prefix);
        }
        return 0;
}

/* A root that cannot be opened serves nothing, and is reported elsewhere. */
int folders_check_root(const RouteConfig *route, const char *path, Error *error) {
        CLEANUP(root_close) Root root = ROOT_CLOSED;
        if (!route_heeds_htaccess(route) || root_open(&root, path, true) < 0)
                return 0;
        return route_check_root(route, &root, error);
}

int folders_check_all(const Config *config, Error *error) {
        for (const RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++) {
                CLEANUP(root_close) Root root = ROOT_CLOSED;
                if (!route_heeds_htaccess(route) || root_open(&root, route->root, true) < 0)
                        continue;
                int r = route_check_named(route, &root, error);
                if (r >= 0)
                        r = route_check_root(route, &root, error);
                if (r < 0)
                        return r;
        }
        return 0;
}
