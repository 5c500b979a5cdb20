/* SPDX-License-Identifier: MIT */
/*
 * What users hold, and the bounds on it: a quota for each user, and a pool for all of them.
 *
 * Admins are counted but never refused. All of this is for the loop's thread.
 */
#pragma once

#include "daemon/base/user.h"

/*
 * A resource of fixed size that all users share. Its last quarter goes only to users who hold at
 * most a sixteenth, so that a few heavy users cannot shut out the others.
 */
struct rd_pool {
    const char *name;  /* for messages, such as "the descriptor store" */
    const char *limit; /* what a refusal gives as `limit` */
    bool is_bytes;
    uint64_t size;      /* the use beyond which only admins get more; 0: no bound */
    uint64_t user_size; /* the most for one user; 0: only the quota bounds that */

    uint64_t used;
    GHashTable *held; /* rd_user -> amount; NULL while nothing is used */
};

/*
 * Sizes a pool for something that has `capacity` in all. The last quarter is the admins' reserve,
 * and one user gets `user_size`, or with 0 a quarter.
 */
void rd_pool_divide(struct rd_pool *pool, uint64_t capacity, uint64_t user_size);

/* An amount that a user holds. It remembers the amount, so releasing it cannot go wrong. */
struct rd_charge {
    struct rd_user *user;
    enum rd_resource resource;
    struct rd_pool *pool; /* may be NULL, and must outlast the charge */
    uint64_t amount;
};

/* An empty charge against the user's quota and the resource's pool, if it has one. */
struct rd_charge rd_charge_for(struct rd_user *user, enum rd_resource resource);

/* The same for what has a pool and no quota. */
struct rd_charge rd_charge_in(struct rd_user *user, struct rd_pool *pool);

/* Whether the charge could grow by `more`. Fails with EDQUOT; `error` may be NULL. */
int rd_charge_check(const struct rd_charge *charge, enum rd_role role, uint64_t more,
                    struct rd_error *error);

/* Sets the amount. Only an increase can fail, and then nothing changes. */
int rd_charge_set(struct rd_charge *charge, enum rd_role role, uint64_t amount,
                  struct rd_error *error);

/* Sets the amount without a check, for something that the user already holds. */
void rd_charge_force(struct rd_charge *charge, uint64_t amount);

/* Also takes a zeroed charge, and one that was released before. */
void rd_charge_release(struct rd_charge *charge);

uint64_t rd_resource_total(enum rd_resource resource);
