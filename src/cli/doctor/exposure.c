/* Looks for permissions that are wider than the proxy needs. */
#include <sys/stat.h>

#include "base/filesystem.h"
#include "cli/doctor/checks.h"

static void check_mode(Exam *exam, const char *path, mode_t unwanted, const char *wanted,
                       const char *consequence) {
        struct stat status;
        if (stat(path, &status) == 0 && (status.st_mode & unwanted))
                exam_report(exam, LEVEL_WARNING,
                            exam_text(exam, "chmod %s %s", wanted, exam_quote(exam, path)),
                            "%s (%s) is wider than needed: %s", path, describe_permissions(&exam->pool, path),
                            consequence);
}

static void check_socket_file(Exam *exam) {
        const char *folder = pool_parent(&exam->pool, exam->socket),
                   *open_to_all = "whoever reaches it can connect";
        if (exam->socket_mode & S_IWOTH)
                exam_report(exam, LEVEL_WARNING,
                            exam_suggest_edit(exam, "socket", "Socket", "SocketMode=0660"),
                            "SocketMode=%04o is wider than needed: %s", exam->socket_mode, open_to_all);
        else
                check_mode(exam, exam->socket, S_IWOTH, "0660", open_to_all);

        /* A shared folder, such as /run, is not ours to narrow. */
        if (!streq(filename_base(folder), exam->name))
                return;
        size_t before = exam->n_findings;
        check_mode(exam, folder, S_IWGRP | S_IWOTH, "0710", "others can replace the socket");
        if (exam->n_findings == before)
                check_mode(exam, folder, S_IXOTH, "0710", "every user can enter it");
}

static void check_other_listeners(Exam *exam) {
        CLEANUP(strings_release) Strings listeners = { 0 };
        property_strings(exam, SOCKET, "Listen", "a(ss)", &listeners);
        for (size_t i = 1; i < listeners.count; i += 2) {
                const char *address = listeners.items[i];
                bool local = after_prefix(address, "127.") || after_prefix(address, "[::1]");
                if (address[0] != '/' && address[0] != '@')
                        exam_report(exam, LEVEL_WARNING,
                                    "if only the proxy should connect, keep to a ListenStream= with a path",
                                    "the listener %s has no owner or mode: %s can connect", address,
                                    local ? "every local user" : "the whole network");
        }
}

void check_exposure(Exam *exam) {
        if (exam_has_socket_file(exam))
                check_socket_file(exam);
        check_other_listeners(exam);
        if (exam->config_path)
                check_mode(exam, exam->config_path, S_IWOTH, "o-w",
                           "every user can choose what the service runs");

        if (exam_has_spoken(exam))
                return;
        if (exam_has_socket_file(exam) && access(exam->socket, F_OK) < 0)
                exam_report(exam, LEVEL_SKIPPED, NULL, "cannot look at %s: %m", exam->socket);
        else
                exam_report(exam, LEVEL_OK, NULL, "no permission is wider than needed");
}
