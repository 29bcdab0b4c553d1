/* The list of an app's processes, and what is done to all of them. */
#include "apps/children.h"

#include <assert.h>

#include "base/log.h"
#include "config/stand-in.h"
#include "sys/cgroup.h"

/* For each instance or worker. An app that ignores SIGTERM would else gain a copy with every wake. */
#define FINISHING_COPIES_MAX 3

/* Of the apps that have ever started a process. */
static List all_children = { &all_children, &all_children };

static void child_exited(Process *process) {
        Child *child = CONTAINER_OF(process, Child, process);
        child->exited = true;
        if (child->wake)
                task_post(child->wake);
}

static void child_gone(Process *process) {
        Child *child = CONTAINER_OF(process, Child, process);
        list_remove(&child->link);
        task_post(child->children->changed);
        if (child->wake)
                task_post(child->wake);
        else
                free(child);
}

static bool child_is_finishing(const Child *child) {
        return !child->wake && child->process.terminated_at != 0;
}

static void children_limit_finishing(Children *children, ChildRole role) {
        const AppConfig *config = children->config;
        size_t copies = role == CHILD_WORKER ? commands_count(config->exec_worker) : config->instances;
        Child *oldest = NULL;
        size_t count = 0;
        LIST_FOREACH (Child, child, &children->all, link)
                if (child->role == role && child_is_finishing(child) && !child->process.killed &&
                    count++ == 0)
                        oldest = child;
        if (!oldest || count <= FINISHING_COPIES_MAX * copies)
                return;
        log_warning("%zu earlier copies of app %s have not ended after SIGTERM; killing the oldest", count,
                    config->name);
        process_kill(&oldest->process);
}

int children_start(Children *children, ChildRole role, const Spawn *plan, Task *wake, Child **result,
                   Error *error) {
        assert(wake);
        if (role == CHILD_SERVER || role == CHILD_WORKER)
                children_limit_finishing(children, role);

        CLEANUP(freep) Child *child = malloc(sizeof(Child));
        if (!child)
                return error_set(error, -ENOMEM, "%m");
        *child = (Child){ children, role, { .exited = child_exited, .gone = child_gone }, .wake = wake };
        Spawn marked = *plan;
        marked.expendable = children->unproven;
        marked.cgroup = children->cgroup;
        int r = process_start(&child->process, &marked, error);
        if (r < 0)
                return r;
        list_append(&children->all, &child->link);
        if (!list_is_linked(&children->link))
                list_append(&all_children, &children->link);
        *result = TAKE(child);
        return 0;
}

Child *child_let_go(Child *child) {
        if (!child)
                return NULL;
        child->wake = NULL;
        if (child_is_gone(child)) {
                list_remove(&child->link);
                free(child);
        }
        return NULL;
}

void children_stop(Children *children, Usec patience) {
        LIST_FOREACH (Child, child, &children->all, link)
                if (child->process.terminated_at == 0)
                        process_terminate(&child->process, patience);
}

void children_stop_leftovers(Children *children) {
        LIST_FOREACH (Child, child, &children->all, link)
                if (child->role == CHILD_SERVER && !child->wake && !child_is_finishing(child))
                        process_terminate(&child->process, children->config->stop_timeout);
}

bool children_are_finishing(const Children *children) {
        LIST_FOREACH (Child, child, &children->all, link)
                if (child_is_finishing(child))
                        return true;
        return children->unit.state == LEASE_ENDING;
}

bool children_have_older_copy(const Children *children) {
        LIST_FOREACH (Children, other, &all_children, link) {
                if (other == children || !streq(other->config->name, children->config->name))
                        continue;
                LIST_FOREACH (Child, child, &other->all, link)
                        if (child->role == CHILD_SERVER && !child_is_gone(child))
                                return true;
        }
        return false;
}

void children_hurry(Children *children, Usec patience) {
        LIST_FOREACH (Child, child, &children->all, link)
                if (child->process.terminated_at != 0)
                        process_terminate(&child->process, patience);
}

static uint64_t containers_read(const char *file, const char *label) {
        const char *cgroup = getenv(STAND_IN_CGROUP_VARIABLE);
        CLEANUP(buffer_release) Buffer folder = { 0 };
        buffer_printf(&folder, "%s%s", cgroup_find_top(), cgroup ? cgroup : "");
        uint64_t number = 0;
        if (cgroup)
                (void) kernel_read_number(buffer_data(&folder), file, label, &number);
        return number;
}

Usec children_cpu_time(const Children *children) {
        if (children->config->image)
                return containers_read("cpu.stat", "usage_usec");

        Usec total = 0;
        LIST_FOREACH (Child, child, &children->all, link)
                if (!child_is_finishing(child))
                        total += process_cpu_time(&child->process);
        return total;
}

static void add_private_size(const ProcessStat *process, const ProcessStat *parent, void *userdata) {
        *(uint64_t *) userdata += process_read_private_size(process->pid);
}

uint64_t children_private_size(const Children *children) {
        if (children->config->image)
                return containers_read("memory.stat", "anon ");

        uint64_t total = 0;
        LIST_FOREACH (Child, child, &children->all, link)
                if (!child_is_finishing(child))
                        process_walk(&child->process, add_private_size, &total);
        return total;
}

void children_mark_proven(Children *children) {
        children->unproven = false;
        compile_cache_end_trial(&children->cache);
        LIST_FOREACH (Child, child, &children->all, link)
                process_protect(&child->process);
}

void children_init(Children *children, const AppConfig *config, Task *changed) {
        *children = (Children){ config, changed, .exclusive = config->replace == REPLACE_STOP_FIRST };
        output_init(&children->output, config->name);
        hold_init(&children->hold);
        children->unit.changed = changed;
        list_init(&children->all);
}

void children_release(Children *children) {
        LIST_FOREACH (Child, child, &children->all, link) {
                assert(child_is_gone(child) && !child->wake);
                free(child);
        }
        list_remove(&children->link);
        compile_cache_release(&children->cache);
        output_release(&children->output);
        hold_release(&children->hold);
        lease_release(&children->unit);
}
