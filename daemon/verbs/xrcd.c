/* SPDX-License-Identifier: MIT */
/* The xrcd kind. */
#include "daemon/core/kind.h"
#include "daemon/device/device.h"

#include <fcntl.h>

#define FEATURE "XRC"

static const struct rd_name open_flags[] = {{"creat", O_CREAT}, {"excl", O_EXCL}, {0}};

#define PARAMS(X) \
    X(FD, fd, "A file that names the domain, to share it with all who open it by that file") \
    X(FLAGS(open_flags), oflags, "Whether the file's domain may, or must, be a new one", \
      .initial = O_CREAT)
RD_PARAMS(params, PARAMS);

static int check(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);

    if (!(rd_device_attr(call->device)->device_cap_flags & IBV_DEVICE_XRC))
        return rd_unsupported(call, FEATURE);
    if (!p->has_fd && p->oflags != O_CREAT)
        return rd_fail_param(call->error, "oflags", "\"oflags\" needs an \"fd\".");
    return 0;
}

static int create(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct ibv_xrcd_init_attr attr = {
        .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
        .fd = p->has_fd ? p->fd : -1,
        .oflags = (int)p->oflags,
    };
    int r = RD_CREATED(call, ibv_xrcd, ibv_open_xrcd(call->verbs, &attr));

    /* These are the kernel's errnos for what open(2) calls ENOENT and EEXIST. */
    if (r == -EAGAIN && !(p->oflags & O_CREAT))
        return rd_fail(call->error, ENOENT, "That file names no XRC domain on %s.",
                       call->device->name);
    if (r == -EINVAL && (p->oflags & O_EXCL))
        return rd_fail(call->error, EEXIST, "That file names an XRC domain on %s already.",
                       call->device->name);
    return rd_name_feature(call, r, FEATURE);
}

static int destroy(struct rd_call *call)
{
    return rd_status(ibv_close_xrcd(RD_HW_OF(call->object, ibv_xrcd)));
}

static const struct rd_kind kind = {
    .name = "xrcd",
    .doc = "XRC domain: the SRQs that one receiving XRC QP can deliver to",
    .params = params_record,
    .state = rd_empty_record,
    .check = check,
    .create = create,
    .destroy = destroy,
};

RD_MODULE(xrcd, .kind = &kind);
