/* SPDX-License-Identifier: MIT */
/* How good a GID is to send from. Its index says nothing about that: only its address and type. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The best comes first. */
enum rd_gid_rank {
    RD_GID_NATIVE,
    RD_GID_ROUTABLE_IPV4,
    RD_GID_ROUTABLE_IPV6,
    RD_GID_ADDRESSED_V1,
    RD_GID_LINK_LOCAL_V2,
    RD_GID_LINK_LOCAL_V1,
    RD_GID_NO_RANK,
};

bool rd_gid_is_ipv4(const uint8_t gid[16]);
enum rd_gid_rank rd_roce_gid_rank(const uint8_t gid[16], bool is_v2);

/* A static sentence on why a GID of this rank was chosen. */
const char *rd_gid_rank_reason(enum rd_gid_rank rank);
