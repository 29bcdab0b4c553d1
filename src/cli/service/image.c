/* Fetches and describes images, and keeps those that releases name. */
#include "cli/service/image.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "cli/common/stream.h"
#include "cli/common/terminal.h"
#include "cli/host/account.h"
#include "cli/host/podman.h"
#include "cli/host/tree.h"
#include "cli/service/layout.h"
#include "proto/syntax.h"

#define RELEASES_HOME "/var/lib/lull-releases"
#define RUNTIME_HOME "/run/lull"
#define RELEASE_FILE "image"
#define HEADING "lull image 1\n"
#define HEXADECIMAL "0123456789abcdef"

/* Whoever built the image chose these values. %q keeps each on its line. */
#define DESCRIPTION                                                                        \
        "id={{printf \"%q\" .ID}}\n"                                                       \
        "stop-signal={{printf \"%q\" .Config.StopSignal}}\n"                               \
        "{{range $port, $_ := .Config.ExposedPorts}}port={{printf \"%q\" $port}}\n{{end}}" \
        "{{range $path, $_ := .Config.Volumes}}volume={{printf \"%q\" $path}}\n{{end}}"

/* systemd and shadow hand out no ids from here to the end of the positive ones. */
#define FIRST_RANGE 0x70000000U
#define RANGES 4094U

enum {
        ID_LENGTH = 64,
        SHORT_ID_LENGTH = 12,
        REFERENCE_MAX = 1024,
        VOLUME_FOLDER_MAX = 240,
};

const char *image_link_path(Pool *pool, const char *service) {
        return pool_printf(pool, RELEASES_HOME "/%s/current", service);
}

const char *image_release_path(Pool *pool, const char *service, const char *release) {
        return pool_printf(pool, RELEASES_HOME "/%s/releases/%s", service, release);
}

const char *image_socket_path(Pool *pool, const char *service) {
        return pool_printf(pool, RUNTIME_HOME "/%s.container/socket", service);
}

const char *image_network_path(Pool *pool, const char *service) {
        return pool_printf(pool, RUNTIME_HOME "/%s.container/network", service);
}

const char *image_volumes_path(Pool *pool, const char *service) {
        return pool_printf(pool, RUNTIME_HOME "/%s.container/volumes", service);
}

const char *image_slice(Pool *pool, const char *service) {
        Buffer name = { 0 };
        buffer_append_text(&name, "system-");
        for (; *service; service++)
                if (*service == '-')
                        buffer_append_text(&name, "\\x2d");
                else
                        buffer_append_char(&name, *service);
        buffer_append_text(&name, ".container.slice");
        return pool_adopt(pool, buffer_steal(&name));
}

int image_find_first_id(const char *service, uid_t *first_id, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        Account account;
        int r = account_find(&pool, layout_account_name(&(Layout){ .pool = &pool, .name = service }),
                             &account, error);
        if (r < 0)
                return r;
        if (account.uid >= RANGES)
                return error_set(error, -ERANGE,
                                 "the account %s has the id %u, and containers need one below %u",
                                 account.name, account.uid, RANGES);
        *first_id = FIRST_RANGE + account.uid * CONTAINER_IDS;
        return 0;
}

const char *image_read_reference(Pool *pool, const char *value) {
        for (const char *at = value; *at; at++)
                if (!is_alphanumeric(*at) && !is_one_of(*at, "._-/:@+[]"))
                        return NULL;
        return is_alphanumeric(value[0]) && strlen(value) <= REFERENCE_MAX ? value : NULL;
}

/* A colon would start the options of Podman's --volume. The path is also to be the name of a folder. */
const char *volume_read_path(Pool *pool, const char *value) {
        const char *path = pool_adopt(pool, filename_absolute("/", value));
        if (value[0] != '/' || streq(path, "/") || strstr(pool_printf(pool, "%s/", path), "/../"))
                return NULL;
        size_t folder_length = 0;
        for (const char *at = path; *at; at++) {
                if ((unsigned char) *at < ' ' || is_one_of(*at, ":\\\""))
                        return NULL;
                folder_length += is_one_of(*at, "-%") ? strlen("%2d") : 1;
        }
        return folder_length <= VOLUME_FOLDER_MAX ? path : NULL;
}

/* "", "3", "QUIT", "SIGQUIT" or "SIGRTMIN+3". Returns 0 for anything else. */
static int parse_signal(const char *text) {
        uint64_t number = 0;
        if (text[0] == '\0')
                return SIGTERM;
        if (parse_number(text, &number) >= 0)
                return number < NSIG ? (int) number : 0;
        if (strncasecmp(text, "SIG", strlen("SIG")) == 0)
                text += strlen("SIG");
        const char *offset = after_prefix(text, "RTMIN+");
        if (offset && parse_number(offset, &number) >= 0 && number <= (uint64_t) (SIGRTMAX - SIGRTMIN))
                return SIGRTMIN + (int) number;
        for (int signal = 1; signal < NSIG; signal++)
                if (sigabbrev_np(signal) && strcaseeq(sigabbrev_np(signal), text))
                        return signal;
        return 0;
}

