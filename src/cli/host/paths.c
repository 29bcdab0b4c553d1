/* The names of services, and where their files are. */
#include "cli/host/paths.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>

#include "base/filesystem.h"
#include "base/suggest.h"

bool service_name_is_valid(const char *name) {
        for (const char *letter = name; *letter; letter++)
                if (!isalnum((unsigned char) *letter) && !strchr("-_", *letter))
                        return false;
        return isalnum((unsigned char) name[0]) && strlen(name) <= SERVICE_NAME_MAX;
}

static PRINTF(3, 4) int make_path(char **path, Error *error, const char *format, ...) {
        Buffer text = { 0 };
        va_list arguments;
        va_start(arguments, format);
        buffer_vprintf(&text, format, arguments);
        va_end(arguments);
        *path = buffer_steal(&text);
        return *path ? 0 : error_set(error, -ENOMEM, "%m");
}

static const char *folder_from_environment(const char *variable) {
        const char *value = getenv(variable);
        return value && value[0] == '/' ? value : NULL;
}

int service_config_home(bool user, char **folder, Error *error) {
        const char *chosen = user ? folder_from_environment("XDG_CONFIG_HOME") : LULL_SYSCONFDIR;
        if (chosen)
                return make_path(folder, error, "%s", chosen);
        const char *home = folder_from_environment("HOME");
        if (!home)
                return error_set(error, -ENXIO, "--user needs $HOME or $XDG_CONFIG_HOME; set one of them");
        return make_path(folder, error, "%s/.config", home);
}

int service_runtime_home(bool user, char **folder, Error *error) {
        const char *chosen = user ? folder_from_environment("XDG_RUNTIME_DIR") : "/run";
        if (!chosen)
                return error_set(error, -ENXIO,
                                 "--user needs $XDG_RUNTIME_DIR; log in as that user, not by su");
        return make_path(folder, error, "%s", chosen);
}

int service_check_name(const char *name, Error *error) {
        if (service_name_is_valid(name))
                return 0;
        return error_set(error, -EINVAL,
                         "\"%s\" is not a service name, which has up to %d letters, digits, - and _", name,
                         SERVICE_NAME_MAX);
}

int service_config_path(const char *name, bool user, char **path, Error *error) {
        CLEANUP(freep) char *home = NULL;
        int r = service_check_name(name, error);
        if (r >= 0)
                r = service_config_home(user, &home, error);
        return r < 0 ? r : make_path(path, error, "%s/lull/%s.conf", home, name);
}

int service_control_path(const char *name, bool user, char **path, Error *error) {
        CLEANUP(freep) char *home = NULL;
        int r = service_check_name(name, error);
        if (r >= 0)
                r = service_runtime_home(user, &home, error);
        return r < 0 ? r : make_path(path, error, "%s/lull/%s/control", home, name);
}

int service_cache_home(bool user, char **folder, Error *error) {
        const char *home = folder_from_environment("HOME");
        const char *cache_home = user ? folder_from_environment("XDG_CACHE_HOME") : "/var/cache";
        if (cache_home)
                return make_path(folder, error, "%s/lull", cache_home);
        return make_path(folder, error, "%s/.cache/lull", home ? home : "");
}

int service_state_folder(const char *name, bool user, char **folder, Error *error) {
        if (!user)
                return make_path(folder, error, "/var/lib/lull/%s", name);

        /* Since version 254, systemd keeps a user's state apart from their configuration. */
        const char *home = folder_from_environment("HOME"),
                   *state_home = folder_from_environment("XDG_STATE_HOME");
        CLEANUP(freep) char *apart = NULL, *config_home = NULL;
        int r = state_home ? make_path(&apart, error, "%s/lull/%s", state_home, name)
                           : make_path(&apart, error, "%s/.local/state/lull/%s", home ? home : "", name);
        if (r >= 0 && folder_check(apart) == 0) {
                *folder = TAKE(apart);
                return 0;
        }
        if (r >= 0)
                r = service_config_home(user, &config_home, error);
        return r < 0 ? r : make_path(folder, error, "%s/lull/%s", config_home, name);
}

int service_list(bool user, Strings *names, Error *error) {
        CLEANUP(freep) char *home = NULL;
        CLEANUP(freep) char *folder = NULL;
        int r = service_config_home(user, &home, error);
        if (r >= 0)
                r = make_path(&folder, error, "%s/lull", home);
        if (r < 0)
                return r;

        struct dirent **entries = NULL;
        int count = scandir(folder, &entries, NULL, alphasort);
        if (count < 0)
                return errno == ENOENT ? 0 : error_set(error, negative_errno(), "cannot list %s: %m", folder);
        for (int i = 0; i < count; i++) {
                char *name = entries[i]->d_name;
                char *ending = strrchr(name, '.');
                if (r >= 0 && ending && streq(ending, ".conf")) {
                        *ending = '\0';
                        r = service_name_is_valid(name) ? strings_add(names, name) : 0;
                }
                free(entries[i]);
        }
        free(entries);
        return r < 0 ? error_set(error, r, "%m") : 0;
}

int service_refuse_unknown(const char *name, bool user, Error *error) {
        CLEANUP(strings_release) Strings names = { 0 };
        Suggestion suggestion = { .typed = name };
        (void) service_list(user, &names, error);
        for (size_t i = 0; i < names.count; i++)
                if (!streq(names.items[i], name))
                        suggestion_offer(&suggestion, names.items[i]);
        if (suggestion.best)
                return error_set(error, -ENOENT, "there is no service %s; did you mean %s?", name,
                                 suggestion.best);
        return error_set(error, -ENOENT,
                         "there is no service %s; `lull status` lists them and `lull new` makes one", name);
}
