/* SPDX-License-Identifier: MIT */
/*
 * Reaping. A reap lists the context's handles, and spares each that a live attacher has held at any
 * time since the reap began. Nobody else frees the rest, so they cannot be reused before they are
 * destroyed. The marks of dead attachers are not needed, so it does not matter at which moment one
 * was killed.
 */
#include "daemon/region/orphans.h"

#include "daemon/region/handles.h"
#include "daemon/region/marks.h"

#include <rdma/mlx5_user_ioctl_cmds.h>

/* The wait for attachers' running commands. It doubles each time that a reap is put off. */
#define FIRST_WAIT_US 25000
#define MAX_WAIT_DOUBLINGS 4
#define POLL_US 200

/* A UAR is a page of the function's BAR, which has 32 MiB by default and serves the whole host. */
#define MAX_ORPHANED_UAR_BYTES (UINT64_C(2) << 20)
#define UAR_BYTES_PER_ATTACHER (UINT64_C(64) << 10)
#define MAX_LEFTOVERS 4096

struct reap {
    struct rd_registration *home;
    int context_fd;
    GPtrArray *attachments;
    uint64_t *since; /* for each of those, its last ticket when the reap began */
    unsigned int untracked;
};

/* Notes each attacher's last ticket, and waits until the commands up to there have returned. */
static bool settle(const struct reap *reap, uint64_t *tickets)
{
    unsigned int doublings = MIN(reap->home->orphans.deferrals, MAX_WAIT_DOUBLINGS);
    int64_t deadline = g_get_monotonic_time() + (FIRST_WAIT_US << doublings);
    bool is_certain = true;
    struct rd_marks head;

    for (guint i = 0; i < reap->attachments->len; i++) {
        bool is_tracked = rd_marks_read_head(reap->attachments->pdata[i], &head);

        tickets[i] = is_tracked ? head.issued : 0;
        is_certain &= is_tracked;
    }
    for (guint i = 0; is_certain && i < reap->attachments->len; i++) {
        const struct rd_attachment *attachment = reap->attachments->pdata[i];

        while ((is_certain = rd_marks_read_head(attachment, &head)) && head.settled < tickets[i]) {
            if (g_get_monotonic_time() > deadline || !rd_attachment_is_present(attachment))
                return false;
            g_usleep(POLL_US);
        }
    }
    return is_certain;
}

static void collect_own(const struct rd_registration *home, GHashTable *held)
{
    RD_EACH_OF (rd_handle, handle, home->own_handles)
        g_hash_table_add(held, GUINT_TO_POINTER(handle->number));
    /* Companions' MRs by their stored handles, which also cover one that is not imported yet. */
    RD_EACH_IN (rd_registration, companion, home->companions) {
        if (rd_registration_is_shared(companion))
            g_hash_table_add(held, GUINT_TO_POINTER(companion->keys.mr_handle));
    }
}

/* A handle's number is unique in its context, whatever its type. */
static void drop_held(struct reap *reap, GArray *handles)
{
    g_autoptr(GHashTable) held = g_hash_table_new(NULL, NULL);
    struct rd_handle *all = (void *)handles->data;
    guint kept = 0;

    collect_own(reap->home, held);
    for (guint i = 0; i < reap->attachments->len; i++) {
        struct rd_attachment *attachment = reap->attachments->pdata[i];

        attachment->is_untracked = !rd_marks_collect(attachment, reap->since[i], held);
        reap->untracked += attachment->is_untracked;
    }
    for (guint i = 0; i < handles->len; i++) {
        if (!g_hash_table_contains(held, GUINT_TO_POINTER(all[i].number)))
            all[kept++] = all[i];
    }
    g_array_set_size(handles, kept);
}

