/* SPDX-License-Identifier: MIT */
/* Which thread is this? One runs the event loop and owns all state; the others are workers. */
#pragma once

#include <glib.h>
#include <stdbool.h>

bool rd_is_on_loop(void);

/* Called by the loop's thread as it starts and stops serving clients. */
void rd_set_serving(bool is_serving);
bool rd_may_block(void);

/* For code that touches the loop's state. */
#define rd_assert_on_loop() g_assert(rd_is_on_loop())

/* For code that can block. The loop's own thread may run it too, while it serves nobody. */
#define rd_assert_on_worker() g_assert(rd_may_block())
