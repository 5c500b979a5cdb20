/* SPDX-License-Identifier: MIT */
/*
 * The numbers of objects and events, which never go back, not even across a crash. The state
 * directory always holds a ceiling that no number handed out has passed.
 */
#pragma once

#include <stdint.h>

enum rd_id_series {
    RD_OBJECT_NUMBERS,
    RD_EVENT_NUMBERS,
    RD_ID_SERIES_COUNT,
};

/* Once the state directory is open. */
void rd_ids_load(void);

/* When no more numbers will be taken: lowers the ceiling, so that a restart skips none. */
void rd_ids_close(void);

uint64_t rd_id_next(enum rd_id_series series);
uint64_t rd_id_last(enum rd_id_series series);

/* Makes sure that later numbers are above this one, which an earlier run handed out. */
void rd_id_pass(enum rd_id_series series, uint64_t number);
