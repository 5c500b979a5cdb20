/* SPDX-License-Identifier: MIT */
/* Moving a name from one region to the next, and destroying those that are replaced. */
#include "daemon/region/replace.h"

#include "daemon/base/loop.h"
#include "daemon/base/thread.h"
#include "daemon/core/teardown.h"
#include "daemon/region/attachment.h"
#include "daemon/region/publish.h"
#include "daemon/region/record.h"
#include "daemon/region/region_object.h"
#include "daemon/region/region_reconcile.h"

/* No event tells when the last MR on a region has gone. */
#define RECHECK_MS 1000

#define REGION_REPLACEMENT(X) \
    X(STRING, name, "The name that has moved") \
    X(STRING, replaced, "Id of the region that had it") \
    X(STRING, replaced_by, "Id of the region that has it now")
RD_RESULT(region_replacement, REGION_REPLACEMENT);

static const struct rd_event_type replaced_event = {"region_replaced",
                                                    "A region's name has moved to a new version",
                                                    LOG_INFO, region_replacement_record};

static GQueue replaced; /* rd_object, each with a reference */
static struct event *timer;
static bool is_stopping;
static bool (*is_declared)(const struct rd_object *object);

void rd_replace_protect(bool (*test)(const struct rd_object *object))
{
    is_declared = test;
}

static struct rd_region_publication *publication_of(const struct rd_region *region)
{
    return &rd_region_state(region)->publication;
}

const char *rd_replace_stored_name(const struct rd_region *region)
{
    if (publication_of(region)->replaced_by)
        return NULL;
    return region->new_name ? region->new_name : region->object->first_name;
}

static int check_movable(const struct rd_region *region, struct rd_error *error)
{
    const struct rd_object *object = region->object;

    if (!is_declared(object))
        return 0;
    return rd_fail_param(error, "replaces", "Region %s is declared, and must keep its name.",
                         rd_region_label(region));
}

/* Companions and region objects would keep the old version alive, and the new would lack them. */
static int check_context_unused(const struct rd_region *old, struct rd_error *error)
{
    for (const GList *link = old->object->users.head; link; link = link->next) {
        const struct rd_object *user = ((const struct rd_edge *)link->data)->user;

        if (user->kind == &rd_region_kind || rd_is_region_object(user))
            return rd_fail(error, EBUSY, "Region %s cannot be replaced while %s uses its context.",
                           rd_region_label(old), user->id);
    }
    return 0;
}

int rd_replace_check(const struct rd_call *call, const struct rd_region *old)
{
    rd_assert_on_loop();
    const struct rd_object *object = old->object;
    int r = rd_region_check_open(old, call->session, call->error);

    if (r < 0)
        return r;
    if (object->owner != call->object->owner) {
        rd_fail(call->error, EPERM, "Region %s belongs to %s, and a name stays with its owner.",
                rd_region_label(old), object->owner->name);
        return rd_error_field(call->error, "replaces");
    }
    if (object == call->object || !object->name || object->phase != RD_LIVE || old->is_draft)
        return rd_fail_param(call->error, "replaces",
                             "\"replaces\" must be another region, which has a name and persists.");
    r = check_movable(old, call->error);
    if (r == 0)
        r = check_movable(RD_EXTRA_OF(call->object, rd_region), call->error);
    return r < 0 ? r : check_context_unused(old, call->error);
}

int rd_replace(struct rd_region *region, struct rd_region *old, struct rd_error *error)
{
    rd_assert_on_worker();
    struct rd_region_publication *publication = publication_of(region);

    if (region->new_name || old->new_name || publication->replaced_by ||
        publication_of(old)->replaced_by)
        return rd_fail(error, EINVAL,
                       "A region can take part in one replacement in a transaction.");

    char *earlier = publication->replaces;

    publication->replaces = g_strdup(old->object->id);
    region->new_name = old->object->first_name;

    int r = rd_record_commit(region, error);

    if (r < 0) {
        region->new_name = NULL;
        g_free(publication->replaces);
        publication->replaces = earlier;
        return r;
    }
    g_free(earlier);
    publication_of(old)->replaced_by = g_strdup(region->object->id);
    /* If this fails, rd_region_ask_for_reconcile() tries again. */
    old->has_unrecorded_keys = rd_record_update(old, rd_region_params(old), error) < 0;
    rd_error_clear(error);
    return 0;
}

