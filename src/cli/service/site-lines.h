/* The lines of a config that come from a survey of its sites. */
#pragma once

#include "cli/service/settings.h"

/* Those of one section, each with the comment that marks it. */
const char *site_lines_get(const SettingsFile *config, const char *section);

/* Tells on stderr which lines differ. */
void site_lines_warn(Pool *pool, const char *section, const char *before, const char *after);

/* Puts `lines` in their place, ahead of the user's own. Returns whether that is a change. */
bool site_lines_put(SettingsFile *config, const char *section, const char *lines);

/* Does that for a PHP site's other routes with a Root=, after a survey of each. `folder` holds the config.
 * Returns whether anything has changed, or an error. */
int site_lines_renew_others(SettingsFile *config, const char *folder, bool tells_changes, Error *error);
