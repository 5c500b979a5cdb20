/* SPDX-License-Identifier: MIT */
/* Which priority a link gives RoCE traffic, and whether that priority is lossless. */
#include "client/rdmactl/doctor/qos.h"

#define USUAL_DSCP 26
#define ECN_CAPABLE 2

/* A card starts with eight code points to each priority. */
#define DEFAULT_PRIORITY(dscp) ((dscp) >> 3)

bool has_dscp_pfc(const struct link_qos *link)
{
    return link->pfc && link->dscp_map.count;
}

unsigned int priority_of(const struct link_qos *link, unsigned int dscp)
{
    RD_EACH (entry, link->dscp_map)
        if (entry->dscp == dscp)
            return entry->priority;
    return DEFAULT_PRIORITY(dscp);
}

bool is_lossless(const struct link_qos *link, unsigned int dscp)
{
    return link->pfc >> priority_of(link, dscp) & 1;
}

int lossless_tos(const struct link_qos *link)
{
    if (is_lossless(link, USUAL_DSCP))
        return USUAL_DSCP << 2 | ECN_CAPABLE;
    RD_EACH (entry, link->dscp_map)
        if (is_lossless(link, entry->dscp))
            return entry->dscp << 2 | ECN_CAPABLE;
    for (int dscp = 0; dscp < DSCP_COUNT; dscp++)
        if (is_lossless(link, dscp))
            return dscp << 2 | ECN_CAPABLE;
    return -1;
}

unsigned int tos_for_jobs(const struct port_reading *port)
{
    const struct link_qos *link = port->links.count ? port->links.items : NULL;

    if (port->has_forced_tos)
        return 0;
    if (!link || !has_dscp_pfc(link) || (port->cm_tos && is_lossless(link, DSCP_OF(port->cm_tos))))
        return port->cm_tos;
    return is_lossless(link, 0) ? 0 : MAX(lossless_tos(link), 0);
}

char *describe_qos(const struct link_qos *link)
{
    if (!link->has_pfc)
        return NULL;

    GString *text = g_string_new(link->dscp_map.count ? "trust DSCP" : "trust PCP");

    g_string_append(text, link->pfc ? ", PFC on" : ", no PFC");
    for (unsigned int priority = 0; priority < PRIORITY_COUNT; priority++)
        if (link->pfc >> priority & 1)
            g_string_append_printf(text, " %u", priority);
    for (unsigned int dscp = 0; dscp < DSCP_COUNT; dscp++)
        if (priority_of(link, dscp) != DEFAULT_PRIORITY(dscp))
            g_string_append_printf(text, ", DSCP %u to %u", dscp, priority_of(link, dscp));
    if (link->global_pause)
        g_string_append(text, ", global pause");
    return g_string_free(text, FALSE);
}