/* Lists the orphans. False if some of them may belong to a live attacher after all. */
static bool find(struct reap *reap, GArray *orphans, bool *is_complete)
{
    g_autofree uint64_t *since = reap->since = g_new(uint64_t, reap->attachments->len);
    g_autofree uint64_t *until = g_new(uint64_t, reap->attachments->len);

    /* Before listing, so that a handle which an attacher is freeing has gone from the list. */
    bool is_certain = settle(reap, since);

    *is_complete = rd_handles_list_all(reap->context_fd, orphans);
    /* After listing, so that every attacher's handle in the list has been marked. */
    is_certain = is_certain && settle(reap, until);
    drop_held(reap, orphans);
    /* An unrestored companion's MR and attachers are unknown, and would look like orphans. */
    return is_certain && reap->untracked == 0 && !reap->home->region->has_unrestored_companion;
}

static uint32_t in_pages(uint64_t bytes)
{
    return bytes / sysconf(_SC_PAGESIZE);
}

static void defer(const struct reap *reap, const GArray *orphans)
{
    struct rd_orphans *left = &reap->home->orphans;
    uint32_t in_use = reap->untracked * in_pages(UAR_BYTES_PER_ATTACHER), uars = 0;

    RD_EACH_OF (rd_handle, handle, orphans)
        uars += handle->type == MLX5_IB_OBJECT_UAR;
    *left = (struct rd_orphans){left->deferrals + 1, orphans->len, uars - MIN(uars, in_use)};
}

/* A QP that is in a multicast group cannot be destroyed, but it can be stopped. */
static void stop_qps(int context_fd, const GArray *orphans)
{
    RD_EACH_OF (rd_handle, handle, orphans) {
        if (handle->type == UVERBS_OBJECT_QP)
            rd_handle_stop_qp(context_fd, handle->number);
    }
}

/* Returns true if the list was cut short, so that another round may find more. */
static bool reap_once(struct reap *reap)
{
    g_autoptr(GArray) orphans = rd_handles_new();
    struct rd_registration *home = reap->home;
    bool is_complete;

    if (!find(reap, orphans, &is_complete)) {
        defer(reap, orphans);
        return false;
    }

    guint found = orphans->len;

    rd_handles_destroy(reap->context_fd, orphans);
    stop_qps(reap->context_fd, orphans);
    home->leftovers = orphans->len;
    home->orphans = (struct rd_orphans){is_complete ? 0 : home->orphans.deferrals + 1, 0, 0};
    return !is_complete && orphans->len < found;
}

void rd_orphans_reap(struct rd_registration *home)
{
    g_autoptr(GPtrArray) attachments = rd_attachments_in(home);
    struct reap reap = {
        .home = home, .context_fd = home->context->verbs->cmd_fd, .attachments = attachments};

    while (reap_once(&reap))
        continue;
    home->needs_reap = false;
}

static int hint_at_cause(const struct rd_registration *home, struct rd_error *error)
{
    g_autoptr(GPtrArray) attachments = rd_attachments_in(home);

    RD_EACH_IN (rd_attachment, attachment, attachments) {
        if (attachment->is_untracked)
            return rd_error_hint(error,
                                 "They go when no attacher is untracked, as process %d of %s is.",
                                 attachment->pid, attachment->user->name);
    }
    return rd_error_hint(error, home->region->has_unrestored_companion
                                    ? "They stay while a companion has not been restored."
                                    : "An attacher may be stopped in the middle of a verbs call.");
}

int rd_orphans_check_room(const struct rd_registration *home, struct rd_error *error)
{
    const char *label = rd_region_label(home->region);

    if (home->orphans.uars >= in_pages(MAX_ORPHANED_UAR_BYTES)) {
        rd_fail(error, ENOSPC,
                "Past attachers of region %s have left %u doorbell pages on %s, and more could "
                "use up the device's.",
                label, home->orphans.uars, home->keys.device);
        hint_at_cause(home, error);
        return rd_error_limit(error, "orphans");
    }
    if (home->leftovers < MAX_LEFTOVERS)
        return 0;
    rd_fail(error, ENOSPC,
            "Past attachers of region %s have left %u objects on %s that will not go.", label,
            home->leftovers, home->keys.device);
    rd_error_hint(error, "They go with the region.");
    return rd_error_limit(error, "leftovers");
}
