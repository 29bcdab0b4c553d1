/* Looks for ReleaseLink= and the old folder in a candidate's processes. */
#include "server/followers.h"

#include "base/filesystem.h"

#define WORDS_FOREACH(word, buffer)                                                                    \
        for (const char *word = buffer_data(buffer); word < buffer_data(buffer) + buffer_size(buffer); \
             word += strlen(word) + 1)

typedef struct Search {
        const Config *config;
        char old[PATH_MAX];
        bool may_use_old; /* the config itself names it */
        Buffer found;
} Search;

static bool find_linked_folder(const Release *candidate, char folder[PATH_MAX]) {
        const char *link = candidate->config->server.release_link;
        return link && realpath(link, folder) && !release_has_folder(candidate, folder);
}

bool release_awaits_link(const Release *candidate) {
        char folder[PATH_MAX];
        return find_linked_folder(candidate, folder);
}

static bool leads_to_old(const Search *search, const char *text) {
        return text_reaches_release_link(text, search->config) ||
               (!search->may_use_old && text_names_folder(text, search->old));
}

/* Another program's arguments are data, as when cp carries a file over from the old release. */
static bool process_is_interpreter(pid_t pid) {
        static const char *const names[] = { "bun",  "deno", "dotnet", "java", "node",
                                             "perl", "php",  "python", "ruby" };
        char program[PATH_MAX];
        process_read_link(pid, "exe", program);
        for (size_t i = 0; i < ELEMENTS(names); i++)
                if (after_prefix(filename_base(program), names[i]))
                        return true;
        return process_is_shell(pid);
}

/* An interpreter itself may lie in the old folder, where a copy of a virtual environment still names it. */
static bool arguments_lead_to_old(const Search *search, pid_t pid) {
        CLEANUP(buffer_release) Buffer arguments = { 0 };
        process_read_words(pid, "cmdline", &arguments);
        const char *program = buffer_data(&arguments);
        if (!process_is_interpreter(pid))
                return leads_to_old(search, program);
        WORDS_FOREACH (word, &arguments)
                if (word == program ? text_reaches_release_link(word, search->config)
                                    : leads_to_old(search, word))
                        return true;
        return false;
}

static bool variable_is_inherited(const char *variable) {
        for (char **own = environ; *own; own++)
                if (streq(*own, variable))
                        return true;
        return false;
}

static void search_process(const ProcessStat *process, const ProcessStat *parent, void *userdata) {
        Search *search = userdata;
        if (buffer_size(&search->found) > 0)
                return;

        char folder[PATH_MAX];
        process_read_link(process->pid, "cwd", folder);
        if (leads_to_old(search, folder)) {
                buffer_printf(&search->found, "the working directory of %s", process->name);
                return;
        }
        if (arguments_lead_to_old(search, process->pid)) {
                buffer_printf(&search->found, "the command line of %s", process->name);
                return;
        }

        CLEANUP(buffer_release) Buffer variables = { 0 };
        process_read_words(process->pid, "environ", &variables);
        WORDS_FOREACH (variable, &variables)
                if (!after_prefix(variable, "OLDPWD=") && !variable_is_inherited(variable) &&
                    leads_to_old(search, variable)) {
                        buffer_printf(&search->found, "$%.*s of %s", (int) strcspn(variable, "= /"), variable,
                                      process->name);
                        return;
                }
}

int app_check_followers(const Release *candidate, const App *app, Error *error) {
        const AppConfig *config = app_config(app);
        Search search = { .config = candidate->config };
        if (config->image || !find_linked_folder(candidate, search.old))
                return 0;

        search.may_use_old = app_config_uses_folder(candidate->config, config, search.old);
        app_walk_processes(app, search_process, &search);
        int r = 0;
        if (buffer_size(&search.found) > 0)
                r = error_set(
                        error, -EINVAL,
                        "app %s would not be proved on the new code: %s leads to %s.\n"
                        "A script, a #! line or a setting of the app follows ReleaseLink= by itself. Use paths "
                        "relative to WorkingDirectory= there, or pass the link from the config; or switch the "
                        "link yourself, and reload.",
                        config->name, buffer_data(&search.found), search.old);
        buffer_release(&search.found);
        return r;
}
