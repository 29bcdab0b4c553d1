/* lull backup: copies services into a work folder, and has tar write that as one stream. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/wait.h>
#include <systemd/sd-id128.h>
#include <time.h>

#include "base/filesystem.h"
#include "cli/backup/farewell.h"
#include "cli/backup/files.h"
#include "cli/backup/manifest.h"
#include "cli/backup/snapshot.h"
#include "cli/backup/swap.h"
#include "cli/backup/work.h"
#include "cli/common/progress.h"
#include "cli/common/stream.h"
#include "cli/common/terminal.h"
#include "cli/host/paths.h"
#include "cli/host/untrusted.h"
#include "cli/service/enter.h"
#include "cli/verbs.h"

#define HOST_OMISSIONS \
        "packages, the proxy's main config and certificates, roles in databases, the journal, and files that only an app knows of"
#define NONE_PAUSED "No service stays paused for the backup. "
#define CHUNK_SIZE (256 * KIB)
#define WRITE_BACK_PERIOD (16 * MIB)

enum {
        OPTION_USER = OPTION_LONG_ONLY,
};

static const struct option options[] = {
        { "config", required_argument, NULL, 'c' },
        { "help", no_argument, NULL, 'h' },
        { "output", required_argument, NULL, 'o' },
        { "user", no_argument, NULL, OPTION_USER },
        { 0 },
};

static const char help[] =
        "Usage: lull backup [NAME]... --output FILE|-\n"
        "       lull backup -c FILE APP\n\n"
        "Writes the settings, secrets and data of services as one tar archive, by default of all that\n"
        "`lull new` has made. Each is paused only to copy what has changed while it was being copied.\n"
        "That copy lies in $TMPDIR, or else beside the state folders.\n\n"
        "  -o, --output FILE     Where the archive goes; - is the standard output\n"
        "  -c, --config FILE     Only run ExecBackup= of this file's APP, as yourself\n"
        "  --user                The services are those of your own systemd\n";

/* A file gets its name only once it is whole. */
typedef struct Output {
        const char *path; /* for messages */
        int fd;
        bool is_file;
        int folder;
        const char *draft, *name; /* in that folder; NULL for a stream that was there */
        uint64_t size;
} Output;

typedef struct Backup {
        Pool pool;
        bool user;
        Strings names;
        Work work;
        MemberSpool spool;
        Output output;
        sd_bus *bus;
        Snapshot *snapshots;
} Backup;

static void backup_release(Backup *backup) {
        for (size_t i = 0; backup->snapshots && i < backup->names.count; i++)
                snapshot_release(&backup->snapshots[i]);
        sd_bus_flush_close_unref(backup->bus);
        closep(&backup->output.fd);
        closep(&backup->output.folder);
        members_release(&backup->spool);
        work_close(&backup->work);
        strings_release(&backup->names);
        pool_release(&backup->pool);
}

static int output_open_stream(Output *output, int fd, Error *error) {
        struct stat status;
        output->fd = fd;
        if (fd < 0 || fstat(fd, &status) < 0)
                return error_set(error, negative_errno(), "cannot write to %s: %m", output->path);
        if (isatty(fd))
                return error_set(error, -ENOTTY, "%s is a terminal; give a file, or add a pipe",
                                 output->path);

        /* A shell makes a file that everyone can read. */
        output->is_file = S_ISREG(status.st_mode);
        if (output->is_file)
                (void) fchmod(fd, S_IRUSR | S_IWUSR);
        return 0;
}

