/* Reads the units of formats 1 and 2, which had no copy, and kept only some of their flags in [X-Lull]. */
#pragma once

#include "cli/service/render.h"

/* Takes the flags that those formats showed only by their effects. Returns the flag that says what to serve,
 * or N_FLAGS. */
Flag import_flags(Plan *plan, const SettingsFile *service, const SettingsFile *config);

/* Turns today's rendering of those flags into the lines that lull wrote then. */
void import_rendering(const Plan *plan, const SettingsFile *config, Rendering *rendering);
