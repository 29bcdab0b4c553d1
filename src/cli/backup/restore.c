/* lull restore: unpacks an archive, checks it against its manifest and the host, and brings its services
 * back. */
#include <fcntl.h>
#include <mntent.h>

#include "base/filesystem.h"
#include "cli/backup/farewell.h"
#include "cli/backup/files.h"
#include "cli/backup/inventory.h"
#include "cli/backup/manifest.h"
#include "cli/backup/recovery.h"
#include "cli/backup/revival.h"
#include "cli/backup/revivals.h"
#include "cli/backup/unpacked.h"
#include "cli/backup/work.h"
#include "cli/common/progress.h"
#include "cli/common/stream.h"
#include "cli/common/template.h"
#include "cli/common/terminal.h"
#include "cli/common/tool.h"
#include "cli/host/archive.h"
#include "cli/host/untrusted.h"
#include "cli/service/claim.h"
#include "cli/service/enter.h"
#include "cli/service/image.h"
#include "cli/site/programs.h"
#include "cli/templates.h"
#include "cli/verbs.h"

/* A backup at the other end of a pipe sends nothing until it has copied all. */
#define SILENCE_MAX (12 * 3600 * SECOND)

enum {
        OPTION_FORCE = OPTION_LONG_ONLY,
        OPTION_UNDO,
        OPTION_USER,
};

static const struct option options[] = {
        { "config", required_argument, NULL, 'c' }, { "force", no_argument, NULL, OPTION_FORCE },
        { "help", no_argument, NULL, 'h' },         { "undo", required_argument, NULL, OPTION_UNDO },
        { "user", no_argument, NULL, OPTION_USER }, { 0 },
};

static const char help[] =
        "Usage: lull restore FILE|- [NAME]... [--force]\n"
        "       lull restore --undo NAME\n"
        "       lull restore -c FILE APP\n\n"
        "Makes the services of an archive from `lull backup` anew, with their data, and proves each with\n"
        "a request. It first checks that the archive is whole, and that this host has the programs and\n"
        "the room. A service that fails is put back as it was.\n\n"
        "  --force               Replace a service that exists, and keep what it had\n"
        "  --undo NAME           Take back a restore that was killed; systemd does that by itself\n"
        "  -c, --config FILE     Only run ExecRestore= of this file's APP, as yourself\n"
        "  --user                The services are those of your own systemd\n";

typedef struct Restore {
        Pool pool;
        bool user, force;
        Strings names; /* those that were asked for; none means all */
        const char *home;
        Work work;
        sd_bus *bus;

        uint64_t size; /* so far */
        Facts manifest;
        ArchivedService *services; /* NULL until the manifest has come */
        size_t n_services;
} Restore;

static void restore_release(Restore *restore) {
        lineup_release(restore->services, restore->n_services);
        facts_release(&restore->manifest);
        sd_bus_flush_close_unref(restore->bus);
        work_close(&restore->work);
        strings_release(&restore->names);
        pool_release(&restore->pool);
}

static ArchivedService *find_service(const Restore *restore, const char *name) {
        for (size_t i = 0; i < restore->n_services; i++)
                if (streq(restore->services[i].layout.name, name))
                        return &restore->services[i];
        return NULL;
}

static int choose_services(Restore *restore, Error *error) {
        Pool *pool = &restore->pool;
        if (!facts_find(&restore->manifest, "scope", restore->user ? "user" : "system"))
                return error_set(error, -EINVAL, "the archive was made %s --user, so restore it likewise",
                                 restore->user ? "without" : "with");
        restore->services = pool_allocate(pool, (restore->manifest.count + 1) * sizeof(ArchivedService));
        if (!restore->services)
                return pool_error(pool, error);

        const char *all = "";
        FACTS_FOREACH (fact, &restore->manifest, "service") {
                const char *name = fact_word(fact, 0);
                all = pool_printf(pool, "%s%s%s", all, all[0] != '\0' ? ", " : "", name);
                if (restore->names.count > 0 && !strings_contain(&restore->names, name))
                        continue;
                ArchivedService *service = &restore->services[restore->n_services++];
                service->layout = (Layout){ .pool = pool, .name = name, .user = restore->user };
                service->section = manifest_section(&restore->manifest, fact);
                int r = layout_resolve(&service->layout, error);
                if (r < 0)
                        return r;
        }
        for (size_t i = 0; i < restore->names.count; i++)
                if (!find_service(restore, restore->names.items[i]))
                        return error_set(error, -ENOENT, "the archive has no service %s; it has %s",
                                         restore->names.items[i], all);
        return 0;
}

