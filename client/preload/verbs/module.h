/* SPDX-License-Identifier: MIT */
/* What stands in for each call, and what all of these share. */
#pragma once

#include "client/preload/calls.h"

#define RUN_DECLARE(result, name, version, parameters, arguments) result on_##name parameters;
RUN_CALLS(RUN_DECLARE)
#undef RUN_DECLARE

extern const struct run_settings *settings;

/* The real calls. By its own name, each of them leads back to its on_NAME(). */
extern const struct run_calls *next;

/* One lock guards the tables of contexts, QPs and poll functions. No verb is called under it. */
void lock_tables(void);
void unlock_tables(void);
