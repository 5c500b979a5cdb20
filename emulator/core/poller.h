/* SPDX-License-Identifier: MIT */
/* Watches the doorbells, and gives time to the queues that have work. */
#pragma once

#include "emulator/core/object.h"

/* Does a bounded amount of the work that is due, and sees to it that it runs again. */
void poller_run(void);
void poller_stop(void);

/* Has the object's `service` called, until that returns false. */
void poller_schedule(struct object *object);
void poller_cancel(struct object *object);
/* Says that something moved, so that more is likely to follow soon. */
void poller_note_progress(void);