/* The checks of the host. */

static bool has_unit(Restore *restore, const char *unit) {
        CLEANUP(freep) char *load = NULL;
        Error ignored;
        return unit_get_text(restore->bus, unit, NULL, "Unit", "LoadState", &load, &ignored) >= 0 &&
               streq(load, "loaded");
}

/* Also one that the archive brings. */
static bool has_account(Restore *restore, const char *name) {
        Account account;
        Error ignored;
        for (size_t i = 0; i < restore->n_services; i++)
                if (facts_find(&restore->services[i].section, "account", name))
                        return true;
        return account_find(&restore->pool, name, &account, &ignored) >= 0;
}

static bool comes_with_archive(const Restore *restore, const char *path) {
        for (size_t i = 0; i < restore->n_services; i++)
                FACTS_FOREACH (folder, &restore->services[i].section, "folder")
                        if (path_is_within(path, fact_word(folder, FOLDER_PATH)))
                                return true;
        return false;
}

/* Or one under its name, which is pulled if it can be. */
static bool has_image(Restore *restore, const Fact *need) {
        CLEANUP(image_release) Image image = { 0 };
        Error error;
        if (need->words.count > 2 && image_is_present(&(Image){ .id = fact_word(need, 2) }))
                return true;
        progress_end();
        if (image_fetch(&restore->pool, fact_word(need, 1), NULL, &image, &error) >= 0)
                return true;
        report_warning("%s", error.text);
        return false;
}

static bool host_has(Restore *restore, const Fact *need) {
        const char *kind = fact_word(need, 0), *name = fact_word(need, 1);
        CLEANUP(freep) char *path = NULL;
        Error ignored;
        gid_t gid;
        if (streq(kind, "program"))
                return program_locate(name, NULL, NULL, &path, &ignored) >= 0;
        if (streq(kind, "runtime"))
                return php_locate(&path, &ignored) >= 0;
        if (streq(kind, "folder"))
                return folder_check(name) == 0 || comes_with_archive(restore, name);
        if (streq(kind, "image"))
                return has_image(restore, need);
        if (streq(kind, "unit"))
                return has_unit(restore, name);
        if (streq(kind, "account"))
                return has_account(restore, name);
        if (streq(kind, "group"))
                return group_find(name, &gid) >= 0;
        if (streq(kind, "proxy"))
                return proxy_find(name) && proxy_find_group(proxy_find(name));
        return streq(kind, "service") &&
               (find_service(restore, name) || service_exists(&restore->services[0].layout, name));
}

/* Its data would be taken from under it. */
static int check_sharers(Restore *restore, const ArchivedService *service, Error *error) {
        FACTS_FOREACH (folder, &service->section, "folder") {
                CLEANUP(strings_release) Strings names = { 0 };
                char *path = (char *) pool_real_path(&restore->pool, fact_word(folder, FOLDER_PATH));
                int r = sharers_find(&service->layout, restore->bus, &(Strings){ &path, 1 }, &names, error);
                if (r < 0)
                        return r;
                for (size_t i = 0; i < names.count; i++)
                        if (!find_service(restore, names.items[i]))
                                return error_set(error, -EEXIST,
                                                 "the service %s writes to %s too; --force replaces that "
                                                 "folder's data, and keeps what it has",
                                                 names.items[i], path);
        }
        return 0;
}

/* The mount would go along with the old data, and after the next boot it would cover the new. */
static int check_mounts(Pool *pool, const char *folder, Error *error) {
        CLEANUP(fclosep) FILE *mounts = fopen("/proc/self/mounts", "re");
        if (!mounts)
                return error_set(error, negative_errno(), "cannot read /proc/self/mounts: %m");
        const char *real = pool_real_path(pool, folder);
        for (const struct mntent *mount; (mount = getmntent(mounts));)
                if (path_is_within(mount->mnt_dir, real) && !streq(mount->mnt_dir, real))
                        return error_set(
                                error, -EBUSY,
                                "%s is mounted within %s, which a restore replaces as a whole. Unmount "
                                "it for the restore, and move its data back onto it afterwards",
                                mount->mnt_dir, folder);
        return 0;
}

