/* SPDX-License-Identifier: MIT */
/* Users and their roles. */
#pragma once

#include "daemon/base/scheduler.h"
#include "protocol/error.h"

#include <sys/types.h>

/* In order of increasing rights. RD_USER is 0, so that methods need it by default. */
enum rd_role {
    RD_OBSERVER = -1,
    RD_USER,
    RD_ADMIN,
};

enum rd_resource {
    RD_CONNECTIONS,
    RD_INPUT_BYTES,
    RD_MESSAGE_MEMORY,
    RD_REPLY_BYTES,
    RD_OBJECTS,
    RD_DESCRIPTORS,
    RD_PINNED_BYTES,
    RD_RESOURCE_COUNT,
    RD_NO_QUOTA = RD_RESOURCE_COUNT,
};

/* Never freed, so events and objects may point to one without a reference. */
struct rd_user {
    uid_t uid;
    /* An admin on the capped socket is a separate user, who cannot reach privileged objects. */
    bool is_capped;
    char *name;
    bool is_exempt;                    /* from quotas: its latest session was an admin's */
    uint64_t usage[RD_RESOURCE_COUNT]; /* the sums of its charges */
    GHashTable *names;                 /* name -> rd_object */
    GSList *default_contexts;          /* rd_object */
    GHashTable *indices;               /* its objects; see rd_owned_objects_after() */

    struct rd_time_share time;
    GQueue computations; /* rd_job: the running one first; see rd_job_compute() */
};

const char *rd_role_name(enum rd_role role);

/* NULL until that user has been added. */
struct rd_user *rd_user_find(uid_t uid, bool is_capped);

/* By name or by uid in decimal. */
struct rd_user *rd_user_named(const char *name);

/* Finds or adds. `login` is NULL for a uid with no account. */
struct rd_user *rd_user_add(uid_t uid, bool is_capped, const char *login);

/* Asks the name service, which can block. The caller frees it; NULL if there is none. */
char *rd_login_of(uid_t uid);

/* Finds or adds. For a new user it asks the name service, which can block. */
struct rd_user *rd_user_of(uid_t uid, bool is_capped);

/* All of them, by uid. The caller frees the list. */
GList *rd_users(void);