static int take_port(Pool *pool, Image *image, const char *value) {
        size_t digits = strspn(value, "0123456789");
        if (digits == 0 || (value[digits] != '\0' && !strcaseeq(value + digits, "/tcp")))
                return 0;
        return strings_add(&image->ports, pool_printf(pool, "%.*s", (int) digits, value));
}

static int take_volume(Pool *pool, Image *image, const char *value, Error *error) {
        const char *path = volume_read_path(pool, pool_printf(pool, "/%s", value + strspn(value, "/")));
        if (!path)
                return error_set(error, -EINVAL, "the image's VOLUME \"%s\" is no plain path", value);
        if (image->volumes.count == VOLUMES_MAX)
                return error_set(error, -E2BIG, "the image has more than %d volumes", VOLUMES_MAX);
        if (!strings_contain(&image->volumes, path) && strings_add(&image->volumes, path) < 0)
                return error_set(error, -ENOMEM, "%m");
        return 0;
}

/* A key that this version does not know is skipped. */
static int take_line(Pool *pool, Image *image, const char *key, const char *value, Error *error) {
        if (streq(key, "id"))
                image->id = value;
        else if (streq(key, "reference"))
                image->reference = value;
        else if (streq(key, "volume"))
                return take_volume(pool, image, value, error);
        else if (streq(key, "port") && take_port(pool, image, value) < 0)
                return error_set(error, -ENOMEM, "%m");
        else if (streq(key, "stop-signal") && (image->stop_signal = parse_signal(value)) == 0)
                return error_set(error, -EINVAL, "the image's STOPSIGNAL is \"%s\", which is no signal",
                                 value);
        return 0;
}

static int image_move(Image *to, Image *from) {
        *to = *from;
        *from = (Image){ 0 };
        return 0;
}

static int image_parse(Pool *pool, const char *text, Image *result, Error *error) {
        CLEANUP(image_release) Image image = { .text = text, .stop_signal = SIGTERM };
        const char *line = after_prefix(text, HEADING);
        while (line && *line) {
                const char *end = strchrnul(line, '\n');
                const char *value = strstr(line, "=\"");
                if (!value || value + strlen("=\"") >= end || end[-1] != '"' || *end == '\0')
                        break;
                const char *key = pool_printf(pool, "%.*s", (int) (value - line), line);
                value += strlen("=\"");
                int r = take_line(pool, &image, key,
                                  pool_printf(pool, "%.*s", (int) (end - 1 - value), value), error);
                if (r < 0)
                        return r;
                line = end + 1;
        }
        if (!line || *line || !image.reference || !image.id || strlen(image.id) != ID_LENGTH ||
            strspn(image.id, HEXADECIMAL) != ID_LENGTH)
                return error_set(error, -EBADMSG,
                                 "the description of the image is damaged, or of another version");
        int r = pool_error(pool, error);
        return r < 0 ? r : image_move(result, &image);
}

int image_read(Pool *pool, const char *folder, Image *image, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        const char *path = pool_printf(pool, "%s/" RELEASE_FILE, folder);
        int r = file_read(path, 64 * KIB, &text, error);
        if (r < 0)
                return r;
        r = image_parse(pool, pool_adopt(pool, buffer_steal(&text)), image, error);
        return r < 0 ? error_set(error, r, "%s: %s", path, error->text) : 0;
}

const char *image_live_reference(Pool *pool, const char *service) {
        CLEANUP(image_release) Image live = { 0 };
        Error ignored;
        return image_read(pool, image_link_path(pool, service), &live, &ignored) < 0 ? IMAGE_UNKNOWN
                                                                                     : live.reference;
}

/* The folder may be the word of an app, which must not choose what root reads. */
const char *image_describe_release(Pool *pool, const char *service, const char *folder) {
        if (!service || !folder)
                return NULL;
        CLEANUP(image_release) Image image = { 0 };
        Error ignored;
        const char *own = image_release_path(pool, service, filename_base(folder));
        if (!streq(pool_real_path(pool, own), folder) || image_read(pool, own, &image, &ignored) < 0)
                return NULL;
        return pool_printf(pool, "%s (%.*s)", image.reference, SHORT_ID_LENGTH, image.id);
}

void image_release(Image *image) {
        strings_release(&image->ports);
        strings_release(&image->volumes);
        *image = (Image){ 0 };
}

static int describe(Pool *pool, const char *which, const char *reference, Image *image, Error *error) {
        const char *lines = NULL;
        int r = podman_ask(pool, (const char *[]){ "image", "inspect", "--format=" DESCRIPTION, which, NULL },
                           &lines, error);
        if (r < 0)
                return r;
        return image_parse(pool, pool_printf(pool, HEADING "reference=\"%s\"\n%s\n", reference, lines), image,
                           error);
}

