/* SPDX-License-Identifier: MIT */
/* The device clock, which all devices share. */
#pragma once

#include "emulator/core/memory.h"

enum {
    CLOCK_KHZ = 156250,
};

uint64_t clock_cycles(void);

/* The page behind an mmap command of the clock's, or NULL if @command is none of them. */
struct pages *clock_pages(unsigned command);

/* Brings the pages up to date: unlike a register, they change only when this is called. */
void clock_update(void);
