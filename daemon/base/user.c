/* SPDX-License-Identifier: MIT */
/* The table of users, by uid and by name. */
#include "daemon/base/user.h"

#include <pwd.h>

static GHashTable *by_identity, *by_name;

const char *rd_role_name(enum rd_role role)
{
    return role == RD_ADMIN ? "admin" : role == RD_USER ? "user" : "observer";
}

static guint hash_identity(const void *user)
{
    return ((const struct rd_user *)user)->uid;
}

static int compare_identity(const void *first, const void *second)
{
    const struct rd_user *a = first, *b = second;

    if (a->uid != b->uid)
        return a->uid < b->uid ? -1 : 1;
    return a->is_capped - b->is_capped;
}

static gboolean same_identity(const void *first, const void *second)
{
    return compare_identity(first, second) == 0;
}

struct rd_user *rd_user_find(uid_t uid, bool is_capped)
{
    struct rd_user key = {.uid = uid, .is_capped = is_capped};

    return by_identity ? g_hash_table_lookup(by_identity, &key) : NULL;
}

struct rd_user *rd_user_named(const char *name)
{
    guint64 uid;

    if (g_ascii_string_to_unsigned(name, 10, 0, UINT32_MAX, &uid, NULL))
        return rd_user_find(uid, false);
    return by_name ? g_hash_table_lookup(by_name, name) : NULL;
}

struct rd_user *rd_user_add(uid_t uid, bool is_capped, const char *login)
{
    struct rd_user *user = rd_user_find(uid, is_capped);
    const char *suffix = is_capped ? "@capped" : "";

    if (user)
        return user;
    if (!by_identity) {
        by_identity = g_hash_table_new(hash_identity, same_identity);
        by_name = g_hash_table_new(g_str_hash, g_str_equal);
    }
    user = g_new0(struct rd_user, 1);
    user->uid = uid;
    user->is_capped = is_capped;
    user->name = login ? g_strconcat(login, suffix, NULL) : g_strdup_printf("%u%s", uid, suffix);
    user->names = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(by_identity, user);
    g_hash_table_insert(by_name, user->name, user);
    return user;
}

char *rd_login_of(uid_t uid)
{
    struct passwd entry, *found = NULL;
    char strings[16384];

    getpwuid_r(uid, &entry, strings, sizeof(strings), &found);
    return found ? g_strdup(found->pw_name) : NULL;
}

struct rd_user *rd_user_of(uid_t uid, bool is_capped)
{
    struct rd_user *user = rd_user_find(uid, is_capped);
    g_autofree char *login = user ? NULL : rd_login_of(uid);

    return user ? user : rd_user_add(uid, is_capped, login);
}

GList *rd_users(void)
{
    return by_identity ? g_list_sort(g_hash_table_get_keys(by_identity), compare_identity) : NULL;
}