int image_inspect(Pool *pool, const char *reference, Image *image, Error *error) {
        return describe(pool, reference, reference, image, error);
}

/* An id and a digest never come to mean another image, and what was built here is in no registry. */
static bool is_settled(Pool *pool, const Image *local) {
        const char *reference = local->reference;
        if (strchr(reference, '@') || after_prefix(reference, "sha256:") ||
            after_prefix(local->id, reference) || after_prefix(reference, "localhost/"))
                return true;
        CLEANUP(image_release) Image built = { 0 };
        Error ignored;
        return image_inspect(pool, pool_printf(pool, "localhost/%s", reference), &built, &ignored) >= 0 &&
               streq(built.id, local->id);
}

int image_fetch(Pool *pool, const char *reference, const char *live, Image *image, Error *error) {
        CLEANUP(image_release) Image local = { 0 };
        Error absence;
        int found = image_inspect(pool, reference, &local, &absence);
        if (found >= 0 && is_settled(pool, &local))
                return image_move(image, &local);
        if (found < 0 && found != -EIO)
                return error_set(error, found, "%s", absence.text);
        if (found < 0 && after_prefix(reference, "localhost/"))
                return error_set(error, found,
                                 "%s\nIt must be among root's images: see `sudo podman images`.",
                                 absence.text);

        const char *id = NULL;
        int r = podman_show(pool, (const char *[]){ "pull", reference, NULL }, &id, error);
        if (r >= 0 && strchr(id, '\n'))
                return error_set(error, -EINVAL, "%s holds several images; name one of them", reference);
        if (r >= 0)
                return describe(pool, id, reference, image, error);
        if (found < 0 || (live && streq(live, local.id)))
                return error_set(error, r, "cannot pull %s: %s", reference, error->text);
        report_warning("cannot pull %s, so this takes the copy that is here already.", reference);
        return image_move(image, &local);
}

bool image_is_present(const Image *image) {
        Error ignored;
        return podman_do((const char *[]){ "image", "exists", image->id, NULL }, &ignored) >= 0;
}

bool image_has_moved_from(const Image *live, const Image *next, const char *port) {
        if (live->id && !strings_contain(&live->ports, port))
                return false;
        return next->ports.count > 0 && !strings_contain(&next->ports, port);
}

const char *image_describe_list(Pool *pool, const Strings *list) {
        const char *text = "";
        for (size_t i = 0; i < list->count; i++)
                text = pool_printf(pool, "%s%s%s", text, i > 0 ? ", " : "", list->items[i]);
        return text;
}

const char *image_find_dropped_volume(const Image *live, const Image *next, const Strings *volumes) {
        for (size_t i = 0; i < live->volumes.count; i++) {
                const char *path = live->volumes.items[i];
                if (!strings_contain(&next->volumes, path) && !strings_contain(volumes, path))
                        return path;
        }
        return NULL;
}

static bool looks_like_database(const char *path) {
        static const char *const passing[] = { "/etc/*", "/run/*", "*/tmp/*", "*[Cc]ache*" };
        static const char *const databases[] = { "*.db",  "*.db3", "*.sqlite",     "*.sqlite3",
                                                 "*.mdb", "*.rdb", "*/PG_VERSION", "*/ibdata1" };
        for (size_t i = 0; i < ELEMENTS(passing); i++)
                if (fnmatch(passing[i], path, 0) == 0)
                        return false;
        for (size_t i = 0; i < ELEMENTS(databases); i++)
                if (fnmatch(databases[i], path, 0) == 0)
                        return true;
        return false;
}

/* Podman gives a line "A PATH" for each file that was added, and "C PATH" for one that was changed. The app
 * chooses those paths, and only one that is plain text may be shown. */
const char *image_find_unkept_database(Pool *pool, const char *service) {
        const char *lines = "";
        Error ignored;
        (void) podman_ask(
                pool, (const char *[]){ "container", "diff", pool_printf(pool, "lull-%s", service), NULL },
                &lines, &ignored);
        while (*lines) {
                CLEANUP(pool_release) Pool scratch = { 0 };
                int length = (int) strcspn(lines, "\n");
                const char *line = pool_printf(&scratch, "%.*s", length, lines);
                const char *path = is_one_of(line[0], "AC") && line[1] == ' ' ? line + 2 : "";
                if (looks_like_database(path) && volume_read_path(&scratch, path))
                        return pool_printf(pool, "%s", path);
                lines += length + (lines[length] == '\n');
        }
        return NULL;
}

