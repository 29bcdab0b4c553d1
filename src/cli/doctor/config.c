/* Checks the config, and that the service can reach the files which it names. */
#include <fnmatch.h>
#include <sys/stat.h>

#include "cli/doctor/checks.h"
#include "cli/host/sandbox.h"
#include "config/environment-file.h"

/* As the unit's command line gives it. */
static const char *find_config_path(Exam *exam) {
        CLEANUP(strings_release) Strings words = { 0 };
        property_strings(exam, SERVICE, "ExecStart", "a(sasbttttuii)", &words);
        for (size_t i = 1; i < words.count; i++) {
                const char *word = words.items[i], *path = after_prefix(word, "--config=");
                if (streq(words.items[i - 1], "-c") || streq(words.items[i - 1], "--config"))
                        path = word;
                if (!path)
                        continue;
                Buffer plain = { 0 };
                for (; *path; path += after_prefix(path, "$$") ? 2 : 1)
                        buffer_append_char(&plain, *path);
                return pool_adopt(&exam->pool, buffer_steal(&plain));
        }
        return NULL;
}

static void check_variables(Exam *exam) {
        CLEANUP(buffer_release) Buffer warnings = { 0 };
        environment_collect_warnings(exam->config, &warnings);
        if (buffer_size(&warnings) > 0)
                exam_report(exam, LEVEL_WARNING, "correct those lines",
                            "an environment file may not mean what it says\n%.*s",
                            (int) buffer_size(&warnings) - 1, buffer_data(&warnings));
}

void check_config(Exam *exam) {
        const char *path = exam->config_path = find_config_path(exam);
        Error error;
        int r = path ? config_load(path, &exam->config, &error) : 0;
        if (!path)
                exam_report(exam, LEVEL_SKIPPED, NULL, "%s.service names no config with -c", exam->name);
        else if (r == -EACCES && geteuid() != 0)
                exam_report(exam, LEVEL_SKIPPED, NULL, "%s", error.text);
        else if (r < 0)
                exam_report(
                        exam, LEVEL_FAILURE,
                        exam_text(exam, "correct it until `lull check -c %s` passes", exam_quote(exam, path)),
                        "the config is not valid, so the service cannot wake with it\n%s", error.text);
        else
                check_variables(exam);
        if (!exam_has_spoken(exam))
                exam_report(exam, LEVEL_OK, NULL, "%s is valid", path);
}

static void read_sandbox(Exam *exam, Sandbox *sandbox, Strings *shown) {
        const char *homes = property_text(exam, SERVICE, "ProtectHome");
        bool dynamic = property_number(exam, SERVICE, "DynamicUser", 'b');
        exam_read_account(exam, &sandbox->account);
        sandbox->state_folder = exam_text(exam, "/var/lib/lull/%s", exam->name);
        property_strings(exam, SERVICE, "BindPaths", "a(ssbt)", shown);
        property_strings(exam, SERVICE, "BindReadOnlyPaths", "a(ssbt)", shown);
        sandbox->shown = (const char *const *) shown->items;
        sandbox->hides_homes = streq(homes, "yes") || streq(homes, "tmpfs");
        sandbox->hides_tmp = dynamic || property_number(exam, SERVICE, "PrivateTmp", 'b');
}

static const char *suggest_remedy(Exam *exam, const Obstacle *obstacle) {
        struct stat status;
        if (obstacle->kind != OBSTACLE_PERMISSION)
                return exam_text(
                        exam, "move it to /srv, or %s",
                        exam_suggest_edit(
                                exam, "service", "Service",
                                exam_text(exam, "%sBindReadOnlyPaths=%s",
                                          obstacle->kind == OBSTACLE_HOME ? "ProtectHome=tmpfs and " : "",
                                          exam_quote(exam, obstacle->path))));
        if (stat(obstacle->path, &status) == 0 && status.st_gid != 0 && (status.st_mode & S_IRWXG))
                return exam_suggest_edit(
                        exam, "service", "Service",
                        exam_text(exam, "SupplementaryGroups=%s", group_name(&exam->pool, status.st_gid)));
        return exam_text(exam, "let a group of its own read it, and %s",
                         exam_suggest_edit(exam, "service", "Service", "SupplementaryGroups= to that group"));
}

static void check_file(Exam *exam, const Sandbox *sandbox, const char *path, int wanted) {
        if (!path || path[0] != '/' || strchr(path, '$') || exam_has_spoken(exam))
                return;
        /* A folder that is missing here may exist for the service, as its RuntimeDirectory= does. */
        if (access(path, F_OK) < 0)
                return;
        Obstacle obstacle = sandbox_find_obstacle(&exam->pool, sandbox, path, wanted);

        /* systemd opens /var/lib/private and its like to the one dynamic account. */
        if (obstacle.kind != OBSTACLE_NONE && fnmatch("/var/*/private", obstacle.path, FNM_PATHNAME) != 0)
                exam_report(exam, LEVEL_FAILURE, suggest_remedy(exam, &obstacle), "%s", obstacle.text);
}

void check_files(Exam *exam) {
        const Config *config = exam->config;
        if (!config) {
                exam_report(exam, LEVEL_SKIPPED, NULL, "needs the config");
                return;
        }

        CLEANUP(strings_release) Strings shown = { 0 };
        Sandbox sandbox;
        read_sandbox(exam, &sandbox, &shown);
        check_file(exam, &sandbox, exam->config_path, R_OK);
        for (size_t i = 0; i < config->n_routes; i++)
                check_file(exam, &sandbox, config->routes[i].root, X_OK);
        for (size_t i = 0; i < config->n_apps; i++) {
                check_file(exam, &sandbox, config->apps[i].working_directory, X_OK);
                check_file(exam, &sandbox, config->apps[i].exec_start[0], X_OK);
        }
        if (!exam_has_spoken(exam))
                exam_report(exam, LEVEL_OK, NULL, "%s reaches the folders and programs that it names",
                            sandbox.account.name);
}

static bool is_allowed(const ServerConfig *server, const Account *client) {
        for (size_t i = 0; i < server->allow_users.count; i++)
                if (server->allow_users.ids[i] == client->uid)
                        return true;
        for (size_t i = 0; i < server->allow_groups.count; i++)
                if (account_in_group(client, server->allow_groups.ids[i]))
                        return true;
        return false;
}

void check_allowed(Exam *exam) {
        const ServerConfig *server = exam->config ? &exam->config->server : NULL;
        if (!server)
                exam_report(exam, LEVEL_SKIPPED, NULL, "needs the config");
        else if (!access_is_restricted(server))
                exam_report(exam, LEVEL_OK, NULL, "whoever can connect is served");
        else if (is_allowed(server, &exam->client))
                exam_report(exam, LEVEL_OK, NULL, "AllowUsers= or AllowGroups= admits %s", exam->client.name);
        else
                exam_report(exam, LEVEL_FAILURE,
                            exam_text(exam, "add AllowUsers=%s to [Server] in %s, then `lull reload%s %s`",
                                      exam->client.name, exam->config_path, exam->user ? " --user" : "",
                                      exam->name),
                            "neither AllowUsers= nor AllowGroups= admits %s, who gets 403",
                            exam->client.name);
}