static bool is_unused(const struct rd_object *object)
{
    const struct rd_region_state *state = RD_SHOWN_STATE_OF(object, rd_region_state);

    return state->attachers.count == 0 && !object->users.head &&
           !RD_EXTRA_OF(object, rd_region)->has_unrestored_companion;
}

/* A replaced region takes no new users, so one that is unused stays so. */
static void destroy_unused(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    for (guint left = replaced.length; left > 0; left--) {
        struct rd_object *object = g_queue_pop_head(&replaced);

        if (object->phase == RD_LIVE && !is_unused(object)) {
            g_queue_push_tail(&replaced, object);
            continue;
        }
        if (object->phase == RD_LIVE)
            rd_teardown_evicted(object);
        rd_object_unref(object);
    }
    if (replaced.length > 0)
        rd_timer_start(timer, RECHECK_MS);
}

static void destroy_when_unused(struct rd_region *old)
{
    if (is_stopping)
        return;
    if (old->has_unrecorded_keys)
        rd_region_ask_for_reconcile(old);
    if (!timer)
        timer = rd_event_new(-1, 0, destroy_unused, NULL);
    g_queue_push_tail(&replaced, rd_object_ref(old->object));
    rd_timer_start(timer, 0);
}

static void move_name(struct rd_object *from, struct rd_object *to)
{
    rd_object_rename(from, NULL);
    g_free(to->first_name);
    to->first_name = g_steal_pointer(&from->first_name);
    rd_object_rename(to, to->first_name);
}

static void announce_to(struct rd_event event, const struct region_replacement *news)
{
    event.type = &replaced_event;
    event.details = news;
    rd_event_emit(&event, "Region %s is %s now, and no longer %s.", news->name, news->replaced_by,
                  news->replaced);
}

/* Only the owner and admins see an object's events, so each guest who is attached gets a copy. */
static void announce(const struct rd_region *region, const struct rd_region *old)
{
    const struct region_replacement news = {.name = region->object->name,
                                            .replaced = old->object->id,
                                            .replaced_by = region->object->id};
    g_autoptr(GHashTable) told = g_hash_table_new(NULL, NULL);
    const struct rd_user *owner = old->object->owner;

    announce_to((struct rd_event){.object = old->object}, &news);
    RD_EACH_IN (rd_attachment, attachment, old->attachments) {
        struct rd_user *user = attachment->user;

        if (user != owner && !user->is_exempt && g_hash_table_add(told, user))
            announce_to((struct rd_event){.owner = user, .cause = owner}, &news);
    }
}

void rd_replace_conclude(struct rd_region *region, struct rd_region *old)
{
    rd_assert_on_loop();
    region->new_name = NULL;
    move_name(old->object, region->object);
    rd_object_show(old->object);
    announce(region, old);
    rd_region_wake_waiters(old);
    destroy_when_unused(old);
}

/* After a crash between the two writes, both records have the name and the newer region took it. */
static void finish_interrupted(struct rd_region *region)
{
    const char *id = publication_of(region)->replaces;
    struct rd_object *object = id ? rd_object_with_id(id) : NULL;
    struct rd_region *old =
        object && object->kind == &rd_region_kind ? RD_EXTRA_OF(object, rd_region) : NULL;

    if (!old || publication_of(old)->replaced_by)
        return;
    if (object->name && !publication_of(region)->replaced_by)
        move_name(object, region->object);
    publication_of(old)->replaced_by = g_strdup(region->object->id);
    old->has_unrecorded_keys = true;
    rd_object_show(object);
}

static void watch_if_replaced(struct rd_region *region)
{
    if (publication_of(region)->replaced_by)
        destroy_when_unused(region);
}

static void visit_regions(void (*visit)(struct rd_region *region))
{
    for (GTreeNode *node = rd_objects_after(&rd_region_kind, 0); node;
         node = g_tree_node_next(node))
        visit(RD_EXTRA_OF(((struct rd_object *)g_tree_node_value(node)), rd_region));
}

void rd_replacements_resume(void)
{
    visit_regions(finish_interrupted);
    visit_regions(watch_if_replaced);
}

static void on_event(const struct rd_event *event)
{
    if (event->type == &rd_region_detached_event && replaced.length > 0 && !event->object->name)
        rd_timer_start(timer, 0);
}

static void stop(void)
{
    is_stopping = true;
    g_clear_pointer(&timer, event_free);
    g_queue_clear_full(&replaced, (GDestroyNotify)rd_object_unref);
}

static const struct rd_event_type *const events[] = {&replaced_event, NULL};

RD_MODULE(replace, .events = events, .stop = stop, .on_event = on_event);
