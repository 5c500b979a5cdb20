/* SPDX-License-Identifier: MIT */
/* One dump of the kernel's resource tracking. */
#include "daemon/device/resources.h"

#include "protocol/error.h"

#include <glib.h>

/* The kernel fills no more than this in one message of a dump. */
#define BUFFER_BYTES 32768
#define SEQUENCE 1

struct dump {
    uint16_t table;
    rd_resource_visitor visit;
    void *data;
};

static int note_attribute(const struct nlattr *attribute, void *entry)
{
    if (mnl_attr_get_type(attribute) < RDMA_NLDEV_ATTR_MAX)
        ((const struct nlattr **)entry)[mnl_attr_get_type(attribute)] = attribute;
    return MNL_CB_OK;
}

static int visit_entry(const struct nlattr *nest, void *data)
{
    const struct dump *dump = data;
    const struct nlattr *entry[RDMA_NLDEV_ATTR_MAX] = {0};

    mnl_attr_parse_nested(nest, note_attribute, entry);
    dump->visit(entry, dump->data);
    return MNL_CB_OK;
}

void rd_resources_visit_nest(const struct nlattr *nest, rd_resource_visitor visit, void *data)
{
    mnl_attr_parse_nested(nest, visit_entry, &(struct dump){.visit = visit, .data = data});
}

static int visit_table(const struct nlattr *attribute, void *data)
{
    if (mnl_attr_get_type(attribute) == ((const struct dump *)data)->table)
        mnl_attr_parse_nested(attribute, visit_entry, data);
    return MNL_CB_OK;
}

static int visit_message(const struct nlmsghdr *message, void *dump)
{
    return mnl_attr_parse(message, 0, visit_table, dump);
}

/* The kernel ends a dump that failed halfway like any other, but with the errno in that message. */
static int on_end(const struct nlmsghdr *message, void *dump G_GNUC_UNUSED)
{
    int outcome = 0;

    if (mnl_nlmsg_get_payload_len(message) >= sizeof(outcome))
        outcome = *(const int *)mnl_nlmsg_get_payload(message);
    errno = -outcome;
    return outcome < 0 ? MNL_CB_ERROR : MNL_CB_STOP;
}

static int run_dump(struct mnl_socket *netlink, int device_index, uint16_t command,
                    struct dump *dump)
{
    mnl_cb_t controls[] = {[NLMSG_ERROR] = on_end, [NLMSG_DONE] = on_end};
    g_autofree void *buffer = g_malloc0(BUFFER_BYTES);
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    int r = MNL_CB_OK;

    request->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command);
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    request->nlmsg_seq = SEQUENCE;
    mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, device_index);
    if (command == RDMA_NLDEV_CMD_STAT_GET)
        mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_STAT_RES, RDMA_NLDEV_ATTR_RES_QP);
    if (mnl_socket_sendto(netlink, request, request->nlmsg_len) < 0)
        return rd_errno();
    while (r == MNL_CB_OK) {
        ssize_t length = mnl_socket_recvfrom(netlink, buffer, BUFFER_BYTES);

        r = length < 0 ? MNL_CB_ERROR
                       : mnl_cb_run2(buffer, length, SEQUENCE, 0, visit_message, dump, controls,
                                     G_N_ELEMENTS(controls));
    }
    return r == MNL_CB_STOP ? 0 : rd_errno();
}

int rd_resources_visit(int device_index, uint16_t command, uint16_t table,
                       rd_resource_visitor visit, void *data)
{
    struct mnl_socket *netlink = mnl_socket_open2(NETLINK_RDMA, SOCK_CLOEXEC);

    if (!netlink)
        return rd_errno();

    int r = run_dump(netlink, device_index, command, &(struct dump){table, visit, data});

    mnl_socket_close(netlink);
    return r;
}
