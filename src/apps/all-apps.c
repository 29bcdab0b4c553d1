/* What the server asks of all its apps at once, the replaced ones included. */
#include "apps/app-private.h"
#include "apps/app.h"
#include "apps/passive.h"

bool apps_are_at_rest(void) {
        LIST_FOREACH (App, app, &all_apps, link)
                if (!app_is_at_rest(app))
                        return false;
        return true;
}

Activity apps_activity(void) {
        Activity most = ACTIVITY_ASLEEP;
        LIST_FOREACH (App, app, &all_apps, link)
                if (!app_is_stopped(app) && app->config->connect.length == 0)
                        most = MAX(most, app_is_in_nap(app) ? ACTIVITY_NAPPING : ACTIVITY_AWAKE);
        return most;
}

bool apps_are_napping(void) {
        bool found = false;
        LIST_FOREACH (App, app, &all_apps, link) {
                if (!app_is_in_nap(app) && !app_is_at_rest(app))
                        return false;
                found |= app_is_in_nap(app);
        }
        return found;
}

bool apps_are_held(void) {
        LIST_FOREACH (App, app, &all_apps, link)
                if (!app_is_stopped(app) && hold_is_taken(&app->children.hold))
                        return true;
        return false;
}

void apps_mark_holds(void) {
        LIST_FOREACH (App, app, &all_apps, link)
                hold_mark(&app->children.hold);
}

bool apps_have_earlier_holds(void) {
        LIST_FOREACH (App, app, &all_apps, link)
                if (!app_is_stopped(app) && hold_has_earlier(&app->children.hold))
                        return true;
        return false;
}

void apps_end_passive_streams(void) {
        LIST_FOREACH (App, app, &all_apps, link)
                app_end_passive_streams(app);
}