/* A volume is filled only once, so one that held the app's code would keep it from every update. */
const char *image_cure_unkept(Pool *pool, const char *service, const char *file) {
        const char *folder = volume_read_path(pool, pool_parent(pool, file));
        if (!folder)
                return "have the app put it into a volume";
        return pool_printf(
                pool,
                "`lull set %s --volume %s`, or if the app's code is there too, have the app put it into a volume",
                service, pool_shell_word(pool, folder));
}

static const char *pod_name(Pool *pool, const char *service) {
        return pool_printf(pool, "lull-%s.images", service);
}

static const char *pin_name(Pool *pool, const char *service, const char *id) {
        return pool_printf(pool, "lull-%s.image.%.*s", service, SHORT_ID_LENGTH, id);
}

/* Podman prunes no image that a container uses, and no container of a pod that has never been started. */
int image_pin(const char *service, const char *id, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        const char *pod = pod_name(&pool, service);
        const char *name = pin_name(&pool, service, id);
        if (podman_do((const char *[]){ "container", "exists", name, NULL }, error) >= 0)
                return 0;
        int r = podman_do((const char *[]){ "pod", "exists", pod, NULL }, error);
        if (r < 0)
                r = podman_do((const char *[]){ "pod", "create", "--infra=false", "--share=none",
                                                "--share-parent=false", "--name", pod, NULL },
                              error);
        if (r < 0)
                return r;
        return podman_do((const char *[]){ "create", "--pod", pod, "--name", name, "--pull=never",
                                           "--network=none", "--image-volume=ignore", "--no-healthcheck",
                                           "--entrypoint=/keeps-the-image-for-lull", id, NULL },
                         error);
}

int image_begin_release(const char *service, const Image *image, ReleaseStore *store, Error *error) {
        int r = release_store_begin(store, error);
        if (r < 0)
                return r;
        size_t size = strlen(image->text);
        CLEANUP(closep)
        int file = openat(store->fd, RELEASE_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
        if (file < 0 || write_all(file, image->text, size) < 0 || fchmod(file, 0644) < 0 || fsync(file) < 0 ||
            fchmod(store->fd, 0755) < 0 || fsync(store->fd) < 0 || fsync(store->folder) < 0)
                return error_set(error, negative_errno(), "cannot write %s/" RELEASE_FILE ": %m",
                                 store->path);
        return image_pin(service, image->id, error);
}

static int list_needed_pins(Pool *pool, const char *service, Strings *pins, Error *error) {
        const char *path = image_release_path(pool, service, "");
        CLEANUP(closedirp) DIR *releases = opendir(path);
        if (!releases)
                return error_set(error, negative_errno(), "cannot read %s: %m", path);
        for (const struct dirent *entry; (entry = readdir(releases));) {
                CLEANUP(image_release) Image image = { 0 };
                Error ignored;
                if (image_read(pool, image_release_path(pool, service, entry->d_name), &image, &ignored) >=
                            0 &&
                    strings_add(pins, pin_name(pool, service, image.id)) < 0)
                        return error_set(error, -ENOMEM, "%m");
        }
        return pool_error(pool, error);
}

int image_unpin_unused(const char *service, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(strings_release) Strings needed = { 0 };
        const char *prefix = pin_name(&pool, service, "");
        const char *names = NULL;
        int r = list_needed_pins(&pool, service, &needed, error);
        if (r >= 0)
                r = podman_ask(&pool,
                               (const char *[]){ "ps", "--all", "--format={{.Names}}", "--filter",
                                                 pool_printf(&pool, "name=^%s", prefix), NULL },
                               &names, error);
        while (r >= 0 && *names) {
                int length = (int) strcspn(names, "\n");
                const char *name = pool_printf(&pool, "%.*s", length, names);
                if (after_prefix(name, prefix) && !strings_contain(&needed, name))
                        r = podman_do((const char *[]){ "rm", "--ignore", name, NULL }, error);
                names += length + (names[length] == '\n');
        }
        return r;
}

/* Never with what is below its entries: the volumes are mounted there. */
static void remove_runtime_folder(const char *path) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(closedirp) DIR *folder = opendir(path);
        for (const char *name; folder && (name = folder_next_name(folder));) {
                const char *inside = pool_printf(&pool, "%s/%s", path, name);
                (void) umount2(inside, MNT_DETACH | UMOUNT_NOFOLLOW);
                (void) remove(inside);
        }
        (void) rmdir(path);
}

int image_forget_all(const char *service, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(closep) int home = open(RELEASES_HOME, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (home < 0 || faccessat(home, service, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
                return 0;

        remove_runtime_folder(pool_parent(&pool, image_network_path(&pool, service)));

        /* Without Podman, there is nothing to unpin. */
        int r = podman_do(
                (const char *[]){ "pod", "rm", "--force", "--ignore", pod_name(&pool, service), NULL },
                error);
        return r < 0 && r != -ENOENT ? r : tree_remove(home, service, error);
}
