/* SPDX-License-Identifier: MIT */
/* Finding the handle behind a libmlx5 object, and destroying one whose library call cannot fail. */
#include "daemon/mlx5/wrapper.h"

#include "daemon/mlx5/abandon.h"

#include <malloc.h>
#include <stdalign.h>

/* What follows the public struct in the library's one allocation. */
struct private_part {
    struct ibv_context *verbs;
    uint32_t handle;
};

uint32_t rd_wrapper_handle(const struct rd_call *call, size_t public_size)
{
    size_t unit = alignof(struct private_part), offset = (public_size + unit - 1) / unit * unit;
    const struct private_part *part = (const void *)((const char *)call->object->hw + offset);

    if (malloc_usable_size(call->object->hw) < offset + sizeof(*part) || part->verbs != call->verbs)
        return RD_NO_HANDLE;
    return part->handle;
}

int rd_wrapper_destroy(struct rd_call *call, struct rd_handle handle, GDestroyNotify library_free)
{
    g_autoptr(GArray) handles = rd_handles_new();
    /* The kernel refuses these only once the device has gone, and then it refuses this too. */
    int r = rd_handles_list(call->verbs->cmd_fd, handle.type, handles);

    if (r < 0)
        return rd_mlx5_destroyed(call, r);
    if (call->object->hw) {
        errno = 0;
        library_free(g_steal_pointer(&call->object->hw));
        if (errno == 0)
            return 0;
    }
    r = rd_handle_destroy(call->verbs->cmd_fd, handle);
    return r == -ENOENT ? 0 : r;
}
