/* SPDX-License-Identifier: MIT */
/* Picks the ports for jobs. One that stripes over unlike ports is slow, or does not connect. */
#include "client/rdmactl/doctor/recommend.h"

#include <string.h>

#include "client/rdmactl/doctor/variables.h"
#include "common/host/choice.h"
#include "common/host/pci.h"

/* What ports must share to be used together, and how good a group of them is. */
struct kind {
    enum rd_protocol protocol;
    enum rd_gid_rank rank;
    uint32_t rate_mbps;
    bool is_local, is_at_gpu;
    uint64_t total_mbps; /* of all that are of this kind */
};

/* A bond that has lost a member is still one of the rails. */
static struct kind kind_of(const struct exam_port *it)
{
    uint32_t member_rate = 0;

    RD_EACH (member, it->port->bond.members)
        member_rate = MAX(member_rate, member->rate_mbps);
    return (struct kind){
        .protocol = it->port->protocol,
        .rank = it->port->protocol == RD_PROTOCOL_ROCE ? rd_host_gid_rank(it->port, it->gid)
                                                       : RD_GID_NATIVE,
        .rate_mbps = member_rate ? member_rate : it->port->rate_mbps,
        .is_local = !it->gid || !it->gid->is_foreign,
        .is_at_gpu = it->gpu != NULL,
    };
}

/* NULL if there is none. A rate that is unknown is not held against a port. */
static const char *difference(const struct kind *kind, const struct kind *best)
{
    if (kind->protocol != best->protocol)
        return "It speaks another protocol than the chosen ports.";
    if (kind->is_local != best->is_local)
        return "Its address is in another network namespace.";
    if (kind->rank != best->rank)
        return kind->rank > RD_GID_ROUTABLE_IPV6
                   ? "It has no routable address."
                   : "Its address is of another family than those of the chosen ports.";
    if (kind->rate_mbps && best->rate_mbps && kind->rate_mbps != best->rate_mbps)
        return kind->rate_mbps < best->rate_mbps
                   ? "It is slower than the chosen ports."
                   : "It is faster than the chosen ports, which together carry more.";
    if (kind->is_at_gpu != best->is_at_gpu)
        return kind->is_at_gpu ? "Unlike the chosen ports, it shares a PCIe switch with a GPU."
                               : "Unlike the chosen ports, it shares no PCIe switch with a GPU.";
    return NULL;
}

/* Many like ports are the rails, whatever their address family. */
static bool is_better(const struct kind *kind, const struct kind *than)
{
    const uint64_t merits[][2] = {
        {kind->protocol != RD_PROTOCOL_OTHER, than->protocol != RD_PROTOCOL_OTHER},
        {kind->is_local, than->is_local},
        {kind->rank <= RD_GID_ROUTABLE_IPV6, than->rank <= RD_GID_ROUTABLE_IPV6},
        {kind->total_mbps, than->total_mbps},
        {kind->is_at_gpu, than->is_at_gpu},
        {kind->rate_mbps, than->rate_mbps},
        {than->rank, kind->rank},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(merits); i++)
        if (merits[i][0] != merits[i][1])
            return merits[i][0] > merits[i][1];
    return false;
}

static void leave_out(GPtrArray *chosen, guint index, const char *reason)
{
    struct exam_port *it = g_ptr_array_remove_index(chosen, index);

    it->left_out = g_strdup(reason);
}

static void keep_best_kind(GPtrArray *chosen)
{
    g_autofree struct kind *kinds = g_new0(struct kind, chosen->len);
    const struct kind *best = NULL;

    for (guint i = 0; i < chosen->len; i++)
        kinds[i] = kind_of(chosen->pdata[i]);
    for (guint i = 0; i < chosen->len; i++) {
        for (guint j = 0; j < chosen->len && kinds[i].rate_mbps; j++)
            if (!difference(&kinds[j], &kinds[i]))
                kinds[i].total_mbps += rd_port_rate(((struct exam_port *)chosen->pdata[j])->port);
        if (!best || is_better(&kinds[i], best))
            best = &kinds[i];
    }
    for (guint i = chosen->len; i-- > 0;)
        if (difference(&kinds[i], best))
            leave_out(chosen, i, difference(&kinds[i], best));
}

