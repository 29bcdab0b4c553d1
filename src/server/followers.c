/* Looks for ReleaseLink= in a candidate's scripts and processes. */
#include "server/followers.h"

#include <limits.h>

#include "base/filesystem.h"
#include "config/shell-syntax.h"

#define SCRIPT_SIZE_MAX (64 * KIB)
#define CURE \
        "use paths relative to WorkingDirectory=, or pass the link in an argument or a variable of the config"

/* Gives where the link leads, if that is not the candidate's folder. */
static bool link_leads_elsewhere(const Release *candidate, char folder[PATH_MAX]) {
        const char *link = candidate->config->server.release_link;
        return link && realpath(link, folder) && !release_has_folder(candidate, folder);
}

static int check_script(const Config *config, const char *path, bool is_for_shell, Error *error) {
        CLEANUP(buffer_release) Buffer contents = { 0 };
        if (file_read(path, SCRIPT_SIZE_MAX, &contents, error) < 0 ||
            !(is_for_shell || after_prefix(buffer_data(&contents), "#!")))
                return 0;

        CLEANUP(freep) char *text = buffer_steal(&contents);
        char *rest = text;
        for (unsigned number = 1; rest; number++) {
                const char *line = strsep(&rest, "\n");
                line += number == 1 && after_prefix(line, "#!") ? strlen("#!") : strspn(line, " \t");
                if (line[0] != '#' && text_reaches_release_link(line, config))
                        return error_set(error, -EINVAL,
                                         "%s:%u follows ReleaseLink= by itself, so ExecDeploy= would run the "
                                         "old code; " CURE,
                                         path, number);
        }
        return 0;
}

static bool program_is_shell(const char *program) {
        const char *name = filename_base(program);
        return streq(name, "sh") || streq(name, "bash") || streq(name, "dash");
}

int migration_check_scripts(const Release *candidate, const AppConfig *app, Error *error) {
        char old[PATH_MAX];
        if (app->image || !link_leads_elsewhere(candidate, old))
                return 0;

        int r = 0;
        for (size_t i = 0; i < commands_count(app->exec_deploy); i++) {
                char *const *command = app->exec_deploy[i];
                for (char *const *word = command; *word && r >= 0; word++) {
                        CLEANUP(freep)
                        char *path = filename_absolute(app->working_directory, command_word_text(*word));
                        if (!path)
                                return error_set(error, -ENOMEM, "%m");
                        r = check_script(candidate->config, path,
                                         word > command && program_is_shell(command[0]), error);
                }
        }
        return r;
}

typedef struct Search {
        const Release *candidate;
        char old[PATH_MAX];
        bool may_use_old;
        ProcessStat found;
} Search;

static void search_process(const ProcessStat *process, const ProcessStat *parent, void *userdata) {
        Search *search = userdata;
        CLEANUP(buffer_release) Buffer paths = { 0 };
        process_read_paths(process->pid, &paths);
        if (text_reaches_release_link(buffer_data(&paths), search->candidate->config) ||
            (!search->may_use_old && text_names_folder(buffer_data(&paths), search->old)))
                search->found = *process;
}

int app_check_processes(const Release *candidate, const App *app, Error *error) {
        const AppConfig *config = app_config(app);
        Search search = { .candidate = candidate };
        if (config->image || !link_leads_elsewhere(candidate, search.old))
                return 0;

        search.may_use_old = app_config_uses_folder(candidate->config, config, search.old);
        app_walk_processes(app, search_process, &search);
        if (search.found.pid == 0)
                return 0;
        return error_set(
                error, -EINVAL,
                "the new copy of app %s runs %s from %s, so its answer proves nothing. A script or a "
                "setting of the app follows ReleaseLink= by itself; " CURE,
                config->name, search.found.name, search.old);
}