static int check_place(Restore *restore, const ArchivedService *service, Error *error) {
        const Layout *layout = &service->layout;
        if (!facts_find(&service->section, "file", layout->files[FILE_CONFIG]))
                return error_set(error, -EINVAL, "its config was not at %s, where this lull looks for it",
                                 layout->files[FILE_CONFIG]);
        int r = service_recover(layout, restore->bus, error);
        if (r >= 0)
                r = claim_name(layout, restore->bus, error);
        if (r >= 0 && !restore->force)
                r = service_refuse_existing(layout, error);
        if (r >= 0)
                r = check_mounts(layout->pool, layout->state_folder, error);
        FACTS_FOREACH (folder, &service->section, "folder")
                if (r >= 0)
                        r = check_mounts(layout->pool, fact_word(folder, FOLDER_PATH), error);
        return r < 0 || restore->force ? r : check_sharers(restore, service, error);
}

static const char *describe_absence(const Restore *restore, const Fact *need) {
        if (streq(fact_word(need, 0), "service") &&
            facts_find(&restore->manifest, "service", fact_word(need, 1)))
                return "is in the archive but not here; name it too";
        return "is not in the archive and not here";
}

/* It names all that is wrong at once, since each try costs the user a transfer. */
static int check_host(Restore *restore, Error *error) {
        CLEANUP(buffer_release) Buffer problems = { 0 };
        for (const ArchivedService *service = restore->services;
             service < restore->services + restore->n_services; service++) {
                if (check_place(restore, service, error) < 0)
                        buffer_printf(&problems, "\n%s: %s", service->layout.name, error->text);
                FACTS_FOREACH (need, &service->section, "needs")
                        if (!host_has(restore, need))
                                buffer_printf(&problems, "\n%s: it needs the %s %s, which %s",
                                              service->layout.name, fact_word(need, 0), fact_word(need, 1),
                                              describe_absence(restore, need));
        }
        if (buffer_size(&problems) > 0)
                return error_set(error, -EINVAL, "this host cannot take the archive:%s",
                                 buffer_data(&problems));
        return 0;
}

/* Data is unpacked once and then renamed, unless it belongs on another disk. */
static int claim_folder(Restore *restore, Room *room, const Fact *folder, Error *error) {
        const Tally tally = folder_tally(folder);
        const char *path = fact_word(folder, FOLDER_PATH);
        while (folder_check(path) < 0 && strlen(path) > 1)
                path = pool_parent(&restore->pool, path);
        int r = room_claim(room, restore->work.fd, restore->home, &tally, error);
        CLEANUP(closep) int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (r >= 0 && fd >= 0 && !folder_shares_mount(fd, restore->home))
                r = room_claim(room, fd, path, &tally, error);
        return r;
}

/* A dump counts twice: what it replaces is dumped too. */
static int check_room(Restore *restore, Error *error) {
        Room room = { 0 };
        int r = 0;
        for (size_t i = 0; i < restore->n_services; i++) {
                const Facts *section = &restore->services[i].section;
                for (const Fact *fact = section->items; fact < section->items + section->count && r >= 0;
                     fact++) {
                        Tally tally = { .entries = 4, .room = 16 * KIB };
                        if (streq(fact->key, "dump"))
                                tally.room = 2 * fact_number(fact, 1);
                        if (streq(fact->key, "folder"))
                                r = claim_folder(restore, &room, fact, error);
                        else if (streq(fact->key, "dump") || streq(fact->key, "file"))
                                r = room_claim(&room, restore->work.fd, restore->home, &tally, error);
                }
        }
        return r;
}

/* The stream. */

/* -ENODATA while tar has not written all of it. */
static int take_manifest(Restore *restore, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = file_load(restore->work.fd, ARCHIVE_MANIFEST, MANIFEST_SIZE_MAX, &text, NULL);
        if (r < 0)
                return error_set(error, r == -ENOENT ? -ENODATA : r,
                                 "the archive has no manifest, so `lull backup` has not made it");
        r = facts_parse(&restore->manifest, &manifest_format, &text, error);
        if (r < 0)
                return error_set(error, r, "the archive's manifest %s", error->text);
        r = choose_services(restore, error);
        if (r >= 0)
                r = check_host(restore, error);
        return r < 0 ? r : check_room(restore, error);
}

/* The manifest comes first, so what is wrong with the host is found before much has been read. */
static int watch_stream(void *userdata, size_t size, Error *error) {
        Restore *restore = userdata;
        restore->size += size;
        progress_add(size);
        int r = restore->services ? 0 : take_manifest(restore, error);
        if (r < 0 && r != -ENODATA)
                return r;
        if (room_is_used_up(restore->work.fd))
                return error_set(error, -ENOSPC, "there is not enough room on the disk of %s", restore->home);
        return 0;
}

