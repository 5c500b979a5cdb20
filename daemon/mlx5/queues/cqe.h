/* SPDX-License-Identifier: MIT */
/* What raw send queue entries and raw completions have in common. */
#pragma once

#include "protocol/field.h"

extern const struct rd_name rd_wqe_opcodes[];