static int output_open(Backup *backup, const char *path, Error *error) {
        Output *output = &backup->output;
        Pool *pool = &backup->pool;
        if (streq(path, "-") || streq(path, "/dev/stdout")) {
                output->path = "the standard output";
                return output_open_stream(output, fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1),
                                          error);
        }

        /* A pipe that another account has put there is replaced, and gets no secrets. */
        CLEANUP(place_close) Place found = PLACE_CLOSED, parent = PLACE_CLOSED;
        output->path = path;
        bool exists = place_find(&found, path, error) >= 0;
        if ((exists && S_ISDIR(found.status.st_mode)) || filename_base(path)[0] == '\0')
                return error_set(error, -EISDIR, "%s is a folder; name a file in it", path);
        if (exists && found.account.uid == 0 && !S_ISREG(found.status.st_mode))
                return output_open_stream(output, open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC), error);
        if (exists && found.account.uid == 0)
                path = pool_real_path(pool, path);

        path = pool_adopt(pool, filename_absolute(NULL, path));
        int r = place_find_strictly(&parent, pool_parent(pool, path), error);
        if (r < 0)
                return error_set(error, r, "cannot write to %s: %s", output->path, error->text);

        sd_id128_t id = { 0 };
        (void) sd_id128_randomize(&id);
        output->name = filename_base(path);
        output->draft = pool_printf(pool, ".lull-backup-%.12s", SD_ID128_TO_STRING(id));
        r = work_adopt_file(&backup->work, pool_printf(pool, "%s/%s", pool_parent(pool, path), output->draft),
                            error);
        if (r < 0)
                return r;
        output->folder = folder_open(parent.fd, ".");
        if (output->folder < 0)
                return error_set(error, output->folder, "cannot write to %s: %m", output->path);
        return output_open_stream(output,
                                  openat(output->folder, output->draft,
                                         O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR),
                                  error);
}

