/* SPDX-License-Identifier: MIT */
/* Resolving the names in "allow" and "allow_read" to ids, and checking sessions against them. */
#include "daemon/region/allow.h"

#include "daemon/base/thread.h"
#include "protocol/value.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>

/* The buffer for the name service. A group's entry lists all its members. */
#define ENTRY_BYTES (4 << 20)

#define MAX_ID_DIGITS 10
#define MAX_LIST_BYTES (32 << 10)

/* One of the two lists. */
struct names {
    const char *field;
    char *const *items;
    size_t count;
};

#define NAMES(params, list) ((struct names){#list, (params)->list.items, (params)->list.count})

/* The ids of users, and those of groups, are in the order of their entries. */
struct ids {
    GArray *uids, *gids;
};

static int check_names(struct names names, struct rd_error *error)
{
    size_t bytes = 0;

    RD_EACH (entry, names) {
        const char *name = *entry + (**entry == '@');
        size_t length = strlen(name);

        if (length > MAX_ID_DIGITS && strspn(name, "0123456789") == length)
            return rd_fail_param(error, names.field,
                                 "A uid or gid has at most %d digits, and one in \"%s\" has %zu.",
                                 MAX_ID_DIGITS, names.field, length);
        bytes += length;
    }
    if (bytes <= MAX_LIST_BYTES)
        return 0;
    rd_fail_param(error, names.field, "The names in \"%s\" take more than %d bytes in all.",
                  names.field, MAX_LIST_BYTES);
    return rd_error_hint(error, "Put the users in a group, and allow that.");
}

int rd_allow_check(const struct rd_call *call)
{
    rd_assert_on_loop();
    const struct rd_region_params *params = RD_PARAMS_OF(call, rd_region_params);
    /* A stored set must apply again after a reboot, so its "allow" has no limit. */
    int r = call->session->applies_set ? 0 : check_names(NAMES(params, allow), call->error);

    return r < 0 ? r : check_names(NAMES(params, allow_read), call->error);
}

static bool parse_id(const char *name, uint32_t *id)
{
    guint64 number;

    if (!g_ascii_string_to_unsigned(name, 10, 0, UINT32_MAX - 1, &number, NULL))
        return false;
    *id = number;
    return true;
}

/* Gives the id for a name in a list, which has an "@" before it if it is a group's. */
typedef bool (*find_id_fn)(const char *entry, void *data, uint32_t *id);

