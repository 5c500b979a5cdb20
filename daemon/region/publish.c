/* SPDX-License-Identifier: MIT */
/* region.publish. */
#include "daemon/region/publish.h"

#include "daemon/base/thread.h"
#include "daemon/core/wait.h"
#include "daemon/region/allow.h"
#include "daemon/region/attachment.h"
#include "daemon/region/record.h"
#include "daemon/region/region_reconcile.h"
#include "daemon/region/rekey.h"
#include "daemon/region/replace.h"
#include "daemon/verbs/mr.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_LABEL_NAME_BYTES 64
#define MAX_LABEL_TEXT_BYTES 256
#define LABEL_NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-/"

#define PUBLISH_REQUEST(X) \
    X(REF(region), id, "Id or name of the region", .required = true) \
    X(REF(region), replaces, \
      "A region whose name it takes in the same step. That one goes with its last attacher", \
      .foreign = true)
RD_PARAMS(publish_request, PUBLISH_REQUEST);

static const struct rd_event_type published_event = {
    "region_published", "A region's bytes are final, and it can only be read", LOG_INFO, NULL};

int rd_region_check_labels(const struct rd_call *call)
{
    rd_assert_on_loop();
    const struct rd_region_params *params = RD_PARAMS_OF(call, rd_region_params);

    RD_EACH (label, params->labels) {
        size_t length = strspn(label->key, LABEL_NAME_CHARACTERS);

        if (length == 0 || length > MAX_LABEL_NAME_BYTES || label->key[length])
            return rd_fail_param(call->error, "labels",
                                 "A label's name has 1 to %d letters, digits and any of _ . - /.",
                                 MAX_LABEL_NAME_BYTES);
        if (strlen(label->text) > MAX_LABEL_TEXT_BYTES)
            return rd_fail_param(call->error, "labels", "Label \"%s\" is longer than %d bytes.",
                                 label->key, MAX_LABEL_TEXT_BYTES);
    }
    return 0;
}

int rd_region_check_open(const struct rd_region *region, const struct rd_session *session,
                         struct rd_error *error)
{
    rd_assert_on_loop();
    const char *successor = rd_region_state(region)->publication.replaced_by;
    uid_t uid = session->user->uid;

    if (region->object->session && region->object->session != session)
        return rd_fail(error, EAGAIN, "Region %s is still being loaded.", rd_region_label(region));
    if ((uid == 0 || uid == geteuid()) && rd_allow_is_reader(region->object, session))
        return rd_fail(
            error, EPERM,
            "%s may only read region %s, but a file's mode cannot keep that user from writing.",
            session->user->name, rd_region_label(region));
    if (!successor)
        return 0;
    rd_fail(error, ESTALE, "%s has been replaced by %s.", region->object->id, successor);
    return rd_error_hint(error, "Use its name, which leads to the present version.");
}

/*
 * Whoever holds a descriptor can open its file again through /proc, as far as the file's mode
 * allows, and a memfd starts with 0777. A seal would be no way out: regions are sealed against
 * further seals, and Linux 6.1 registers only mappings that can be written.
 */
int rd_region_open_read_only(const struct rd_region *region, struct rd_error *error)
{
    rd_assert_on_worker();
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", region->memory_fd);
    int fd = fchmod(region->memory_fd, S_IRUSR | S_IRGRP | S_IROTH) < 0
                 ? -1
                 : open(path, O_RDONLY | O_CLOEXEC);

    if (fd >= 0)
        return fd;

    int r = rd_errno();

    return rd_fail(error, -r, "The memory of region %s cannot be opened for reading only: %s.",
                   rd_region_label(region), g_strerror(-r));
}

void rd_region_wake_waiters(const struct rd_region *region)
{
    rd_assert_on_loop();
    rd_wait_announce(region->object->id);
    if (region->object->name)
        rd_wait_announce(region->object->name);
}

static bool can_write(const struct rd_object *user)
{
    if (strcmp(user->kind->name, "mr") == 0)
        return !RD_EXTRA_OF(user, rd_mr)->is_read_only;
    return strcmp(user->kind->name, "umem") == 0;
}

