/* SPDX-License-Identifier: MIT */
/* From the names in "allow" to ids, and from ids to a verdict on a session. */
#include "daemon/region/allow.h"

#include "protocol/value.h"

#include <grp.h>
#include <pwd.h>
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

static bool parse_id(const char *name, uint32_t *id)
{
    guint64 number;

    if (!g_ascii_string_to_unsigned(name, 10, 0, UINT32_MAX - 1, &number, NULL))
        return false;
    *id = number;
    return true;
}

static void set_guests(struct rd_region_guests *guests, GArray *uids, GArray *gids)
{
    rd_value_clear(rd_region_guests_record(), guests);
    guests->allowed_uids.items = g_array_steal(uids, &guests->allowed_uids.count);
    guests->allowed_gids.items = g_array_steal(gids, &guests->allowed_gids.count);
}

static bool find_id(const char *name, bool is_group, char *strings, uint32_t *id)
{
    struct passwd user_entry, *user = NULL;
    struct group group_entry, *group = NULL;

    if (parse_id(name, id))
        return true;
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
    set_guests(guests, uids, gids);
    return 0;
}

/* Entry -> its id. The ids of users, and those of groups, are in the order of their entries. */
static GHashTable *shown_ids(const struct rd_object *region)
{
    const struct rd_region_params *params = region->shown_params;
    const struct rd_region_guests *guests =
        &((struct rd_region_state *)region->shown_state)->guests;
    GHashTable *ids = g_hash_table_new(g_str_hash, g_str_equal);
    size_t users = 0, groups = 0;

    RD_EACH (entry, params->allow) {
        if (**entry == '@' && groups < guests->allowed_gids.count)
            g_hash_table_insert(ids, *entry, &guests->allowed_gids.items[groups++]);
        else if (**entry != '@' && users < guests->allowed_uids.count)
            g_hash_table_insert(ids, *entry, &guests->allowed_uids.items[users++]);
    }
    return ids;
}

bool rd_allow_predict(const struct rd_object *region, const struct rd_region_params *params,
                      struct rd_region_guests *guests)
{
    g_autoptr(GArray) uids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GArray) gids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GHashTable) known = shown_ids(region);

    RD_EACH (entry, params->allow) {
        bool is_group = **entry == '@';
        const uint32_t *known_id = g_hash_table_lookup(known, *entry);
        uint32_t id = known_id ? *known_id : 0;

        if (!known_id && !parse_id(*entry + is_group, &id))
            return false;
        g_array_append_val(is_group ? gids : uids, id);
    }
    set_guests(guests, uids, gids);
    return true;
}

static bool has_group(const GArray *groups, gid_t gid)
{
    for (guint i = 0; groups && i < groups->len; i++) {
        if (g_array_index(groups, gid_t, i) == gid)
            return true;
    }
    return false;
}

bool rd_allow_includes(const struct rd_region_guests *guests, uid_t uid, const GArray *groups)
{
    RD_EACH (allowed, guests->allowed_uids) {
        if (*allowed == uid)
            return true;
    }
    RD_EACH (allowed, guests->allowed_gids) {
        if (has_group(groups, *allowed))
            return true;
    }
    return false;
}

bool rd_allow_admits(const struct rd_object *region, const struct rd_session *session)
{
    const struct rd_region *primary = ((const struct rd_region *)region->extra)->primary;
    const struct rd_region_state *state = primary->object->shown_state;

    return rd_allow_includes(&state->guests, session->user->uid, session->groups);
}
