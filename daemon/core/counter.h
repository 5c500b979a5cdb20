/* SPDX-License-Identifier: MIT */
/*
 * The numbers of objects and events, which never go back, not even across a crash. The state
 * directory always holds a ceiling that no number handed out has passed.
 */
#pragma once

#include <stdint.h>

enum rd_counter {
    RD_OBJECT_NUMBERS,
    RD_EVENT_NUMBERS,
    RD_COUNTER_COUNT,
};

/* Once the state directory is open. */
void rd_counters_load(void);

/* When no more numbers will be taken: lowers the ceiling, so that a restart skips none. */
void rd_counters_close(void);

uint64_t rd_counter_next(enum rd_counter counter);
uint64_t rd_counter_last(enum rd_counter counter);

/* For a number that an earlier run handed out, and that is in use again. */
void rd_counter_pass(enum rd_counter counter, uint64_t number);
