/* SPDX-License-Identifier: MIT */
/*
 * Claims on names: a reader-writer lock for each name, granted in the order of asking. All of one
 * owner's claims are asked for at once, so owners cannot deadlock.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Embed it, zeroed but for `granted`. */
struct rd_claims {
    void (*granted)(struct rd_claims *claims); /* all are held now; it must not call back */
    bool is_overdue; /* set by the owner, which may then hold them for ever */

    GHashTable *by_name;
    size_t missing;
};

/* These two come before rd_claims_ask(). */
void rd_claims_add(struct rd_claims *claims, const char *name, bool is_exclusive);
void rd_claims_add_all(struct rd_claims *claims, const struct rd_claims *other);

/* There must be at least one. `granted` may come before this returns. */
void rd_claims_ask(struct rd_claims *claims);

/* Whether an overdue owner holds a name that these claims wait for. */
bool rd_claims_are_stuck(const struct rd_claims *claims);

/* Releases them, whether or not they were granted. */
void rd_claims_release(struct rd_claims *claims);
