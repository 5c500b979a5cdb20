/* SPDX-License-Identifier: MIT */
/* Sizes, GIDs and QP types as the explanations write them. */
#include "client/preload/verbs/words.h"

#include "common/host/gid_rank.h"

#include <inttypes.h>
#include <stdio.h>

struct word size_word(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct word word = {"unlimited"};
    unsigned int unit = bytes ? (63 - __builtin_clzll(bytes)) / 10 : 0;
    uint64_t one = (uint64_t)1 << 10 * unit;

    if (bytes % one == 0)
        snprintf(word.text, sizeof(word.text), "%" PRIu64 " %s", bytes / one, units[unit]);
    else if (bytes != UINT64_MAX)
        snprintf(word.text, sizeof(word.text), "%" PRIu64 ".%" PRIu64 " %s", bytes / one,
                 bytes % one * 10 / one, units[unit]);
    return word;
}

struct word gid_word(const union ibv_gid *gid)
{
    struct word word;

    if (rd_gid_is_ipv4(gid->raw))
        inet_ntop(AF_INET, gid->raw + 12, word.text, sizeof(word.text));
    else
        inet_ntop(AF_INET6, gid->raw, word.text, sizeof(word.text));
    return word;
}

const char *qp_type_word(enum ibv_qp_type type)
{
    switch (type) {
    case IBV_QPT_RC:
        return "RC ";
    case IBV_QPT_UC:
        return "UC ";
    case IBV_QPT_UD:
        return "UD ";
    case IBV_QPT_RAW_PACKET:
        return "raw-packet ";
    case IBV_QPT_XRC_SEND:
    case IBV_QPT_XRC_RECV:
        return "XRC ";
    default:
        return "";
    }
}
