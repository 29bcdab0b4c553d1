/* Keeps the apps stopped, and a record of that. */
#include "server/pause.h"

#include "base/log.h"
#include "records/records.h"
#include "server/state.h"

static struct { bool set, recorded; } pausing;

void pause_open(void) {
        pausing.recorded = server.state_folder && record_exists(server.state_folder, &record_pause);
        pausing.set = pausing.recorded;
        if (pausing.set)
                log_info("paused: no app starts until `lull resume`");
}

void pause_set(bool paused) {
        if (paused == pausing.set)
                return;
        log_info(paused ? "pausing the apps" : "resuming the apps");
        pausing.set = paused;
        pausing.recorded = false;
        if (!server.state_folder)
                return;

        Error error;
        if (!paused)
                record_remove(server.state_folder, &record_pause);
        else if (record_write_lazily(server.state_folder, &record_pause, "", &error) < 0)
                log_warning("%s; the server stays awake for the pause, which a restart would end",
                            error.text);
        else
                pausing.recorded = true;
}

bool pause_is_set(void) {
        return pausing.set;
}

bool pause_is_recorded(void) {
        return pausing.recorded;
}

bool pause_enforce(void) {
        if (!pausing.set)
                return false;
        for (size_t i = 0; i < server.generation->config->n_apps; i++)
                app_suspend(server.generation->apps[i], server_settings()->drain_timeout);
        return apps_are_at_rest();
}
