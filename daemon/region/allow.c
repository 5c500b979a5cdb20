/* SPDX-License-Identifier: MIT */
/* From the names in "allow" to ids, and from ids to a verdict on a session. */
#include "daemon/region/allow.h"

#include "protocol/value.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

/* A group's entry lists all its members. */
#define ENTRY_BYTES (4 << 20)

#define MAX_ID_DIGITS 10
#define MAX_LIST_BYTES (32 << 10)

int rd_allow_check(const struct rd_call *call)
{
    const struct rd_region_params *params = call->params;
    size_t bytes = 0;

    /* A set is an admin's, and one that is stored must apply again after a reboot. */
    if (call->session->applies_set)
        return 0;
    RD_EACH (entry, params->allow) {
        const char *name = *entry + (**entry == '@');
        size_t length = strlen(name);

        if (length > MAX_ID_DIGITS && strspn(name, "0123456789") == length)
            return rd_fail_param(
                call->error, "allow",
                "A uid or gid has at most %d digits, and one in \"allow\" has %zu.", MAX_ID_DIGITS,
                length);
        bytes += length;
    }
    if (bytes <= MAX_LIST_BYTES)
        return 0;
    rd_fail_param(call->error, "allow", "The names in \"allow\" take more than %d bytes in all.",
                  MAX_LIST_BYTES);
    return rd_error_hint(call->error, "Put the users in a group, and allow that.");
}

static int compare_ids(const void *a, const void *b)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;

    return (first > second) - (first < second);
}

static void sort_ids(uint32_t *ids, size_t count)
{
    if (count > 0)
        qsort(ids, count, sizeof(*ids), compare_ids);
}

void rd_allow_sort(struct rd_region_guests *guests)
{
    sort_ids(guests->allowed_uids.items, guests->allowed_uids.count);
    sort_ids(guests->allowed_gids.items, guests->allowed_gids.count);
}

static bool find_id(const char *name, bool is_group, char *strings, uint32_t *id)
{
    struct passwd user_entry, *user = NULL;
    struct group group_entry, *group = NULL;
    guint64 number;

    if (g_ascii_string_to_unsigned(name, 10, 0, UINT32_MAX - 1, &number, NULL)) {
        *id = number;
        return true;
    }
    if (is_group)
        getgrnam_r(name, &group_entry, strings, ENTRY_BYTES, &group);
    else
        getpwnam_r(name, &user_entry, strings, ENTRY_BYTES, &user);
    if (user || group)
        *id = user ? user->pw_uid : group->gr_gid;
    return user || group;
}

int rd_allow_resolve(const struct rd_region_params *params, struct rd_region_guests *guests,
                     struct rd_error *error)
{
    g_autoptr(GArray) uids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GArray) gids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autofree char *strings = g_malloc(ENTRY_BYTES);

    RD_EACH (entry, params->allow) {
        bool is_group = **entry == '@';
        const char *name = *entry + is_group;
        uint32_t id;

        if (!find_id(name, is_group, strings, &id)) {
            rd_fail_param(error, "allow", "There is no %s \"%.100s\".", is_group ? "group" : "user",
                          name);
            return rd_error_hint(error, "Write users as NAME or UID, and groups as @NAME or @GID.");
        }
        g_array_append_val(is_group ? gids : uids, id);
    }
    rd_value_clear(rd_region_guests_record(), guests);
    guests->allowed_uids.items = g_array_steal(uids, &guests->allowed_uids.count);
    guests->allowed_gids.items = g_array_steal(gids, &guests->allowed_gids.count);
    rd_allow_sort(guests);
    return 0;
}

static bool has_id(const uint32_t *ids, size_t count, uint32_t id)
{
    return count > 0 && bsearch(&id, ids, count, sizeof(id), compare_ids);
}

/* `groups` has gid_t, and may be NULL. */
static bool includes(const struct rd_region_guests *guests, uid_t uid, const GArray *groups)
{
    for (guint i = 0; groups && guests->allowed_gids.count > 0 && i < groups->len; i++) {
        if (has_id(guests->allowed_gids.items, guests->allowed_gids.count,
                   g_array_index(groups, gid_t, i)))
            return true;
    }
    return has_id(guests->allowed_uids.items, guests->allowed_uids.count, uid);
}

bool rd_allow_admits(const struct rd_object *region, const struct rd_session *session)
{
    const struct rd_region *primary = ((const struct rd_region *)region->extra)->primary;
    const struct rd_region_state *state = primary->object->shown_state;

    return includes(&state->guests, session->user->uid, session->groups);
}
