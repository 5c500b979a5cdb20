/* SPDX-License-Identifier: MIT */
/* A variable turns a library's own choice off, so one is set only where that would be wrong. */
#include "client/rdmactl/doctor/variables.h"

#include "client/rdmactl/doctor/qos.h"
#include "common/host/choice.h"

#define NONE (-1)

/* NONE if it does not apply to the port. */
typedef int64_t figure_fn(const struct exam_port *it);

static void set(struct exam *exam, const char *name, const char *value)
{
    json_object_object_add(exam->environment, name, json_object_new_string(value));
}

static void set_number(struct exam *exam, const char *name, int64_t number)
{
    g_autofree char *text = SAY("%" G_GINT64_FORMAT, number);

    set(exam, name, text);
}

/* A new string with each port's figure, or NULL if all that have one agree on *common. */
static char *disagreement(const GPtrArray *ports, figure_fn *figure_of, int64_t *common)
{
    GString *text = g_string_new(NULL);
    bool agree = true;

    *common = NONE;
    for (guint i = 0; i < ports->len; i++) {
        const struct exam_port *it = ports->pdata[i];
        int64_t figure = figure_of(it);

        if (figure == NONE)
            continue;
        g_string_append_printf(text, "%s%" G_GINT64_FORMAT " on %s/%u", text->len ? ", " : "",
                               figure, it->device->name, it->port->number);
        agree = agree && (*common == NONE || figure == *common);
        *common = figure;
    }
    return g_string_free(text, agree);
}

static int64_t gid_index_of(const struct exam_port *it)
{
    return it->gid ? (int64_t)it->gid->index : NONE;
}

static int64_t pkey_index_of(const struct exam_port *it)
{
    const struct rd_host_port *port = it->port;

    return port->pkeys.count ? (int64_t)rd_choose_pkey(port->pkeys.items, port->pkeys.count) : NONE;
}

static int64_t tos_of(const struct exam_port *it)
{
    return tos_for_jobs(it->reading) ? (int64_t)tos_for_jobs(it->reading) : NONE;
}

static int64_t mtu_of(const struct exam_port *it)
{
    return it->port->active_mtu ? (int64_t)it->port->active_mtu : NONE;
}

/*
 * UCX takes the first RoCE v2 entry with an IPv4 address, or else with a routable IPv6 one. So does
 * NCCL from 2.21 on, given the family. Neither asks whose the entry is.
 */
static const struct rd_host_gid *libraries_choice(const struct rd_host_port *port)
{
    RD_EACH (gid, port->gids)
        if (gid->is_v2 && rd_gid_is_ipv4(gid->gid.raw))
            return gid;
    RD_EACH (gid, port->gids)
        if (rd_host_gid_rank(port, gid) == RD_GID_ROUTABLE_IPV6)
            return gid;
    return NULL;
}

static void set_gid(struct exam *exam, const GPtrArray *ports)
{
    bool needs_index = false, is_ipv6 = true;
    int64_t index;

    for (guint i = 0; i < ports->len; i++) {
        const struct exam_port *it = ports->pdata[i];

        is_ipv6 &= rd_host_gid_rank(it->port, it->gid) == RD_GID_ROUTABLE_IPV6;
        needs_index |= it->port->protocol == RD_PROTOCOL_ROCE && it->gid &&
                       (it->is_named_by_upper || it->gid != libraries_choice(it->port));
    }
    if (is_ipv6)
        set(exam, "NCCL_IB_ADDR_FAMILY", "AF_INET6");
    if (!needs_index)
        return;

    g_autofree char *indices = disagreement(ports, gid_index_of, &index);

    if (indices)
        return findings_add(&exam->findings, FINDING_gid_indices_differ, THE_HOST,
                            SAY("NCCL and UCX may choose other GIDs by themselves, and no one "
                                "index suits every port: it is %s.",
                                indices),
                            SAY("Give the addresses' subnet in NCCL_IB_ADDR_RANGE and "
                                "UCX_IB_ROCE_SUBNETS, or name one device to get its index."));
    set_number(exam, "NCCL_IB_GID_INDEX", index);
    set_number(exam, "UCX_IB_GID_INDEX", index);
}

/* UCX finds the first full membership by itself, and NCCL takes index 0. */
static void set_pkey(struct exam *exam, const GPtrArray *ports)
{
    int64_t index;
    g_autofree char *indices = disagreement(ports, pkey_index_of, &index);

    if (indices)
        findings_add(&exam->findings, FINDING_pkey_indices_differ, THE_HOST,
                     SAY("No one NCCL_IB_PKEY suits every port: it is %s.", indices),
                     SAY("Give the ports the same partitions in the subnet manager."));
    else if (index > 0)
        set_number(exam, "NCCL_IB_PKEY", index);
}

static void set_class(struct exam *exam, const GPtrArray *ports)
{
    int64_t tos;
    g_autofree char *classes = disagreement(ports, tos_of, &tos);

    if (classes)
        return findings_add(&exam->findings, FINDING_qos_differs, THE_HOST,
                            SAY("No one traffic class suits every port: it is %s.", classes),
                            SAY("Set all rails alike."));
    if (tos == NONE)
        return;
    set_number(exam, "NCCL_IB_TC", tos);
    set_number(exam, "UCX_IB_TRAFFIC_CLASS", tos);
}

static void compare_mtus(struct exam *exam, const GPtrArray *ports)
{
    int64_t mtu;
    g_autofree char *mtus = disagreement(ports, mtu_of, &mtu);

    if (mtus)
        findings_add(&exam->findings, FINDING_mtus_differ, THE_HOST,
                     SAY("The RDMA MTU is %s. A program that takes its own port's for the path "
                         "fails between them.",
                         mtus),
                     SAY("Give every interface of a fabric the same MTU."));
}

void set_variables(struct exam *exam, const GPtrArray *chosen)
{
    /* Without the sign NCCL matches prefixes, and takes mlx5_10 for mlx5_1. */
    g_autoptr(GString) names = g_string_new("=");

    for (guint i = 0; i < chosen->len; i++) {
        const struct exam_port *it = chosen->pdata[i];

        g_string_append_printf(names, "%s%s:%u", i ? "," : "", it->device->name, it->port->number);
    }
    set(exam, "NCCL_IB_HCA", names->str);
    set(exam, "UCX_NET_DEVICES", names->str + 1);
    set_gid(exam, chosen);
    set_pkey(exam, chosen);
    set_class(exam, chosen);
    compare_mtus(exam, chosen);
}
