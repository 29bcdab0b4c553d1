/* Pages an app out, and keeps count of what that writes. */
#include "apps/nap.h"

#include "base/log.h"
#include "base/value.h"
#include "sys/cgroup.h"

/* A repeat is worth it when a twentieth of the app's waking size is back, and no less than this. */
#define REPEAT_SHARE 20
#define REPEAT_SIZE_MIN MIB
#define REPEAT_GAP (10 * SECOND) /* from one repeat to the next */

/* 0 for a figure that this kernel does not keep. */
static uint64_t nap_read(const Nap *nap, const char *file, const char *label) {
        uint64_t number = 0;
        (void) kernel_read_number(nap->cgroup, file, label, &number);
        return number;
}

static uint64_t nap_size(const Nap *nap) {
        return nap_read(nap, "memory.current", "");
}

/* What is in memory, and has no file to go back to. */
static uint64_t nap_swappable(const Nap *nap) {
        return nap_read(nap, "memory.stat", "anon ") + nap_read(nap, "memory.stat", "shmem ");
}

/* Returns whether the way is clear. */
static bool nap_note(Nap *nap, PagingObstacle obstacle, const char *detail) {
        if (obstacle != PAGING_POSSIBLE && obstacle != nap->obstacle)
                log_warning("app %s sleeps instead of napping: %s%s%s", nap->config->name,
                            paging_words(obstacle)->cause, detail ? ": " : "", detail ? detail : "");
        nap->obstacle = obstacle;
        return obstacle == PAGING_POSSIBLE;
}

static bool nap_note_refusal(Nap *nap, int code) {
        Error error;
        error_format(&error, code, "cannot reclaim %s: %m", nap->cgroup);
        return nap_note(nap, PAGING_CGROUP_REFUSED, error.text);
}

/* The kernel does not say how much it wrote for one cgroup. It was no more than the app had, and no more than
 * the whole host wrote meanwhile. */
static void nap_count_written(Nap *nap) {
        uint64_t written = nap->swappable, host_written = 0;
        if (paging_count_written(&host_written) >= 0 && host_written >= nap->host_written)
                written = MIN(written, host_written - nap->host_written);
        nap->written += written;
        if (nap->is_repeat && !paging_is_in_memory())
                wear_add(&nap->wear, loop_now(), written);
}

/* Memory that went and was brought back at once still has its place in swap, and is no failure. */
static bool nap_has_failed(const Nap *nap) {
        uint64_t half = MAX(nap->swappable / 2, REPEAT_SIZE_MIN);
        return nap_swappable(nap) > half && nap_read(nap, "memory.swap.current", "") < half;
}

static void nap_reclaimed(Background *reclaim, int result) {
        Nap *nap = CONTAINER_OF(reclaim, Nap, reclaim);
        nap_count_written(nap);
        if (!nap->awaited)
                return;
        nap->awaited = false;

        /* An earlier one was still ending when this one was asked for. */
        if (result == -ECANCELED && nap_page_out(nap))
                return;
        if (result >= 0) {
                /* Of two results the lower, since a garbage collector may have run at the end of one. */
                uint64_t size = nap_size(nap);
                nap->size_least = MIN(size, nap->size_after);
                nap->size_after = size;
                nap->finished_at = loop_now();
                if (nap_note(nap, nap_has_failed(nap) ? PAGING_STAYED : PAGING_POSSIBLE, NULL))
                        log_debug("app %s is paged out, but for %s", nap->config->name,
                                  format_size(nap->size_after).text);
        } else if (result != -ECANCELED)
                nap_note_refusal(nap, result);
        nap->paged_out(nap);
}

void nap_init(Nap *nap, const AppConfig *config, void (*paged_out)(Nap *nap)) {
        *nap = (Nap){ .paged_out = paged_out, .config = config, .reclaim.done = nap_reclaimed };
        if (config->nap == 0 || config->always_on)
                return;

        /* Swap can be added while the app runs, so it gets its cgroup without any. */
        Error error;
        PagingObstacle obstacle = paging_check_host(0);
        bool has_cgroups = obstacle == PAGING_POSSIBLE || obstacle >= PAGING_NO_SWAP;
        int r = has_cgroups ? cgroup_make_for_app(config->name, &nap->cgroup, &error) : 0;
        if (r == -EUNATCH)
                nap_note(nap, PAGING_NOT_DELEGATED, NULL);
        else if (r < 0)
                nap_note(nap, PAGING_CGROUP_REFUSED, error.text);
        else
                nap_note(nap, obstacle, NULL);
}

void nap_release(Nap *nap) {
        background_release(&nap->reclaim);
        free(TAKE(nap->cgroup));
}

void nap_inherit(Nap *nap, const Nap *former) {
        nap->count += former->count;
        nap->written += former->written;
        nap->wear = former->wear;
}

/* A page that was only read since it came back has kept its place in swap. What a try has found stands until
 * the next has ended. */
static bool nap_check_host(Nap *nap) {
        uint64_t swappable = nap_swappable(nap), placed = nap_read(nap, "memory.stat", "swapcached ");
        PagingObstacle obstacle = paging_check_host(swappable - MIN(swappable, placed));
        if (obstacle == PAGING_POSSIBLE && nap->obstacle >= PAGING_CGROUP_REFUSED)
                return true;
        return nap_note(nap, obstacle, NULL);
}

bool nap_begin(Nap *nap) {
        if (!nap->cgroup)
                return false;
        if (nap_read(nap, "cgroup.events", "populated ") == 0)
                return nap_note(nap, PAGING_CGROUP_REFUSED, "the app could not enter it");
        if (!nap_check_host(nap))
                return false;

        nap->ends_at = usec_add(loop_now(), nap->config->nap);
        nap->size_awake = nap_size(nap);
        nap->size_after = 0;
        nap->finished_at = 0;
        nap->count++;
        return true;
}

bool nap_page_out(Nap *nap) {
        if (!nap_check_host(nap))
                return false;
        if (!background_is_running(&nap->reclaim)) {
                nap->is_repeat = nap->finished_at != 0;
                nap->swappable = nap_swappable(nap);
                (void) paging_count_written(&nap->host_written);
                int r = reclaim_start(&nap->reclaim, nap->cgroup);
                if (r < 0)
                        return nap_note_refusal(nap, r);
        }
        nap->awaited = true;
        return true;
}

void nap_interrupt(Nap *nap) {
        nap->awaited = false;
        background_interrupt(&nap->reclaim);
}

Usec nap_remaining(const Nap *nap) {
        return nap->ends_at == FOREVER ? FOREVER : nap->ends_at - MIN(nap->ends_at, loop_now());
}

bool nap_wants_repeat(const Nap *nap) {
        bool too_soon = nap->is_repeat && loop_now() < nap->finished_at + REPEAT_GAP;
        return !too_soon && wear_allows_more(&nap->wear, loop_now()) &&
               nap_size(nap) > nap->size_least + MAX(nap->size_awake / REPEAT_SHARE, REPEAT_SIZE_MIN);
}
