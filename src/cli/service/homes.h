/* Reads and writes each flag in its home, and changes lull's own lines of a config among the user's. */
#pragma once

#include "cli/service/plan.h"
#include "cli/service/settings.h"

/* The section of the service unit for the flags that are no key of the config. systemd skips it. */
#define RECORD_SECTION "X-Lull"
#define RECORD_FORMAT 3

/* A config as lull would write it. */
typedef struct ConfigLines {
        SettingsFile all;
        SettingsFile flags;   /* the lines that are a flag's home */
        SettingsFile derived; /* the others, such as a program's path */
} ConfigLines;

/* That section, with its header. */
const char *unit_write_flags(const Plan *plan);

/* Takes its flags. `app` is set to the flag that says what to serve, if the section names one. */
int unit_read_flags(Plan *plan, const SettingsFile *unit, Flag *app, Error *error);

/* Adds the flags that `text` does not show yet. */
ConfigLines config_lines_make(const Plan *plan, const char *text);

/* Names the plan's [App], and returns the flag that says what the config serves: `recorded` if its key is
 * still there. N_FLAGS if nothing is served. */
Flag config_read_app(Plan *plan, const SettingsFile *config, Flag recorded);

/* Takes the flags whose home is the config. A line that lull derived is no flag, and nor is a value that the
 * flag would refuse. */
void config_read_flags(Plan *plan, const SettingsFile *config, const SettingsFile *derived, Flag app);

/* Changes the keys of the flags that differ, and the derived lines that nobody has edited. Appends to `lost`
 * each line of the user's that had to go. */
void config_update(SettingsFile *config, const ConfigLines *before, const ConfigLines *after, Buffer *lost);

/* Whether a later line with this key adds to it, as opposed to replacing it. */
bool config_key_is_list(const Setting *setting);

/* The value of a key that takes one piece of text, without its quotes; or NULL. */
const char *config_get_text(const SettingsFile *config, const char *section, const char *key);

/* Whether the config or one of its drop-ins has a NapSec= that is not the home of --nap. */
bool config_has_other_naps(const Plan *plan, const SettingsFile *config);

/* Names the drop-ins that set a variable which one of these lines has. */
void config_warn_of_variables(Pool *pool, const char *path, const SettingsFile *lines);
