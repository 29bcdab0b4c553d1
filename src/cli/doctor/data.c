/* Checks where the service's data lies, and that its account can change it. */
#include <fts.h>
#include <sys/stat.h>

#include "base/filesystem.h"
#include "cli/doctor/checks.h"
#include "cli/host/sandbox.h"
#include "sys/cgroup.h"

enum {
        ENTRIES_MAX = 100000, /* in each folder's tree */
        NAMED_MAX = 5,
};

/* A program is better off if the app cannot change it. */
static bool is_closed(const Account *account, uid_t owner, const FTSENT *entry) {
        int kind = entry->fts_info;
        bool is_data = kind == FTS_D || (kind == FTS_F && !(entry->fts_statp->st_mode & S_IXUSR));
        return is_data && entry->fts_statp->st_uid != owner &&
               !account_may(account, entry->fts_path, R_OK | W_OK);
}

/* Root leaves such files when it restores a backup, or runs one of the app's own commands. */
static void check_owners(Exam *exam, const Account *account, uid_t owner, const char *folder,
                         const char *fix) {
        const char *named = "";
        size_t n_closed = 0, n_seen = 0;
        FTS *tree =
                fts_open((char *[]){ (char *) folder, NULL }, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
        for (FTSENT *entry; tree && n_seen++ < ENTRIES_MAX && (entry = fts_read(tree));)
                if (is_closed(account, owner, entry) && n_closed++ < NAMED_MAX)
                        named = exam_text(exam, "%s\n%s (%s)", named, entry->fts_path,
                                          describe_permissions(&exam->pool, entry->fts_path));
        if (tree)
                fts_close(tree);
        if (n_closed > 0)
                exam_suspect(exam, fix, "%s may not change %zu of the files in %s%s%s", account->name,
                             n_closed, folder, named, n_closed > NAMED_MAX ? "\n..." : "");
}

static const char *suggest_chown(Exam *exam, const Account *account, const char *folder) {
        return exam_text(exam, "chown -R %s: %s", exam_quote(exam, account->name), exam_quote(exam, folder));
}

static const char *check_state_folder(Exam *exam, const Account *account, const char *name) {
        const char *folder = exam_text(exam, "/var/lib/%s", name);
        if (!property_number(exam, SERVICE, "DynamicUser", 'b')) {
                check_owners(exam, account, account->uid, folder, suggest_chown(exam, account, folder));
                return folder;
        }

        /* Such an account has no name while the service sleeps, but the folder keeps its number. */
        const char *real = exam_text(exam, "/var/lib/private/%s", name);
        struct stat status;
        if (stat(real, &status) == 0)
                check_owners(exam, account, status.st_uid, real,
                             exam_text(exam, "chown -R --reference %s %s", exam_quote(exam, real),
                                       exam_quote(exam, real)));
        exam_report(exam, LEVEL_WARNING,
                    exam_text(exam,
                              "back that folder up, or let `lull set %s` move the service to a real account",
                              exam->name),
                    "the data lies in %s, because of DynamicUser=; a backup of %s holds only a link", real,
                    folder);
        return real;
}

static void check_writable(Exam *exam, const Account *account, const char *entry) {
        bool optional = entry[0] == '-';
        const char *folder = entry + strspn(entry, "-+"), *word = exam_quote(exam, folder);
        if (access(folder, F_OK) == 0 || errno != ENOENT) {
                /* A queue such as Postfix's may be written to and not listed, and holds the files of others.
                 */
                if (!account_may(account, folder, W_OK) || account_may(account, folder, R_OK))
                        check_owners(exam, account, account->uid, folder,
                                     suggest_chown(exam, account, folder));
                return;
        }

        const char *fix = exam_text(exam, "install -d -o %s %s && %s", exam_quote(exam, account->name), word,
                                    exam_suggest_restart(exam, "service"));
        if (optional)
                exam_suspect(exam, fix, "the --writable folder %s is gone", folder);
        else
                exam_report(exam, LEVEL_FAILURE,
                            exam_text(exam, "make it again, or `lull set %s --unset writable=%s`", exam->name,
                                      word),
                            "the --writable folder %s is gone, so the service cannot start", folder);
}

void check_data(Exam *exam) {
        if (exam->user || geteuid() != 0) {
                exam_report(exam, LEVEL_SKIPPED, NULL,
                            exam->user ? "the data is the user's own" : "only root can look at the data");
                return;
        }

        CLEANUP(strings_release) Strings names = { 0 }, writable = { 0 };
        Account account;
        exam_read_account(exam, &account);
        property_strings(exam, SERVICE, "StateDirectory", "as", &names);
        property_strings(exam, SERVICE, "ReadWritePaths", "as", &writable);

        const char *folder = NULL;
        for (size_t i = 0; i < names.count; i++)
                folder = check_state_folder(exam, &account, names.items[i]);
        for (size_t i = 0; i < writable.count; i++)
                if (!path_is_within(writable.items[i] + strspn(writable.items[i], "-+"), CGROUP_TOP))
                        check_writable(exam, &account, writable.items[i]);
        if (!exam_has_spoken(exam) && folder)
                exam_report(exam, LEVEL_OK, NULL, "the data lies in %s, and is %s's", folder, account.name);
        else if (!exam_has_spoken(exam))
                exam_report(exam, LEVEL_OK, NULL, "the service has no state folder");
}
