/* SPDX-License-Identifier: MIT */
/* Showing and ending guests' objects, and region.evict. */
#include "daemon/region/guest_objects.h"

#include "daemon/base/thread.h"
#include "daemon/core/teardown.h"
#include "daemon/region/allow.h"
#include "daemon/region/publish.h"
#include "daemon/region/region_object.h"
#include "daemon/verbs/mr.h"
#include "protocol/value.h"

#include <string.h>

#define EVICT_REQUEST(X) \
    X(REF(region), id, "Id or name of the region", .required = true) \
    X(STRING, object, "Id of one of its \"guest_objects\"", .required = true)
RD_PARAMS(evict_request, EVICT_REQUEST);

#define REGION_EVICTION(X) X(STRING, evicted, "Id of the object that was destroyed")
RD_RESULT(region_eviction, REGION_EVICTION);

/* Walks the edges from the objects that depend on a region. */
#define EACH_USER(link, region) \
    for (const GList *link = (region)->users.head; link; link = link->next)

/* The edge's user if that is a guest object, or else NULL. */
static struct rd_object *guest_object_at(const GList *link)
{
    const struct rd_edge *edge = link->data;

    return edge->user->owner != edge->used->owner && edge->user->phase == RD_LIVE &&
                   !rd_is_region_object(edge->user)
               ? edge->user
               : NULL;
}

static void unref_groups(void *groups)
{
    if (groups)
        g_array_unref(groups);
}

void rd_guest_objects_note_caller(struct rd_region *region, const struct rd_session *session)
{
    rd_assert_on_loop();
    struct rd_region *primary = region->primary;

    if (!primary->guest_groups)
        primary->guest_groups = g_hash_table_new_full(NULL, NULL, NULL, unref_groups);
    if (rd_session_sees(session, primary->object->owner))
        g_hash_table_remove(primary->guest_groups, session->user);
    else
        g_hash_table_insert(primary->guest_groups, session->user,
                            session->groups ? g_array_ref(session->groups) : NULL);
}

/* The set of guests with objects whom the lists give less than `needed`. */
static GHashTable *users_below(const struct rd_region *primary,
                               const struct rd_region_guests *guests, enum rd_admission needed)
{
    GHashTable *users = g_hash_table_new(NULL, NULL);
    GHashTableIter all;
    void *user, *groups;

    if (!primary->guest_groups)
        return users;
    g_hash_table_iter_init(&all, primary->guest_groups);
    while (g_hash_table_iter_next(&all, &user, &groups)) {
        if (rd_allow_admission(guests, ((struct rd_user *)user)->uid, groups) < needed)
            g_hash_table_add(users, user);
    }
    return users;
}

static bool only_reads(const struct rd_object *object)
{
    return strcmp(object->kind->name, "mr") == 0 && RD_EXTRA_OF(object, rd_mr)->is_read_only;
}

/* The primary's lists hold for its companions too. */
static GPtrArray *objects_left_out(const struct rd_region *primary,
                                   const struct rd_region_guests *guests)
{
    g_autoptr(GHashTable) strangers = users_below(primary, guests, RD_MAY_READ);
    g_autoptr(GHashTable) non_writers = users_below(primary, guests, RD_MAY_WRITE);
    GPtrArray *objects = g_ptr_array_new();

    RD_EACH_IN (rd_region, sharer, primary->sharers) {
        EACH_USER(link, sharer->object)
        {
            struct rd_object *object = guest_object_at(link);

            if (object &&
                g_hash_table_contains(only_reads(object) ? strangers : non_writers, object->owner))
                g_ptr_array_add(objects, object);
        }
    }
    return objects;
}

void rd_guest_objects_plan_evictions(struct rd_call *call)
{
    rd_assert_on_loop();
    const struct rd_region *region = RD_EXTRA_OF(call->object, rd_region);
    struct rd_region_guests guests = {0};

    if (region->guest_groups && call->object->phase == RD_LIVE &&
        rd_allow_predict(call->object, RD_PARAMS_OF(call, rd_region_params), &guests))
        call->evicts = objects_left_out(region, &guests);
    rd_value_clear(rd_region_guests_record(), &guests);
}

void rd_guest_objects_evict_uninvited(const struct rd_region *primary)
{
    g_autoptr(GPtrArray) objects = objects_left_out(primary, &rd_region_state(primary)->guests);

    RD_EACH_IN (rd_object, object, objects)
        rd_teardown_evicted(object);
    RD_EACH_IN (rd_region, sharer, primary->sharers)
        rd_region_wake_waiters(sharer);
}

void rd_guest_objects_show(const struct rd_object *region)
{
    rd_assert_on_loop();
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(struct rd_region_guest_object));
    struct rd_region_state *state = RD_SHOWN_STATE_OF(region, rd_region_state);
    struct rd_region_state stale = {.guest_objects = state->guest_objects};

    rd_value_clear(rd_region_state_record(), &stale);
    EACH_USER(link, region)
    {
        const struct rd_object *object = guest_object_at(link);

        if (items->len == RD_REGION_MAX_GUEST_OBJECTS_SHOWN)
            break;
        if (!object)
            continue;

        struct rd_region_guest_object item = {.id = g_strdup(object->id),
                                              .user = g_strdup(object->owner->name)};

        g_array_append_val(items, item);
    }
    state->guest_objects.items = g_array_steal(items, &state->guest_objects.count);
}

static int check_evict(struct rd_call *call)
{
    const struct evict_request *request = RD_PARAMS_OF(call, evict_request);
    struct region_eviction *result = RD_RESULT_OF(call, region_eviction);

    EACH_USER(link, call->object)
    {
        struct rd_object *object = guest_object_at(link);

        if (!object || strcmp(object->id, request->object) != 0)
            continue;
        result->evicted = g_strdup(object->id);
        call->evicts = g_ptr_array_new();
        g_ptr_array_add(call->evicts, object);
        return 0;
    }
    rd_fail(call->error, ENOENT, "Region %s has no guest object \"%.200s\".",
            rd_region_label(RD_EXTRA_OF(call->object, rd_region)), request->object);
    rd_error_hint(call->error, "region.get lists them in \"guest_objects\".");
    return rd_error_field(call->error, "object");
}

static const struct rd_method methods[] = {
    {
        .name = "region.evict",
        .doc = "Destroy another user's object on a region's pages, and all that depends on it",
        .params = evict_request_record,
        .result = region_eviction_record,
        .check = check_evict,
    },
    {0},
};

RD_MODULE(guest_objects, .methods = methods);
