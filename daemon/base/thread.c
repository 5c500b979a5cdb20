/* SPDX-License-Identifier: MIT */
/* Telling the loop's thread from the workers. */
#include "daemon/base/thread.h"

static _Thread_local bool is_loop, is_serving_loop;

/* The loop runs on the thread that the process starts with. */
__attribute__((constructor)) static void mark_loop(void)
{
    is_loop = true;
}

bool rd_is_on_loop(void)
{
    return is_loop;
}

void rd_set_serving(bool is_serving)
{
    is_serving_loop = is_serving;
}

bool rd_may_block(void)
{
    return !is_serving_loop;
}
