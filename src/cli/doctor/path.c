/* Walks to the socket as the client, and finds the folder or file that stops it. */
#include <sys/stat.h>

#include "base/filesystem.h"
#include "cli/doctor/checks.h"
#include "cli/host/sandbox.h"

static bool applies(Exam *exam) {
        if (!exam_has_socket_file(exam))
                exam_report(exam, LEVEL_SKIPPED, NULL, "%s is not in the file system", exam->socket);
        else if (exam_first_failure(exam))
                exam_report(exam, LEVEL_SKIPPED, NULL, "waits for the fix above");
        return !exam_has_spoken(exam);
}

void check_placement(Exam *exam) {
        CLEANUP(strings_release) Strings folders = { 0 };
        CLEANUP(freep) char *home = NULL;
        property_strings(exam, SERVICE, "RuntimeDirectory", "as", &folders);
        if (service_runtime_home(exam->user, &home, &exam->error) < 0)
                return;
        for (size_t i = 0; i < folders.count; i++) {
                const char *folder = exam_text(exam, "%s/%s", home, folders.items[i]);
                if (!path_is_within(exam->socket, folder))
                        continue;
                bool deletes = streq(property_text(exam, SERVICE, "RuntimeDirectoryPreserve"), "no");
                exam_report(
                        exam, LEVEL_FAILURE,
                        exam_text(
                                exam,
                                "keep them apart, with RuntimeDirectory=lull/%s and ListenStream=%s/%s/%s.sock, then `%s`",
                                exam->name, home, exam->name, exam->name,
                                exam_suggest_restart(exam, "socket")),
                        "the socket is inside RuntimeDirectory=%s, so systemd %s", folders.items[i],
                        deletes ? "deletes it whenever the service stops"
                                : "gives it to the service's account at each start");
                return;
        }
        exam_report(exam, LEVEL_OK, NULL, "the socket is outside RuntimeDirectory=");
}

/* Whether the file is closed only because the client is not in the group that the unit names. */
static bool report_membership(Exam *exam, const char *path, mode_t group_access) {
        const Account *client = &exam->client;
        struct stat status;
        gid_t gid;
        if (stat(path, &status) < 0 || group_find(exam->socket_group, &gid) < 0 || status.st_gid != gid ||
            !(status.st_mode & group_access))
                return false;

        const char *group = exam->socket_group, *permissions = describe_permissions(&exam->pool, path);
        if (account_in_group(client, gid)) {
                if (client->uid != geteuid() || group_member(gid) || getegid() == gid)
                        return false;
                exam_report(exam, LEVEL_FAILURE, "log in again",
                            "%s joined the group %s after this login began", client->name, group);
                return true;
        }

        /* The group of root, or of the socket's owner, opens much more than this socket. */
        const char *fix =
                exam_text(exam, "usermod -aG %s %s", exam_quote(exam, group), exam_quote(exam, client->name));
        if (gid == 0 || exam->user)
                fix = exam_text(
                        exam,
                        "give the socket and its folder a group that %s is in: SocketGroup= in %s.socket, and its tmpfiles.d entry",
                        client->name, exam->name);
        exam_report(exam, LEVEL_FAILURE, fix, "%s is not in the group %s, which %s (%s) is open to",
                    client->name, group, path, permissions);
        return true;
}

void check_folders(Exam *exam) {
        if (!applies(exam))
                return;
        const char *own = pool_parent(&exam->pool, exam->socket);
        const char *barrier = account_barrier(&exam->pool, &exam->client, exam->socket);
        if (!barrier) {
                if (folder_check(own) < 0 && folder_check(own) != -EACCES)
                        exam_report(exam, LEVEL_FAILURE, exam_suggest_restart(exam, "socket"),
                                    "%s was deleted, and the socket with it", own);
                else
                        exam_report(exam, LEVEL_OK, NULL, "%s may enter every folder down to %s (%s)",
                                    exam->client.name, own, describe_permissions(&exam->pool, own));
                return;
        }
        if (report_membership(exam, barrier, S_IXGRP))
                return;

        /* Only the socket's own folder is ours to reset. Any other gets one more entry, for one user. */
        struct stat status;
        const char *word = exam_quote(exam, barrier);
        const char *fix = exam_text(exam, "setfacl -m u:%s:x %s", exam_quote(exam, exam->client.name), word);
        if (streq(barrier, own) && streq(filename_base(own), exam->name) && stat(own, &status) == 0 &&
            !(streq(group_name(&exam->pool, status.st_gid), exam->socket_group) &&
              (status.st_mode & S_IXGRP)))
                fix = exam_text(exam, "chown %s:%s %s && chmod 0710 %s", exam_quote(exam, exam->socket_user),
                                exam_quote(exam, exam->socket_group), word, word);
        exam_report(exam, LEVEL_FAILURE, fix, "%s may not enter the folder %s (%s)", exam->client.name,
                    barrier, describe_permissions(&exam->pool, barrier));
}

static void report_closed_socket(Exam *exam, const struct stat *status) {
        const char *word = exam_quote(exam, exam->socket), *group = exam->socket_group, *fix;
        gid_t gid = 0;
        (void) group_find(group, &gid);
        if (!(exam->socket_mode & S_IWGRP))
                fix = exam_suggest_edit(exam, "socket", "Socket", "SocketMode=0660");
        else if (!account_in_group(&exam->client, gid))
                fix = exam_suggest_edit(
                        exam, "socket", "Socket",
                        exam_text(exam, "SocketGroup=%s", group_name(&exam->pool, exam->client.gid)));
        else if (status->st_gid != gid)
                fix = exam_text(exam, "chgrp %s %s", exam_quote(exam, group), word);
        else if (status->st_uid == exam->client.uid || !(status->st_mode & S_IWGRP))
                fix = exam_text(exam, "chmod 0660 %s", word);
        else
                fix = exam_text(exam, "setfacl -b %s", word);
        exam_report(
                exam, LEVEL_FAILURE, fix,
                "the owner and mode of the socket %s (%s) do not let %s write to it, which connecting takes",
                exam->socket, describe_permissions(&exam->pool, exam->socket), exam->client.name);
}

void check_socket(Exam *exam) {
        if (!applies(exam))
                return;
        struct stat status;
        const char *restart = exam_suggest_restart(exam, "socket");
        if (stat(exam->socket, &status) < 0) {
                if (errno == EACCES)
                        exam_report(exam, LEVEL_SKIPPED, NULL, "only root can look at %s for another user",
                                    exam->socket);
                else
                        exam_report(
                                exam, LEVEL_FAILURE, restart,
                                "the socket %s is missing: it was deleted, or the unit has named it since its start",
                                exam->socket);
        } else if (!S_ISSOCK(status.st_mode))
                exam_report(exam, LEVEL_FAILURE,
                            exam_text(exam, "mv %s %s && %s", exam_quote(exam, exam->socket),
                                      exam_quote(exam, exam_text(exam, "%s.old", exam->socket)), restart),
                            "%s is %s, not a socket", exam->socket,
                            S_ISDIR(status.st_mode) ? "a folder" : "a file");
        else if (account_may(&exam->client, exam->socket, W_OK))
                exam_report(exam, LEVEL_OK, NULL, "%s may connect to %s (%s)", exam->client.name,
                            exam->socket, describe_permissions(&exam->pool, exam->socket));
        else if (!report_membership(exam, exam->socket, S_IWGRP))
                report_closed_socket(exam, &status);
}