static int output_write(Output *output, const char *data, size_t size, Error *error) {
        output->size += size;
        int r = write_all(output->fd, data, size);
        if (r < 0)
                return error_set(error, r, "cannot write to %s: %m", output->path);

        /* The disk works meanwhile, and not only at the end. */
        if (output->is_file && output->size % WRITE_BACK_PERIOD < size)
                (void) sync_file_range(output->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
        progress_add(size);
        return 0;
}

static int output_finish(Output *output, Error *error) {
        if ((output->is_file && fsync(output->fd) < 0) ||
            (output->draft && renameat(output->folder, output->draft, output->folder, output->name) < 0))
                return error_set(error, negative_errno(), "cannot write to %s: %m", output->path);
        farewell_set(NONE_PAUSED "The archive is whole.");
        if (output->draft)
                (void) fsync(output->folder);
        closep(&output->fd);
        return 0;
}

static int list_services(Backup *backup, Error *error) {
        CLEANUP(strings_release) Strings configs = { 0 };
        int r = service_list(backup->user, &configs, error);
        for (size_t i = 0; i < configs.count && r >= 0; i++) {
                Layout layout = { .pool = &backup->pool, .name = configs.items[i], .user = backup->user };
                r = layout_resolve(&layout, error);
                if (r >= 0 && layout_has_units(&layout))
                        backup->pool.failed |= strings_add(&backup->names, layout.name) < 0;
                else if (r >= 0 && !streq(layout.name, SERVICE_DEFAULT))
                        report_warning("%s is left out, as `lull new` has made no service for it",
                                       layout.files[FILE_CONFIG]);
        }
        if (r >= 0 && backup->names.count == 0)
                return error_set(error, -ENOENT,
                                 "`lull new` has made no service here, so there is nothing to back up");
        return r;
}

static Tally tally_all(const Backup *backup) {
        Tally all = { 0 };
        for (size_t i = 0; i < backup->names.count; i++) {
                all.entries += backup->snapshots[i].size.entries;
                all.room += backup->snapshots[i].size.room;
        }
        return all;
}

/* A member has three blocks of headers, and wastes less of its last block than a file does. */
static int claim_output(Backup *backup, Room *room, Error *error) {
        Tally all = tally_all(backup);
        const Tally archive = { .entries = 1, .room = all.room + all.entries * 3 * KIB / 2 };
        return backup->output.is_file
                       ? room_claim(room, backup->output.fd, backup->output.path, &archive, error)
                       : 0;
}

static int check_room(Backup *backup, Error *error) {
        Room room = { 0 };
        Tally all = tally_all(backup);
        const char *home = pool_parent(&backup->pool, pool_parent(&backup->pool, backup->work.path));
        int r = room_claim(&room, backup->work.fd, home, &all, error);
        if (r < 0)
                return error_set(error, r, "%s.\nThe data is copied there first; $TMPDIR names another place",
                                 error->text);
        return claim_output(backup, &room, error);
}

/* Each archive would hold the one before, and the app could delete them. */
static bool output_is_within(Backup *backup, const char *folder) {
        const char *link = pool_printf(&backup->pool, "/proc/self/fd/%d", backup->output.fd);
        return backup->output.is_file && path_is_within(pool_real_path(&backup->pool, link), folder);
}

static int prepare_service(Backup *backup, size_t index, Error *error) {
        const Inventory *inventory = &backup->snapshots[index].inventory;
        int r = snapshot_prepare(&backup->snapshots[index], &backup->pool, backup->bus,
                                 backup->names.items[index], backup->user, error);
        if (r >= 0 && swap_is_pending(&inventory->layout))
                return error_set(error, -EBUSY, "it is being restored");
        for (size_t i = 0; i < inventory->n_folders && r >= 0; i++) {
                if (path_is_within(pool_real_path(&backup->pool, backup->work.path),
                                   inventory->folders[i].real))
                        return error_set(error, -ELOOP,
                                         "its copy would lie within %s; set $TMPDIR to another place",
                                         inventory->folders[i].path);
                if (output_is_within(backup, inventory->folders[i].real))
                        return error_set(
                                error, -ELOOP,
                                "the archive would lie within %s, which it saves; give --output another place",
                                inventory->folders[i].path);
        }
        return r;
}

static int prepare_services(Backup *backup, Error *error) {
        for (size_t i = 0; i < backup->names.count; i++) {
                int r = prepare_service(backup, i, error);
                if (r < 0)
                        return error_set(error, r, "%s: %s", backup->names.items[i], error->text);
        }
        return 0;
}

static int write_manifest(Backup *backup, Error *error) {
        char now[sizeof("2000-01-01T00:00:00Z")] = "", host[HOST_NAME_MAX + 1] = "";
        struct tm parts;
        (void) strftime(now, sizeof(now), "%FT%TZ", gmtime_r(&(time_t){ time(NULL) }, &parts));
        (void) gethostname(host, sizeof(host) - 1);
        CLEANUP(facts_release) Facts facts = { .pool = &backup->pool };
        facts_add(&facts, "made", now, host, LULL_VERSION);
        facts_add(&facts, "scope", backup->user ? "user" : "system");
        facts_add(&facts, "omits", HOST_OMISSIONS);

        CLEANUP(buffer_release) Buffer text = { 0 };
        facts_write_heading(&manifest_format, &text);
        facts_write(&facts, &text);
        for (size_t i = 0; i < backup->names.count; i++)
                facts_write(&backup->snapshots[i].inventory.facts, &text);
        facts_write_ending(&text);

        /* What a restore would refuse must not pass now. */
        CLEANUP(facts_release) Facts read_back = { .pool = &backup->pool };
        int r = facts_parse(&read_back, &manifest_format, &text, error);
        if (r < 0)
                return error_set(error, r, "the manifest %s", error->text);

        CLEANUP(closep) int manifest = file_create(backup->work.fd, ARCHIVE_MANIFEST, &text);
        CLEANUP(closep)
        int end = manifest < 0 ? manifest : file_create(backup->work.fd, ARCHIVE_END, &(Buffer){ 0 });
        if (end < 0)
                return error_set(error, end, "cannot write the manifest in %s: %m", backup->work.path);
        return pool_error(&backup->pool, error);
}

/* What has been passed on is given back to the disk. */
static int relay_span(Backup *backup, Span span, Error *error) {
        static char data[CHUNK_SIZE];
        for (off_t done = 0, freed = 0; done < span.length;) {
                ssize_t n = pread(backup->spool.fd, data,
                                  (size_t) MIN(span.length - done, (off_t) sizeof(data)), span.offset + done);
                if (n <= 0)
                        return error_set(error, negative_errno(), "cannot read in %s: %m", backup->work.path);
                int r = output_write(&backup->output, data, (size_t) n, error);
                if (r < 0)
                        return r;
                done += n;
                if (done - freed >= (off_t) WRITE_BACK_PERIOD) {
                        (void) fallocate(backup->spool.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                         span.offset + freed, done - freed);
                        freed = done;
                }
        }
        return 0;
}

/* The folder of the services comes early, so that a plain tar unpacks nothing where others could read it. */
static int write_spooled(Backup *backup, Error *error) {
        static const char first[] = ARCHIVE_MANIFEST "\0" ARCHIVE_SERVICES;
        MemberSpool *spool = &backup->spool;
        CLEANUP(buffer_release) Buffer names = { 0 };
        buffer_append(&names, first, sizeof(first));
        off_t start = spool->size;
        int r = members_add(spool, &(Spooling){ .folder = backup->work.fd, .prefix = "", .names = &names },
                            error);
        if (r >= 0 && buffer_error(&spool->kept) < 0)
                return error_set(error, -ENOMEM, "%m");
        if (r >= 0)
                r = relay_span(backup, (Span){ start, spool->size - start }, error);

        const Span *spans = (const Span *) (const void *) buffer_data(&spool->kept);
        for (size_t i = 0; i < buffer_size(&spool->kept) / sizeof(Span) && r >= 0; i++)
                r = relay_span(backup, spans[i], error);
        return r;
}

/* tar goes on after a file that it cannot read, and ends its archive as usual. So the last record is held
 * back until it has succeeded, and a reader who ignores lull's status still has a cut archive. */
static int relay_tar(Backup *backup, int input, pid_t tar, Error *error) {
        static char data[2 * TAR_RECORD_SIZE + CHUNK_SIZE];
        const size_t full = TAR_RECORD_SIZE + CHUNK_SIZE;
        size_t size = 0;
        ssize_t n = 0;
        int r = 0;
        while (r >= 0 && (n = read(input, data + size, full - size)) > 0) {
                size += (size_t) n;
                if (size < full)
                        continue;
                r = output_write(&backup->output, data, CHUNK_SIZE, error);
                memcpy(data, data + CHUNK_SIZE, TAR_RECORD_SIZE);
                size = TAR_RECORD_SIZE;
        }
        if (n < 0)
                r = error_set(error, negative_errno(), "cannot read from tar: %m");
        if (r < 0)
                (void) kill(tar, SIGKILL);

        int status = 0;
        if ((waitpid(tar, &status, 0) < 0 || status != 0) && r >= 0)
                r = error_set(error, -EIO, "tar could not write the archive");

        /* With the spool's members before them, tar's own records do not come out even. */
        size_t padding = (TAR_RECORD_SIZE - (backup->output.size + size) % TAR_RECORD_SIZE) % TAR_RECORD_SIZE;
        memset(data + size, 0, padding);
        return r < 0 ? r : output_write(&backup->output, data, size + padding, error);
}

/* The folders come after the spooled files that they hold, and so keep their times when they are unpacked. */
static int write_archive(Backup *backup, Error *error) {
        bool has_attributes = false;
        for (size_t i = 0; i < backup->names.count; i++)
                has_attributes |= backup->snapshots[i].has_attributes;
        const char *const arguments[] = {
                "--sort=name",    "--sparse",  has_attributes ? "--xattrs" : "--no-xattrs",
                ARCHIVE_SERVICES, ARCHIVE_END, NULL,
        };

        (void) signal(SIGPIPE, SIG_IGN);
        if (!backup->output.draft)
                farewell_set(NONE_PAUSED "The archive is cut short.");
        progress_begin(tally_all(backup).room, "writing the archive");
        int r = claim_output(backup, &(Room){ 0 }, error);
        if (r >= 0)
                r = write_spooled(backup, error);
        if (r < 0)
                return r;
        pid_t tar = 0;
        CLEANUP(closep)
        int input = tar_start(backup->work.fd, arguments, STDIN_FILENO, STDERR_FILENO, &tar, error);
        r = input < 0 ? input : relay_tar(backup, input, tar, error);
        return r < 0 ? r : output_finish(&backup->output, error);
}

static void report_service(Backup *backup, const Snapshot *snapshot, FILE *stream) {
        Pool *pool = &backup->pool;
        const Facts *facts = &snapshot->inventory.facts;
        const char *name = snapshot->inventory.layout.name;
        (void) fprintf(stream, "%s: its settings, and %s of data in %" PRIu64 " files\n", name,
                       describe_size(snapshot->size.room).text, snapshot->size.entries);
        FACTS_FOREACH (need, facts, "needs")
                if (!streq(fact_word(need, 0), "service") ||
                    !strings_contain(&backup->names, fact_word(need, 1)))
                        print_lines(stream, 4,
                                    pool_printf(pool, "  left out: the %s %s", fact_word(need, 0),
                                                fact_word(need, 1)));
        FACTS_FOREACH (omission, facts, "omits")
                print_lines(stream, 4, pool_printf(pool, "  left out: %s", fact_word(omission, 0)));
        (void) fflush(stream);
        FACTS_FOREACH (warning, facts, "warning")
                report_warning("%s: %s", name, fact_word(warning, 0));
}

static bool promises_compression(const char *name) {
        static const char *const endings[] = { ".bz2", ".gz", ".tgz", ".xz", ".zst" };
        const char *ending = strrchr(name, '.');
        for (size_t i = 0; ending && i < ELEMENTS(endings); i++)
                if (streq(ending, endings[i]))
                        return true;
        return false;
}

static void report_archive(Backup *backup) {
        FILE *stream = backup->output.draft ? stdout : stderr;
        for (size_t i = 0; i < backup->names.count; i++)
                report_service(backup, &backup->snapshots[i], stream);
        (void) fprintf(stream, "Also left out: " HOST_OMISSIONS ".\n");
        print_lines(stream, 0,
                    pool_printf(&backup->pool, "Wrote %s to %s.", describe_size(backup->output.size).text,
                                backup->output.path));
        (void) fflush(stream);
        if (backup->output.draft && promises_compression(backup->output.name))
                report_warning(
                        "despite its name, it is not compressed; for that, pipe `--output -` into gzip or zstd");
}

static int back_up(Backup *backup, const char *output, Error *error) {
        if (!backup->user && geteuid() != 0)
                return error_set(error, -EACCES,
                                 "only root can read all of a service; use sudo, or --user for your own");
        int r = backup->names.count == 0 ? list_services(backup, error) : 0;
        const char *home = getenv("TMPDIR");
        if (r >= 0 && !(home && home[0] == '/'))
                r = state_home_provide(&backup->pool, backup->user, &home, error);
        if (r >= 0)
                r = work_open(&backup->work, &backup->pool, home, error);
        if (r >= 0)
                r = output_open(backup, output, error);
        if (r >= 0)
                r = manager_connect(backup->user, &backup->bus, error);
        if (r < 0)
                return r;

        backup->spool.fd = file_create(backup->work.fd, "spool", &(Buffer){ 0 });
        if (backup->spool.fd < 0)
                return error_set(error, backup->spool.fd, "cannot write in %s: %m", backup->work.path);
        backup->snapshots = pool_allocate(&backup->pool, backup->names.count * sizeof(Snapshot));
        r = pool_error(&backup->pool, error);
        if (r >= 0)
                r = prepare_services(backup, error);
        if (r >= 0)
                r = check_room(backup, error);
        if (r >= 0)
                r = snapshots_take(backup->snapshots, backup->names.count, backup->bus, backup->work.fd,
                                   &backup->spool, error);
        if (r >= 0)
                r = write_manifest(backup, error);
        return r < 0 ? r : write_archive(backup, error);
}

int verb_backup(int argc, char **argv) {
        CLEANUP(backup_release)
        Backup backup = { .work = WORK_CLOSED, .spool.fd = -1, .output = { .fd = -1, .folder = -1 } };
        const char *output = NULL, *config = NULL;
        for (int option; (option = option_next(argc, argv, options, help)) != OPTION_END;)
                switch (option) {
                case 'c':
                        config = optarg;
                        break;
                case 'o':
                        output = optarg;
                        break;
                case OPTION_USER:
                        backup.user = true;
                        break;
                default:
                        return EXIT_USAGE;
                }
        if (config && (output || optind + 1 != argc))
                return usage_error("backup", "with -c, give only the name of one app");
        if (config)
                return enter_dump(config, argv[optind], false);
        if (!output || output[0] == '\0')
                return usage_error("backup", "say where the archive goes, with --output FILE or --output -");

        Error error;
        for (char **name = argv + optind; *name; name++) {
                if (service_check_name(*name, &error) < 0)
                        return usage_error("backup", "%s", error.text);
                if (!strings_contain(&backup.names, *name) && strings_add(&backup.names, *name) < 0)
                        return report_failure("out of memory");
        }

        farewell_set(NONE_PAUSED "No archive was written.");
        int r = back_up(&backup, output, &error);
        progress_end();
        if (r < 0)
                return report_failure("%s\n%s", error.text,
                                      backup.output.size > 0 && !backup.output.draft
                                              ? "The archive is cut short."
                                              : "No archive was written.");
        report_archive(&backup);
        return EXIT_SUCCESS;
}
