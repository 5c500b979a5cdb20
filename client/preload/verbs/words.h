/* SPDX-License-Identifier: MIT */
/* Sizes, GIDs and QP types as the explanations write them. */
#pragma once

#include <arpa/inet.h>
#include <infiniband/verbs.h>

/* Returned by value, so `.text` lasts to the end of the statement. */
struct word {
    char text[INET6_ADDRSTRLEN];
};

struct word size_word(uint64_t bytes);
struct word gid_word(const union ibv_gid *gid);

/* With a space after it, or empty for a type that has no name. */
const char *qp_type_word(enum ibv_qp_type type);

static inline unsigned int mtu_bytes(enum ibv_mtu mtu)
{
    return 128U << mtu;
}
