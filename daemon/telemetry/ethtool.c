/* SPDX-License-Identifier: MIT */
/* Driver statistics through SIOCETHTOOL, since ethtool's netlink interface does not carry them. */
#include "daemon/telemetry/ethtool.h"

#include "protocol/error.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/*
 * The kernel writes as many entries as the driver has by then, whatever room the caller has, and a
 * change of channels adds entries. So each reply ends in an inaccessible page, and gives EFAULT.
 */
struct reply {
    void *data;
    size_t mapped;
};

static int map_reply(struct reply *reply, size_t size)
{
    size_t page = sysconf(_SC_PAGESIZE), room = (size + page - 1) / page * page;
    void *data = mmap(NULL, room + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (data == MAP_FAILED)
        return -ENOMEM;
    *reply = (struct reply){data, room + page};
    return mprotect(data, room, PROT_READ | PROT_WRITE) < 0 ? rd_errno() : 0;
}

static void unmap_reply(struct reply *reply)
{
    if (reply->data)
        munmap(reply->data, reply->mapped);
}

static int request(int fd, const char *netdev, void *command)
{
    struct ifreq ifreq = {.ifr_data = command};

    g_strlcpy(ifreq.ifr_name, netdev, sizeof(ifreq.ifr_name));
    if (ioctl(fd, SIOCETHTOOL, &ifreq) >= 0)
        return 0;
    return errno == EFAULT ? -EAGAIN : rd_errno();
}

static int count_statistics(int fd, const char *netdev, uint32_t *total)
{
    g_autofree struct ethtool_sset_info *info = g_malloc0(sizeof(*info) + sizeof(info->data[0]));

    info->cmd = ETHTOOL_GSSET_INFO;
    info->sset_mask = UINT64_C(1) << ETH_SS_STATS;

    int r = request(fd, netdev, info);

    *total = info->data[0];
    return r == 0 && *total == 0 ? -ENOENT : r;
}

static int find_indices(int fd, const char *netdev, uint32_t total, const char *const *names,
                        uint64_t *indices, size_t count)
{
    struct reply reply = {0};
    int r = map_reply(&reply, sizeof(struct ethtool_gstrings) + (size_t)total * ETH_GSTRING_LEN);
    struct ethtool_gstrings *strings = reply.data;

    if (r == 0) {
        *strings = (struct ethtool_gstrings){ETHTOOL_GSTRINGS, ETH_SS_STATS, total};
        r = request(fd, netdev, strings);
    }
    if (r == 0 && strings->len != total)
        r = -EAGAIN;
    for (size_t i = 0; r == 0 && i < count; i++) {
        uint64_t at = 0;

        while (at < total && strncmp((char *)&strings->data[at * ETH_GSTRING_LEN], names[i],
                                     ETH_GSTRING_LEN) != 0)
            at++;
        indices[i] = at;
        r = at < total ? 0 : -ENOENT;
    }
    unmap_reply(&reply);
    return r;
}

static int read_values(int fd, const char *netdev, uint32_t total, const uint64_t *indices,
                       uint64_t *values, size_t count)
{
    struct reply reply = {0};
    int r = map_reply(&reply, sizeof(struct ethtool_stats) + total * sizeof(uint64_t));
    struct ethtool_stats *stats = reply.data;

    if (r == 0) {
        *stats = (struct ethtool_stats){ETHTOOL_GSTATS, total};
        r = request(fd, netdev, stats);
    }
    if (r == 0 && stats->n_stats != total)
        r = -EAGAIN;
    for (size_t i = 0; r == 0 && i < count; i++)
        values[i] = stats->data[indices[i]];
    unmap_reply(&reply);
    return r;
}

int rd_ethtool_statistics(const char *netdev, const char *const *names, uint64_t *values,
                          size_t count)
{
    /* A socket of any family takes this ioctl, and the unit's sandbox allows this one. */
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return rd_errno();

    g_autofree uint64_t *indices = g_new(uint64_t, count);
    uint32_t total;
    int r = count_statistics(fd, netdev, &total);

    if (r == 0)
        r = find_indices(fd, netdev, total, names, indices, count);
    if (r == 0)
        r = read_values(fd, netdev, total, indices, values, count);
    close(fd);
    return r;
}
