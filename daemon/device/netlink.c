/* SPDX-License-Identifier: MIT */
/* Uevents and link changes. They only trigger a new scan, so their contents need no trust. */
#include "daemon/device/netlink.h"

#include "daemon/base/log.h"
#include "daemon/base/loop.h"

#include <errno.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define KERNEL_UEVENTS 1
#define MESSAGES_PER_ITERATION 64

/* It gets NULL when messages were lost. */
typedef void (*message_fn)(const char *message, size_t length);

static void (*device_listener)(void);
static void (*link_listener)(const char *netdev);

static void on_uevent(const char *message, size_t length)
{
    static const char rdma[] = "\0SUBSYSTEM=infiniband"; /* infiniband_verbs too */
    static const char net[] = "\0SUBSYSTEM=net";

    if (!message || memmem(message, length, rdma, sizeof(rdma) - 1))
        device_listener();
    else if (g_str_has_prefix(message, "move@") && memmem(message, length, net, sizeof(net)))
        link_listener(NULL);
}

static void on_route_message(const char *message, size_t length)
{
    const struct nlmsghdr *header = (const struct nlmsghdr *)message;

    if (!message)
        return link_listener(NULL);
    if (!NLMSG_OK(header, length) || header->nlmsg_type != RTM_NEWLINK)
        return;

    int left = (int)IFLA_PAYLOAD(header);

    for (const struct rtattr *attribute = IFLA_RTA(NLMSG_DATA(header)); RTA_OK(attribute, left);
         attribute = RTA_NEXT(attribute, left)) {
        if (attribute->rta_type == IFLA_IFNAME)
            return link_listener(RTA_DATA(attribute));
    }
}

static void on_readable(int fd, short what G_GNUC_UNUSED, void *data)
{
    static _Alignas(struct nlmsghdr) char message[32768];
    message_fn handle = *(message_fn *)data;

    for (int i = 0; i < MESSAGES_PER_ITERATION; i++) {
        ssize_t length = recv(fd, message, sizeof(message) - 1, 0);

        if (length < 0 && errno == ENOBUFS)
            handle(NULL, 0);
        if (length <= 0)
            return;
        message[length] = '\0';
        handle(message, length);
    }
}

static void subscribe(int protocol, uint32_t groups, const message_fn *handler, const char *what)
{
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = groups};
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);

    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
        rd_watch_readable(fd, on_readable, (void *)handler))
        return;
    rd_log(LOG_NOTICE, "Cannot listen for %s: %s.", what, g_strerror(errno));
    if (fd >= 0)
        close(fd);
}

void rd_netlink_listen(void (*on_devices)(void), void (*on_link)(const char *netdev))
{
    static const message_fn uevents = on_uevent, links = on_route_message;

    device_listener = on_devices;
    link_listener = on_link;
    subscribe(NETLINK_KOBJECT_UEVENT, KERNEL_UEVENTS, &uevents, "uevents");
    subscribe(NETLINK_ROUTE, RTMGRP_LINK, &links, "link changes");
}
