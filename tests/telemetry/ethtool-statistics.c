/* SPDX-License-Identifier: MIT */
/*
 * Preloaded, a driver whose ethtool statistics are the "NAME VALUE" lines of the file $STATISTICS.
 * Like the kernel, it writes all that it has, whatever room the caller has.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int answer(void *command)
{
    struct ethtool_sset_info *info = command;
    struct ethtool_gstrings *strings = command;
    struct ethtool_stats *stats = command;
    FILE *file = fopen(getenv("STATISTICS"), "re");
    char name[ETH_GSTRING_LEN] = "";
    unsigned long long value;
    unsigned int count = 0;

    for (; fscanf(file, "%31s %llu", name, &value) == 2; count++) {
        if (info->cmd == ETHTOOL_GSTRINGS)
            memcpy(&strings->data[count * ETH_GSTRING_LEN], name, ETH_GSTRING_LEN);
        else if (info->cmd == ETHTOOL_GSTATS)
            stats->data[count] = value;
    }
    fclose(file);
    if (info->cmd == ETHTOOL_GSSET_INFO)
        info->data[0] = count;
    else if (info->cmd == ETHTOOL_GSTRINGS)
        strings->len = count;
    else
        stats->n_stats = count;
    return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
    int (*next)(int, unsigned long, ...) = dlsym(RTLD_NEXT, "ioctl");
    va_list arguments;

    va_start(arguments, request);
    struct ifreq *argument = va_arg(arguments, struct ifreq *);
    va_end(arguments);
    return request == SIOCETHTOOL ? answer(argument->ifr_data) : next(fd, request, argument);
}
