/* SPDX-License-Identifier: MIT */
/* Exceptions for the leak checker. */
#include "daemon/mlx5/abandon.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define ABANDON(pointer) __lsan_ignore_object(pointer)
#define WATCH_LEAKS(on) ((on) ? __lsan_enable() : __lsan_disable())
#else
#define ABANDON(pointer) (void)(pointer)
#define WATCH_LEAKS(on) (void)(on)
#endif

void rd_abandon(const void *allocation)
{
    ABANDON(allocation);
}

int rd_mlx5_destroyed(struct rd_call *call, int r)
{
    if (r < 0 && call->context->is_lost)
        rd_abandon(call->object->hw);
    return r;
}

void rd_mlx5_watch_leaks(bool on)
{
    WATCH_LEAKS(on);
}