static int list_tar_arguments(Restore *restore, Strings *arguments) {
        const char *const common[] = {
                "--directory",
                restore->work.path,
                "--same-permissions",
                "--numeric-owner",
                geteuid() == 0 ? "--same-owner" : "--no-same-owner",
                "--xattrs",
                "--xattrs-include=user.*",
                "--xattrs-include=system.posix_acl_*",
        };
        int r = 0;
        for (size_t i = 0; i < ELEMENTS(common) && r >= 0; i++)
                r = strings_add(arguments, common[i]);
        if (r < 0 || restore->names.count == 0)
                return r;

        if ((r = strings_add(arguments, ARCHIVE_MANIFEST)) < 0 ||
            (r = strings_add(arguments, ARCHIVE_END)) < 0)
                return r;
        for (size_t i = 0; i < restore->names.count && r >= 0; i++)
                r = strings_add(arguments,
                                pool_printf(&restore->pool, ARCHIVE_SERVICES "/%s", restore->names.items[i]));
        return r;
}

static bool is_service_account(const char *name) {
        return after_prefix(name, ACCOUNT_PREFIX) != NULL;
}

/* An archive has the power of root. One that root has written may lie in anybody's folder. */
static int open_archive(Restore *restore, const char *path, Error *error) {
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        int r = place_find(&place, path, error);
        if (r < 0)
                return r;
        if (place.account.uid != 0 && !(S_ISREG(place.status.st_mode) && place_is_roots(&place))) {
                if (is_service_account(place.account.name) ||
                    is_service_account(user_name(&restore->pool, place.status.st_uid)))
                        return error_set(
                                error, -EPERM,
                                "a service's own account can change %s, and an archive has the power "
                                "of root; restore a copy that no app could reach",
                                path);
                return place_open(&place, path, error);
        }
        int fd = open(descriptor_path(place.fd).text, O_RDONLY | O_NOCTTY | O_CLOEXEC);
        return fd < 0 ? error_set(error, negative_errno(), "cannot read %s: %m", path) : fd;
}

static int unpack(Restore *restore, const char *path, Error *error) {
        bool is_piped = streq(path, "-");
        CLEANUP(closep) int file = is_piped ? -1 : open_archive(restore, path, error);
        if (!is_piped && file < 0)
                return file;
        int input = is_piped ? STDIN_FILENO : file;
        struct stat status;
        if (fstat(input, &status) < 0)
                return error_set(error, negative_errno(), "cannot read %s: %m", path);
        if (isatty(input))
                return error_set(error, -ENOTTY, "the input is a terminal; give a file, or add a pipe");
        CLEANUP(strings_release) Strings arguments = { 0 };
        if (list_tar_arguments(restore, &arguments) < 0)
                return error_set(error, -ENOMEM, "%m");

        progress_begin(S_ISREG(status.st_mode) ? (uint64_t) status.st_size : 0, "reading the archive");
        const ArchiveLimits limits = { .size = UINT64_MAX, .entries = UINT64_MAX, .silence = SILENCE_MAX };
        int r = archive_unpack_with(input, &limits, &(ArchiveWay){ arguments.items, watch_stream, restore },
                                    error);

        /* A name that the archive lacks has made tar fail, and the manifest tells why. */
        Error clearer;
        if (r < 0 && !restore->services && take_manifest(restore, &clearer) == -ENOENT)
                *error = clearer;
        if (r >= 0 && !restore->services)
                r = take_manifest(restore, error);
        if (r >= 0 && (restore->size % TAR_RECORD_SIZE != 0 ||
                       faccessat(restore->work.fd, ARCHIVE_END, F_OK, AT_SYMLINK_NOFOLLOW) < 0))
                return error_set(error, -EPIPE, "the archive is cut short");
        return r;
}

static int verify_services(Restore *restore, Error *error) {
        for (const ArchivedService *service = restore->services;
             service < restore->services + restore->n_services; service++) {
                CLEANUP(closep) int folder = service_open_unpacked(service, restore->work.fd, error);
                int r = folder < 0 ? folder : unpacked_verify(folder, &service->section, error);
                if (r < 0)
                        return error_set(error, r, "%s: %s", service->layout.name, error->text);
        }
        return 0;
}

