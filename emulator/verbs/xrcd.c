/* SPDX-License-Identifier: MIT */
/* XRC domains. All who open the same file on a device share one. */

#include "emulator/verbs/queues.h"

static void dump_xrcd(const struct object *object, json_object *to)
{
    dump_hex(to, "inode", ((const struct xrcd *)object)->file_inode);
}

const struct object_type xrcd_type = {
    .name = "xrcd",
    .size = sizeof(struct xrcd),
    .uverbs_id = UVERBS_OBJECT_XRCD,
    .dump = dump_xrcd,
};

bool xrcd_is_same(const struct xrcd *a, const struct xrcd *b)
{
    return a == b || (a && b && a->file_inode && a->file_inode == b->file_inode &&
                      a->file_device == b->file_device);
}

static bool is_open_elsewhere(const struct xrcd *xrcd)
{
    g_autoptr(GList) all = objects_of_type(xrcd->object.device, &xrcd_type);

    for (GList *link = all; link; link = link->next)
        if (link->data != xrcd && xrcd_is_same(link->data, xrcd))
            return true;
    return false;
}

static int bind_to_file(struct call *call, struct xrcd *xrcd, int number, unsigned flags)
{
    int fd = call_fd(call, number);
    struct stat status;

    if (fd < 0)
        return fd;
    if (fstat(fd, &status) < 0)
        return -errno;
    xrcd->file_device = status.st_dev;
    xrcd->file_inode = status.st_ino;
    if (is_open_elsewhere(xrcd))
        return flags & O_EXCL ? -EINVAL : 0;
    return flags & O_CREAT ? 0 : -EAGAIN;
}

static int open_xrcd(struct call *call)
{
    struct xrcd *xrcd = call_create(call, &xrcd_type);
    struct ib_uverbs_open_xrcd request;

    CALL_READ(call, UVERBS_ATTR_CORE_IN, request);
    call_write_u32(call, UVERBS_ATTR_CORE_OUT, xrcd->object.handle);
    return (int)request.fd == -1 ? 0 : bind_to_file(call, xrcd, (int)request.fd, request.oflags);
}

static const struct method methods[] = {
    {"open_xrcd", WRITE_COMMAND, IB_USER_VERBS_CMD_OPEN_XRCD, .run = open_xrcd, .needs = ATTR_XRC},
    {"close_xrcd", UVERBS_OBJECT_XRCD, UVERBS_METHOD_XRCD_DESTROY, .run = call_destroy},
    {0},
};

RD_MODULE(xrcd, .methods = methods);
