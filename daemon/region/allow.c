/* SPDX-License-Identifier: MIT */
/* From the names in "allow" to ids, and from ids to a verdict on a session. */
#include "daemon/region/allow.h"

#include "protocol/value.h"

#include <grp.h>
#include <pwd.h>

/* A group's entry lists all its members. */
#define ENTRY_BYTES (4 << 20)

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
    return 0;
}

static bool is_in_group(const struct rd_session *session, gid_t gid)
{
    for (guint i = 0; session->groups && i < session->groups->len; i++) {
        if (g_array_index(session->groups, gid_t, i) == gid)
            return true;
    }
    return false;
}

bool rd_allow_admits(const struct rd_object *region, const struct rd_session *session)
{
    const struct rd_region *primary = ((const struct rd_region *)region->extra)->primary;
    const struct rd_region_state *state = primary->object->shown_state;

    RD_EACH (uid, state->guests.allowed_uids) {
        if (*uid == session->user->uid)
            return true;
    }
    RD_EACH (gid, state->guests.allowed_gids) {
        if (is_in_group(session, *gid))
            return true;
    }
    return false;
}
