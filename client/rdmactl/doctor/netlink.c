/* SPDX-License-Identifier: MIT */
/* What rtnetlink says about an interface's DCB, and about routing rules. */
#include "client/rdmactl/doctor/netlink.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/dcbnl.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <string.h>

#define REQUEST_BYTES 256
#define ANSWER_BYTES 32768
#define IPV4_BITS 32

/* The request must ask for a dump or an acknowledgement, since that ends the answer. */
static int exchange(struct nlmsghdr *request, mnl_cb_t take, void *data)
{
    struct mnl_socket *netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
    g_autofree char *answer = g_malloc(ANSWER_BYTES);
    int r = MNL_CB_OK;

    if (!netlink)
        return rd_errno();
    if (mnl_socket_sendto(netlink, request, request->nlmsg_len) < 0)
        r = MNL_CB_ERROR;
    while (r == MNL_CB_OK) {
        ssize_t length = mnl_socket_recvfrom(netlink, answer, ANSWER_BYTES);

        r = length < 0 ? MNL_CB_ERROR : mnl_cb_run(answer, length, 0, 0, take, data);
    }
    r = r == MNL_CB_ERROR ? rd_errno() : 0;
    mnl_socket_close(netlink);
    return r;
}

static int take_app(const struct nlattr *attribute, void *data)
{
    struct link_qos *link = data;
    const struct dcb_app *app = mnl_attr_get_payload(attribute);

    if (mnl_attr_get_type(attribute) == DCB_ATTR_IEEE_APP &&
        mnl_attr_get_payload_len(attribute) >= sizeof(*app) &&
        app->selector == IEEE_8021QAZ_APP_SEL_DSCP && app->protocol < DSCP_COUNT &&
        app->priority < PRIORITY_COUNT)
        *RD_LIST_APPEND(link->dscp_map) =
            (struct dscp_entry){.dscp = app->protocol, .priority = app->priority};
    return MNL_CB_OK;
}

static int take_ieee(const struct nlattr *attribute, void *data)
{
    struct link_qos *link = data;
    struct ieee_pfc pfc;

    if (mnl_attr_get_type(attribute) == DCB_ATTR_IEEE_APP_TABLE)
        return mnl_attr_parse_nested(attribute, take_app, link);
    if (mnl_attr_get_type(attribute) == DCB_ATTR_IEEE_PFC &&
        mnl_attr_get_payload_len(attribute) >= sizeof(pfc)) {
        memcpy(&pfc, mnl_attr_get_payload(attribute), sizeof(pfc));
        RD_SET(link, pfc, pfc.pfc_en);
    }
    return MNL_CB_OK;
}

static int take_dcb_attribute(const struct nlattr *attribute, void *link)
{
    if (mnl_attr_get_type(attribute) != DCB_ATTR_IEEE)
        return MNL_CB_OK;
    return mnl_attr_parse_nested(attribute, take_ieee, link);
}

void netlink_parse_dcb(const struct nlmsghdr *answer, struct link_qos *link)
{
    mnl_attr_parse(answer, sizeof(struct dcbmsg), take_dcb_attribute, link);
}

static int take_dcb(const struct nlmsghdr *answer, void *link)
{
    netlink_parse_dcb(answer, link);
    return MNL_CB_OK;
}

int netlink_read_dcb(struct link_qos *link)
{
    _Alignas(struct nlmsghdr) char buffer[REQUEST_BYTES] = {0};
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    struct dcbmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

    request->nlmsg_type = RTM_GETDCB;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
    header->cmd = DCB_CMD_IEEE_GET;
    if (!mnl_attr_put_strz_check(request, sizeof(buffer), DCB_ATTR_IFNAME, link->netdev))
        return -ENAMETOOLONG;
    return exchange(request, take_dcb, link);
}

struct rule_search {
    uint32_t address;           /* in host byte order */
    unsigned int prefix_length; /* of the rule at hand */
    bool is_found;
};

static int take_rule_attribute(const struct nlattr *attribute, void *data)
{
    struct rule_search *search = data;

    if (mnl_attr_get_type(attribute) == FRA_SRC &&
        mnl_attr_validate(attribute, MNL_TYPE_U32) == 0 &&
        (ntohl(mnl_attr_get_u32(attribute)) ^ search->address) >>
                (IPV4_BITS - search->prefix_length) ==
            0)
        search->is_found = true;
    return MNL_CB_OK;
}

static int take_rule(const struct nlmsghdr *answer, void *data)
{
    const struct fib_rule_hdr *rule = mnl_nlmsg_get_payload(answer);
    struct rule_search *search = data;

    if (rule->action != FR_ACT_TO_TBL || rule->src_len == 0 || rule->src_len > IPV4_BITS)
        return MNL_CB_OK;
    search->prefix_length = rule->src_len;
    return mnl_attr_parse(answer, sizeof(*rule), take_rule_attribute, search);
}

enum rd_answer netlink_has_source_rule(const uint8_t address[4])
{
    _Alignas(struct nlmsghdr) char buffer[REQUEST_BYTES] = {0};
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    struct fib_rule_hdr *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));
    struct rule_search search = {0};

    memcpy(&search.address, address, sizeof(search.address));
    search.address = ntohl(search.address);
    request->nlmsg_type = RTM_GETRULE;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    header->family = AF_INET;
    if (exchange(request, take_rule, &search) < 0)
        return RD_UNKNOWN;
    return search.is_found ? RD_YES : RD_NO;
}
