/* What the next server, and `lull status` meanwhile, need to know of the apps: failures, and a good Host. */
#pragma once

/* Both take the control socket's path, or NULL. Without a state folder, the record lies beside that. */
void app_record_load(const char *control);
void app_record_save(const char *control);
