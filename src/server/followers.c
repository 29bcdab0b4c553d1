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
        bool is_migration;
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

static bool process_is_interpreter(pid_t pid) {
        static const char *const names[] = { "bun",  "deno", "dotnet", "java", "node",
                                             "perl", "php",  "python", "ruby" };
        char program[PATH_MAX];
        process_read_link(pid, "exe", program);
        for (size_t i = 0; i < ELEMENTS(names); i++)
                if (after_prefix(filename_base(program), names[i]))
                        return true;
        return process_is_shell(pid) > 0;
}

/* An interpreter itself may lie in the old folder, where a copy of a virtual environment still names it. */
static bool arguments_lead_to_old(const Search *search, const Buffer *arguments, bool is_interpreter) {
        WORDS_FOREACH (word, arguments)
                if (is_interpreter && word == buffer_data(arguments)
                            ? text_reaches_release_link(word, search->config)
                            : leads_to_old(search, word))
                        return true;
        return false;
}

/* Neither one that a shell keeps for itself, nor one that lull has inherited. */
static bool variable_is_chosen(const char *variable) {
        for (char **own = environ; *own; own++)
                if (streq(*own, variable))
                        return false;
        return !after_prefix(variable, "OLDPWD=") && !after_prefix(variable, "_=");
}

/* The arguments are read first, since the process may be a shell that is about to become another program. */
static void search_process(const ProcessStat *process, const ProcessStat *parent, void *userdata) {
        Search *search = userdata;
        if (buffer_size(&search->found) > 0)
                return;
        CLEANUP(buffer_release) Buffer arguments = { 0 }, variables = { 0 };
        char folder[PATH_MAX];
        process_read_words(process->pid, "cmdline", &arguments);
        process_read_words(process->pid, "environ", &variables);
        process_read_link(process->pid, "cwd", folder);
        bool is_interpreter = process_is_interpreter(process->pid);

        /* A migration may have cp or rsync carry files over from the old release. */
        if (search->is_migration && !is_interpreter && !leads_to_old(search, buffer_data(&arguments)))
                return;
        if (leads_to_old(search, folder))
                buffer_printf(&search->found, "the working directory of %s", process->name);
        else if (arguments_lead_to_old(search, &arguments, is_interpreter))
                buffer_printf(&search->found, "the command line of %s", process->name);
        WORDS_FOREACH (variable, &variables)
                if (buffer_size(&search->found) == 0 && variable_is_chosen(variable) &&
                    leads_to_old(search, variable))
                        buffer_printf(&search->found, "$%.*s of %s", (int) strcspn(variable, "= /"), variable,
                                      process->name);
}

int app_check_followers(const Release *candidate, const App *app, bool is_migration, Error *error) {
        const AppConfig *config = app_config(app);
        Search search = { .config = candidate->config, .is_migration = is_migration };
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
