/* SPDX-License-Identifier: MIT */
/* What other modules need of a devx_obj. */
#pragma once

#include "daemon/core/kind.h"

/* The command that makes it; known as soon as it is planned. */
uint16_t rd_devx_obj_opcode(const struct rd_object *object);

/* The firmware's number for it, once it exists. */
uint32_t rd_devx_obj_number(const struct rd_object *object);