/* The services. */

/* All come before any service, as one may own files in another's folder. A running service with DynamicUser=
 * has an account of the same name, which sysusers must not see. */
static int create_account(const ArchivedService *service, Error *error) {
        const Layout *layout = &service->layout;
        if (!facts_find(&service->section, "account", NULL))
                return 0;
        const Placeholder values[] = { { "NAME", layout->name },
                                       { "ACCOUNT_NAME", layout_account_name(layout) },
                                       { "STATE_FOLDER", layout->state_folder },
                                       { NULL, NULL } };
        CLEANUP(buffer_release) Buffer line = { 0 }, output = { 0 };
        template_expand(strstr(TEMPLATE_ACCOUNT, "\nu ") + 1, values, &line);
        const char *command[] = {
                "env", "SYSTEMD_NSS_DYNAMIC_BYPASS=1", "systemd-sysusers", "--inline", buffer_data(&line),
                NULL
        };
        int r = tool_run(command, &output, error);
        if (r > 0)
                return error_set(error, -EIO, "cannot create the account %s:\n%s",
                                 layout_account_name(layout), buffer_data(&output));
        return r;
}

static int restore_archive(Restore *restore, const char *path) {
        Error error;
        farewell_set("Nothing was restored.");
        int r = state_home_provide(&restore->pool, restore->user, &restore->home, &error);
        if (r >= 0)
                r = work_open(&restore->work, &restore->pool, restore->home, &error);
        if (r >= 0)
                r = manager_connect(restore->user, &restore->bus, &error);
        if (r >= 0)
                r = unpack(restore, path, &error);
        if (r >= 0)
                r = verify_services(restore, &error);
        for (size_t i = 0; i < restore->n_services && r >= 0; i++)
                r = create_account(&restore->services[i], &error);
        if (r >= 0)
                r = lineup_arrange(restore->services, restore->n_services, restore->work.fd, &error);
        progress_end();
        if (r >= 0)
                r = services_revive(restore->services, restore->n_services, restore->bus, restore->work.fd,
                                    restore->force, &error);
        progress_end();
        if (r < 0)
                return report_failure("%s\nNothing was restored.", error.text);
        return r == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int undo(Restore *restore, const char *name) {
        Layout layout = { .pool = &restore->pool, .name = name, .user = restore->user };
        Error error;
        if (layout_resolve(&layout, &error) < 0 ||
            manager_connect(restore->user, &restore->bus, &error) < 0 ||
            service_recover(&layout, restore->bus, &error) < 0)
                return report_failure("%s", error.text);
        return EXIT_SUCCESS;
}

int verb_restore(int argc, char **argv) {
        CLEANUP(restore_release) Restore restore = { .work = WORK_CLOSED };
        restore.manifest.pool = &restore.pool;
        const char *config = NULL, *undone = NULL;
        for (int option; (option = option_next(argc, argv, options, help)) != OPTION_END;)
                switch (option) {
                case 'c':
                        config = optarg;
                        break;
                case OPTION_FORCE:
                        restore.force = true;
                        break;
                case OPTION_UNDO:
                        undone = optarg;
                        break;
                case OPTION_USER:
                        restore.user = true;
                        break;
                default:
                        return EXIT_USAGE;
                }
        if (config && optind + 1 != argc)
                return usage_error("restore", "with -c, give only the name of one app");
        if (config)
                return enter_dump(config, argv[optind], true);
        if (undone && optind < argc)
                return usage_error("restore", "--undo takes only the name of one service");
        if (!undone && optind == argc)
                return usage_error("restore", "give the archive, or - for the standard input");

        Error error;
        for (int i = optind + 1; i < argc; i++) {
                if (!service_name_is_valid(argv[i]) && service_name_is_valid(argv[optind]) &&
                    access(argv[optind], F_OK) < 0)
                        return usage_error("restore", "the archive comes first: lull restore %s %s",
                                           pool_shell_word(&restore.pool, argv[i]), argv[optind]);
                if (service_check_name(argv[i], &error) < 0)
                        return usage_error("restore", "%s", error.text);
                if (!strings_contain(&restore.names, argv[i]) && strings_add(&restore.names, argv[i]) < 0)
                        return report_failure("out of memory");
        }
        if (!restore.user && geteuid() != 0)
                return report_failure("only root can restore a service; use sudo, or --user for your own");
        return undone ? undo(&restore, undone) : restore_archive(&restore, argv[optind]);
}