/* Returns the first entry that has no id, or NULL. The caller frees the arrays in either case. */
static const char *find_ids(struct names names, find_id_fn find, void *data, struct ids *ids)
{
    *ids = (struct ids){g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                        g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    RD_EACH (entry, names) {
        bool is_group = **entry == '@';
        uint32_t id;

        if (!parse_id(*entry + is_group, &id) && !find(*entry, data, &id))
            return *entry;
        g_array_append_val(is_group ? ids->gids : ids->uids, id);
    }
    return NULL;
}

static void free_ids(struct ids ids)
{
    g_array_unref(ids.uids);
    g_array_unref(ids.gids);
}

static int refuse_unknown(const char *field, const char *entry, struct rd_error *error)
{
    bool is_group = *entry == '@';

    rd_fail_param(error, field, "There is no %s \"%.100s\".", is_group ? "group" : "user",
                  entry + is_group);
    return rd_error_hint(error, "Write users as NAME or UID, and groups as @NAME or @GID.");
}

static int find_guests(const struct rd_region_params *params, find_id_fn find, void *data,
                       struct rd_region_guests *guests, struct rd_error *error)
{
    struct ids writers, readers;
    const char *writer = find_ids(NAMES(params, allow), find, data, &writers);
    const char *reader = find_ids(NAMES(params, allow_read), find, data, &readers);
    int r = 0;

    if (writer || reader) {
        r = refuse_unknown(writer ? "allow" : "allow_read", writer ? writer : reader, error);
    } else {
        rd_value_clear(rd_region_guests_record(), guests);
        guests->allowed_uids.items = g_array_steal(writers.uids, &guests->allowed_uids.count);
        guests->allowed_gids.items = g_array_steal(writers.gids, &guests->allowed_gids.count);
        guests->reader_uids.items = g_array_steal(readers.uids, &guests->reader_uids.count);
        guests->reader_gids.items = g_array_steal(readers.gids, &guests->reader_gids.count);
    }
    free_ids(writers);
    free_ids(readers);
    return r;
}

static bool ask_name_service(const char *entry, void *strings, uint32_t *id)
{
    struct passwd user_entry, *user = NULL;
    struct group group_entry, *group = NULL;

    if (*entry == '@')
        getgrnam_r(entry + 1, &group_entry, strings, ENTRY_BYTES, &group);
    else
        getpwnam_r(entry, &user_entry, strings, ENTRY_BYTES, &user);
    if (user || group)
        *id = user ? user->pw_uid : group->gr_gid;
    return user || group;
}

int rd_allow_resolve(const struct rd_region_params *params, struct rd_region_guests *guests,
                     struct rd_error *error)
{
    rd_assert_on_worker();
    g_autofree char *strings = g_malloc(ENTRY_BYTES);

    return find_guests(params, ask_name_service, strings, guests, error);
}

static void note_ids(GHashTable *known, struct names names, struct rd_list uids,
                     struct rd_list gids)
{
    size_t users = 0, groups = 0;

    RD_EACH (entry, names) {
        if (**entry == '@' && groups < gids.count)
            g_hash_table_insert(known, *entry, (uint32_t *)gids.items + groups++);
        else if (**entry != '@' && users < uids.count)
            g_hash_table_insert(known, *entry, (uint32_t *)uids.items + users++);
    }
}

static bool look_up(const char *entry, void *known, uint32_t *id)
{
    const uint32_t *found = g_hash_table_lookup(known, entry);

    if (found)
        *id = *found;
    return found != NULL;
}

#define LIST_OF(list) ((struct rd_list){(list).items, (list).count})

bool rd_allow_predict(const struct rd_object *region, const struct rd_region_params *params,
                      struct rd_region_guests *guests)
{
    rd_assert_on_loop();
    g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
    const struct rd_region_params *before = RD_SHOWN_PARAMS_OF(region, rd_region_params);
    const struct rd_region_guests *ids = &RD_SHOWN_STATE_OF(region, rd_region_state)->guests;
    g_auto(rd_error) unknown = {0};

    note_ids(known, NAMES(before, allow), LIST_OF(ids->allowed_uids), LIST_OF(ids->allowed_gids));
    note_ids(known, NAMES(before, allow_read), LIST_OF(ids->reader_uids),
             LIST_OF(ids->reader_gids));

    int r = find_guests(params, look_up, known, guests, &unknown);

    return r == 0;
}

static bool has_id(struct rd_list ids, uint32_t id)
{
    for (size_t i = 0; i < ids.count; i++) {
        if (((const uint32_t *)ids.items)[i] == id)
            return true;
    }
    return false;
}

static bool includes(struct rd_list uids, struct rd_list gids, uid_t uid, const GArray *groups)
{
    for (guint i = 0; groups && i < groups->len; i++) {
        if (has_id(gids, g_array_index(groups, gid_t, i)))
            return true;
    }
    return has_id(uids, uid);
}

enum rd_admission rd_allow_admission(const struct rd_region_guests *guests, uid_t uid,
                                     const GArray *groups)
{
    if (includes(LIST_OF(guests->allowed_uids), LIST_OF(guests->allowed_gids), uid, groups))
        return RD_MAY_WRITE;
    if (includes(LIST_OF(guests->reader_uids), LIST_OF(guests->reader_gids), uid, groups))
        return RD_MAY_READ;
    return RD_NOT_ADMITTED;
}

static enum rd_admission shown_admission(const struct rd_object *region,
                                         const struct rd_session *session)
{
    const struct rd_region *primary = RD_EXTRA_OF(region, rd_region)->primary;
    const struct rd_region_state *state = RD_SHOWN_STATE_OF(primary->object, rd_region_state);

    return rd_allow_admission(&state->guests, session->user->uid, session->groups);
}

bool rd_allow_admits(const struct rd_object *region, const struct rd_session *session)
{
    rd_assert_on_loop();
    return shown_admission(region, session) != RD_NOT_ADMITTED;
}

bool rd_allow_is_reader(const struct rd_object *region, const struct rd_session *session)
{
    return !rd_session_sees(session, region->owner) &&
           shown_admission(region, session) != RD_MAY_WRITE;
}

int rd_allow_check_not_reader(struct rd_call *call)
{
    if (!rd_allow_is_reader(call->object, call->session))
        return 0;
    return rd_fail(call->error, EPERM, "%s may only read region %s, and %s concerns its context.",
                   call->session->user->name, rd_region_label(RD_EXTRA_OF(call->object, rd_region)),
                   call->method->name);
}
