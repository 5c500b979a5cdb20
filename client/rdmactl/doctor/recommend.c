/* SPDX-License-Identifier: MIT */
/* Which ports and which GID index a job should use, in the words of NCCL and UCX. */
#include "client/rdmactl/doctor/exam.h"
#include "client/rdmactl/doctor/facts.h"
#include "common/host/gid_rank.h"

static bool is_routable(json_object *port)
{
    return member_number(port, "gid_rank") <= RD_GID_ROUTABLE_IPV6;
}

static int64_t rate_of(json_object *port)
{
    return member_number(port, "rate_mbps");
}

static bool is_better(json_object *port, json_object *than)
{
    if (is_routable(port) != is_routable(than))
        return is_routable(port);
    if (rate_of(port) != rate_of(than))
        return rate_of(port) > rate_of(than);
    return member_number(port, "gid_rank") < member_number(than, "gid_rank");
}

/* A job that stripes over unlike ports runs at the pace of the slowest, or does not connect. */
static bool is_alike(json_object *port, json_object *other)
{
    return member_is(port, "protocol", member_text(other, "protocol")) &&
           member_number(port, "gid_rank") == member_number(other, "gid_rank") &&
           rate_of(port) == rate_of(other);
}

static json_object *choose_ports(const struct exam *exam)
{
    json_object *chosen = json_object_new_array();
    json_object *best = NULL;

    EACH_ITEM (port, exam->ports)
        if (is_usable(exam, port.value) && (!best || is_better(port.value, best)))
            best = port.value;
    EACH_ITEM (port, exam->ports)
        if (is_usable(exam, port.value) && (exam->wanted || is_alike(port.value, best)))
            json_object_array_add(chosen, json_object_get(port.value));
    return chosen;
}

/* A new string with each port's value, or NULL if all that have one agree. */
static char *disagreement(json_object *ports, const char *key)
{
    GString *text = g_string_new(NULL);
    const char *first = NULL;
    bool agree = true;

    EACH_ITEM (port, ports) {
        const char *value = member_text(port.value, key);

        if (!value)
            continue;
        g_string_append_printf(text, "%s%s on %s/%s", first ? ", " : "", value,
                               member_text(port.value, "device"), member_text(port.value, "port"));
        first = first ? first : value;
        agree = agree && g_str_equal(value, first);
    }
    return g_string_free(text, agree);
}

static char *join_names(json_object *ports)
{
    GString *text = g_string_new(NULL);

    EACH_ITEM (port, ports)
        g_string_append_printf(text, "%s%s:%s", port.index ? "," : "",
                               member_text(port.value, "device"), member_text(port.value, "port"));
    return g_string_free(text, false);
}

void recommend(struct exam *exam)
{
    g_autoptr(json_object) ports = choose_ports(exam);

    if (length_of(ports) == 0)
        return;

    g_autofree char *names = join_names(ports);
    /* Without the sign NCCL matches prefixes, and takes mlx5_10 for mlx5_1. */
    g_autofree char *exact_names = g_strconcat("=", names, NULL);
    g_autofree char *mtus = disagreement(ports, "active_mtu");
    g_autofree char *indices = disagreement(ports, "gid_index");
    const char *index =
        indices ? NULL : member_text(json_object_array_get_idx(ports, 0), "gid_index");

    put_text(exam->environment, "NCCL_IB_HCA", exact_names);
    if (index)
        put_text(exam->environment, "NCCL_IB_GID_INDEX", index);
    put_text(exam->environment, "UCX_NET_DEVICES", names);
    if (index)
        put_text(exam->environment, "UCX_IB_GID_INDEX", index);
    if (indices)
        findings_add(&exam->findings, FINDING_gid_indices_differ, THE_HOST,
                     SAY("No one GID index suits every port: it is %s.", indices),
                     SAY("Leave NCCL_IB_GID_INDEX and UCX_IB_GID_INDEX unset, or name one device "
                         "to get its index."));
    if (mtus)
        findings_add(&exam->findings, FINDING_mtus_differ, THE_HOST,
                     SAY("The RDMA MTU is %s. A program that takes its own port's for the path "
                         "fails between them.",
                         mtus),
                     SAY("Give every interface of a fabric the same MTU."));
}
