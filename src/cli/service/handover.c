/* systemd moves the state folder and changes its owner at the next start. This does the rest. */
#include "cli/service/handover.h"

#include <sys/stat.h>

#include "base/filesystem.h"
#include "cli/common/tool.h"
#include "cli/host/batch.h"
#include "cli/host/untrusted.h"
#include "cli/service/release-store.h"
#include "cli/systemd/unit-text.h"

/* With an ID-mapped mount, the uid is known only while the service runs. */
static uid_t find_dynamic_uid(const Plan *plan, sd_bus *bus) {
        const char *name = plan->layout->name;
        uint64_t dynamic = 0, uid = 0;
        struct stat status;
        UnitState socket;
        Error ignored;
        if (!bus ||
            unit_get_number(bus, name, "service", "Service", "DynamicUser", 'b', &dynamic, &ignored) < 0 ||
            !dynamic)
                return 0;
        if (stat(plan->layout->state_folder, &status) == 0)
                uid = status.st_uid;
        if (uid == NOBODY_ID && unit_get_state(bus, name, "socket", &socket, &ignored) >= 0 &&
            streq(socket.active, "active") && unit_run_job(bus, "StartUnit", name, "service", &ignored) >= 0)
                (void) unit_get_number(bus, name, "service", "Service", "UID", 'u', &uid, &ignored);
        return uid >= FIRST_DYNAMIC_ID && uid <= LAST_DYNAMIC_ID ? (uid_t) uid : 0;
}

static void change_owner(const Plan *plan, const char *folder, uid_t from) {
        Pool *pool = plan->pool;
        const char *real = untrusted_real_path(pool, folder);
        const char *command[] = {
                "chown",
                "-R",
                pool_printf(pool, "--from=%u", from),
                pool_printf(pool, "%s:", plan->sandbox.account.name),
                real,
                NULL,
        };
        Error ignored;
        if (real && folder_check(real) == 0)
                (void) tool_run(command, NULL, &ignored);
}

/* DynamicUser= takes a real account of its name, so this holds even if the change is undone. */
static void adopt_writable_folders(const Handover *handover, const Plan *plan) {
        const Strings *writable = &plan->flags.values[FLAG_WRITABLE];
        for (size_t i = 0; i < writable->count && handover->dynamic_uid != 0; i++)
                change_owner(plan, writable->items[i], handover->dynamic_uid);
}

/* From version 257, the folder of a dynamic account is nobody's and is mounted ID-mapped. systemd keeps that
 * up for any account, for as long as it finds the folder so. */
static bool is_id_mapped(const Plan *plan) {
        struct stat status;
        return stat(plan->layout->state_folder, &status) == 0 && status.st_uid == NOBODY_ID &&
               plan->sandbox.account.uid != NOBODY_ID;
}

/* The way through /proc leads past the service's own mounts, a mapped one among them. */
static void write_owner_change(const Plan *plan, const char *prefix, const char *folder, uid_t from,
                               Buffer *out) {
        buffer_printf(out, "ExecStartPre=%schown -R --from=%u %s: %s\n", prefix, from,
                      plan->sandbox.account.name,
                      unit_word(plan->pool, pool_printf(plan->pool, "/proc/1/root%s", folder), "%$"));
}

static void give_releases(const Plan *plan, uid_t owner, gid_t group) {
        CLEANUP(release_store_close) ReleaseStore store = RELEASE_STORE_CLOSED;
        Error ignored;
        if (folder_check(release_store_locate(plan->pool, plan->release_link)) == 0 &&
            release_store_open(&store, plan->layout->name, plan->release_link, &ignored) >= 0)
                release_store_give(&store, owner, group);
}

/* A piped release is open to one group. While two accounts need it, the new one gets in as its owner. */
static void lend_releases(Handover *handover, const Plan *plan, sd_bus *bus) {
        CLEANUP(freep) char *user = NULL;
        Error ignored;
        if (!bus || !plan->release_link ||
            unit_get_text(bus, plan->layout->name, "service", "Service", "User", &user, &ignored) < 0 ||
            streq(user, plan->sandbox.account.name))
                return;
        give_releases(plan, plan->sandbox.account.uid, (gid_t) -1);
        handover->lends_releases = true;
}

void handover_begin(Handover *handover, const Plan *plan, sd_bus *bus) {
        const Layout *layout = plan->layout;
        lend_releases(handover, plan, bus);
        if (handover->dynamic_uid == 0 && plan_has_own_account(plan) && plan_flag(plan, FLAG_WRITABLE))
                handover->dynamic_uid = find_dynamic_uid(plan, bus);
        bool maps_ids = is_id_mapped(plan);
        if (handover->dynamic_uid == 0 && !maps_ids)
                return;

        UnitState state;
        Error ignored;
        if (!bus || (unit_get_state(bus, layout->name, "socket", &state, &ignored) >= 0 &&
                     !streq(state.active, "active"))) {
                adopt_writable_folders(handover, plan);
                if (maps_ids)
                        change_owner(plan, layout->state_folder, NOBODY_ID);
                return;
        }

        /* A running app would lose its files, so that waits for the moment between the old server and the
         * new. */
        Buffer text = { 0 };
        buffer_append_text(&text, "[Service]\n");
        const Strings *writable = &plan->flags.values[FLAG_WRITABLE];
        for (size_t i = 0; i < writable->count && handover->dynamic_uid != 0; i++) {
                const char *real = untrusted_real_path(plan->pool, writable->items[i]);
                if (real && folder_check(real) == 0)
                        write_owner_change(plan, "-+", real, handover->dynamic_uid, &text);
        }
        if (maps_ids)
                write_owner_change(plan, "+", layout->state_folder, NOBODY_ID, &text);
        BatchFile drop_in = {
                .path = pool_printf(plan->pool, "/run/systemd/system/%s.service.d/lull-handover.conf",
                                    layout->name),
                .text = pool_adopt(plan->pool, buffer_steal(&text)),
        };
        handover->text = drop_in.text;
        if (batch_write(plan->pool, &drop_in, 1, true, &ignored) >= 0)
                handover->drop_in = drop_in.path;
}

/* The next start may come after a reboot, so the drop-in moves out of /run, and deletes itself when it has
 * run. */
bool handover_postpone(Handover *handover, const Plan *plan) {
        if (!handover->drop_in || handover->dynamic_uid == 0)
                return false;
        const char *path = pool_printf(plan->pool, "%s.d/%s", plan->layout->files[FILE_SERVICE_UNIT],
                                       filename_base(handover->drop_in));
        BatchFile move[] = {
                { .path = path,
                  .text = pool_printf(plan->pool, "%sExecStartPre=-+rm -f /proc/1/root%s\n", handover->text,
                                      path) },
                { .path = TAKE(handover->drop_in) },
        };
        Error ignored;
        (void) batch_write(plan->pool, move, ELEMENTS(move), true, &ignored);
        return true;
}

bool handover_end(Handover *handover, const Plan *plan, bool undone) {
        if (handover->lends_releases)
                give_releases(plan, 0, undone ? (gid_t) -1 : plan->sandbox.account.gid);

        /* The old app went on writing until it was stopped. */
        adopt_writable_folders(handover, plan);
        if (!handover->drop_in || (!undone && is_id_mapped(plan)))
                return false;
        (void) unlink(handover->drop_in);
        (void) rmdir(pool_parent(plan->pool, TAKE(handover->drop_in)));
        return true;
}