static int check_no_object_writes(const struct rd_call *call)
{
    for (const GList *link = call->object->users.head; link; link = link->next) {
        const struct rd_object *user = ((const struct rd_edge *)link->data)->user;

        if (!can_write(user))
            continue;
        rd_fail(call->error, EBUSY, "Region %s can still be written through %s.",
                rd_region_label(RD_EXTRA_OF(call->object, rd_region)), user->id);
        return rd_error_hint(call->error, "Destroy that first; region.evict ends another user's.");
    }
    return 0;
}

static int check_no_attacher_writes(const struct rd_region *region, struct rd_error *error)
{
    RD_EACH_IN (rd_attachment, attachment, region->attachments) {
        if (attachment->is_reader || !rd_attachment_is_present(attachment))
            continue;
        rd_fail(error, EBUSY, "Region %s can still be written by process %d of %s.",
                rd_region_label(region), attachment->pid, attachment->user->name);
        return rd_error_hint(error, "Every writer must detach or end first.");
    }
    return 0;
}

static int check(struct rd_call *call)
{
    const struct publish_request *request = RD_PARAMS_OF(call, publish_request);
    const struct rd_region *region = RD_EXTRA_OF(call->object, rd_region);
    int r = rd_region_check_open(region, call->session, call->error);

    if (r == 0 && rd_region_is_companion(region) && region->primary->is_draft)
        r = rd_fail(call->error, EINVAL, "Region %s does not persist yet; publish that one first.",
                    rd_region_label(region->primary));
    if (r == 0 && request->replaces)
        r = rd_replace_check(call, RD_EXTRA_OF(request->replaces, rd_region));
    call->extra_ms = 2 * rd_pinning_time_ms(region->size) * region->registrations->len;
    call->reply_bytes = rd_region_reply_bytes(call->object, rd_region_params(region));
    return r < 0 ? r : check_no_object_writes(call);
}

static int make_final(struct rd_region *region, struct rd_region *old, struct rd_error *error)
{
    struct rd_region_publication *publication = &rd_region_state(region)->publication;

    rd_attachments_reap(region);

    int r = check_no_attacher_writes(region, error);

    if (r < 0)
        return r;
    publication->published = true;

    struct rd_rekeying *rekeying = rd_rekey_begin(region, error);

    r = -error->number;
    if (rekeying) {
        /* The commit point: after the record is written, a crash leaves the region published. */
        r = old ? rd_replace(region, old, error) : rd_record_commit(region, error);
        rd_rekey_end(rekeying, r == 0);
    }
    publication->published = r == 0;
    return r;
}

static int run(struct rd_call *call)
{
    const struct publish_request *request = RD_PARAMS_OF(call, publish_request);
    struct rd_region *region = RD_EXTRA_OF(call->object, rd_region);
    struct rd_region *old = request->replaces ? RD_EXTRA_OF(request->replaces, rd_region) : NULL;
    bool *was_published = call->saved = g_new(bool, 1);

    *was_published = rd_region_is_published(region);
    if (!*was_published)
        return make_final(region, old, call->error);
    return old ? rd_replace(region, old, call->error) : 0;
}

static void conclude(struct rd_call *call)
{
    const struct publish_request *request = RD_PARAMS_OF(call, publish_request);
    struct rd_region *region = RD_EXTRA_OF(call->object, rd_region);
    const bool *was_published = call->saved;

    rd_object_make_persistent(call->object);
    if (request->replaces)
        rd_replace_conclude(region, RD_EXTRA_OF(request->replaces, rd_region));
    /* A later step of the transaction may have destroyed it. */
    if (!call->object->is_attached)
        return;
    rd_region_publish(region);
    if (!*was_published)
        rd_event_emit(&(struct rd_event){.type = &published_event, .object = call->object},
                      "Region %s is published.", rd_region_label(region));
    rd_region_ask_for_reconcile(region);
    rd_region_wake_waiters(region);
}

static const struct rd_method methods[] = {
    {
        .name = "region.publish",
        .doc = "Make a region's bytes final, so that it can only be read, and make it persist",
        .params = publish_request_record,
        .check = check,
        .run = run,
        .publish = conclude,
    },
    {0},
};

static const struct rd_event_type *const events[] = {&published_event, NULL};

RD_MODULE(publish, .methods = methods, .events = events);