/* Most subnets keep the default prefix, but each has one manager. */
static bool shares_subnet(const struct exam_port *one, const struct exam_port *other)
{
    if (one->port->protocol != RD_PROTOCOL_INFINIBAND ||
        other->port->protocol != RD_PROTOCOL_INFINIBAND)
        return true;
    if (one->port->sm_lid && other->port->sm_lid && one->port->sm_lid != other->port->sm_lid)
        return false;
    return !one->gid || !other->gid || memcmp(one->gid->gid.raw, other->gid->gid.raw, 8) == 0;
}

static guint count_in_subnet(const GPtrArray *chosen, const struct exam_port *it)
{
    guint count = 0;

    for (guint i = 0; i < chosen->len; i++)
        count += shares_subnet(it, chosen->pdata[i]);
    return count;
}

/* Another subnet may be for storage, but not on a card that is like the rails and serves a GPU. */
static void check_stray_rail(struct exam *exam, const struct exam_port *it,
                             const struct exam_port *rail)
{
    if (rd_same_model(it->device, rail->device) &&
        rd_gpu_on_switch(&exam->facts->host, &it->device->pci))
        find_on_port(exam, FINDING_subnets_differ, it,
                     SAY("It serves a GPU, but is on another InfiniBand subnet than most ports "
                         "like it, such as %s/%u.",
                         rail->device->name, rail->port->number),
                     SAY("Check which switch its cable leads to."));
}

/* Where no subnet has most of the ports, each rail is likely to be one of its own. */
static void keep_one_subnet(struct exam *exam, GPtrArray *chosen)
{
    const struct exam_port *best = chosen->pdata[0];
    guint most = 0;

    for (guint i = 0; i < chosen->len; i++) {
        guint count = count_in_subnet(chosen, chosen->pdata[i]);

        best = count > most ? chosen->pdata[i] : best;
        most = MAX(most, count);
    }
    if (most == chosen->len)
        return;
    if (2 * most > chosen->len && !exam->facts->wanted.count) {
        for (guint i = chosen->len; i-- > 0;) {
            if (shares_subnet(best, chosen->pdata[i]))
                continue;
            check_stray_rail(exam, chosen->pdata[i], best);
            leave_out(chosen, i, "It is on another InfiniBand subnet than the chosen ports.");
        }
        return;
    }
    json_object_object_add(exam->environment, "NCCL_CROSS_NIC", json_object_new_string("0"));
    findings_add(&exam->findings, FINDING_subnets_differ, THE_HOST,
                 SAY("The ports are on different InfiniBand subnets, so a job that connects one "
                     "to another hangs."),
                 SAY("Name the ports of one subnet. If each rail is a subnet by design, keep "
                     "NCCL_CROSS_NIC=0, and ignore this finding."));
}

/* NULL if there is none. */
static const char *objection_to(const struct exam *exam, const struct exam_port *it)
{
    if (!is_for_jobs(it->device))
        return "It is not for jobs.";
    if (!rd_port_is_active(it->port))
        return it->port->state == RD_LINK_UNKNOWN ? "Its state is unknown." : "It is not active.";
    if (it->port->is_cut_off)
        return "Its uplink is down.";
    if (!is_usable(exam, it))
        return "It has a failure.";
    return it->port->protocol == RD_PROTOCOL_IWARP ? "NCCL and UCX do not use iWARP." : NULL;
}

void recommend(struct exam *exam)
{
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();

    EACH_PORT (it, exam) {
        it->left_out = g_strdup(objection_to(exam, it));
        if (!it->left_out)
            g_ptr_array_add(chosen, it);
    }
    if (chosen->len == 0)
        return;
    if (!exam->facts->wanted.count)
        keep_best_kind(chosen);
    keep_one_subnet(exam, chosen);
    set_variables(exam, chosen);
}
