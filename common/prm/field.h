/* SPDX-License-Identifier: MIT */
/* Reads and writes the big-endian bit fields of mlx5 firmware commands. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * A field is one integer constant, so that it fits in enums and static tables. Its offset is in
 * bits from the start of its layout, most significant bit first; its width is 1 to 128 bits.
 */
typedef uint32_t prm_field;

#define PRM_FIELD(offset, width) ((offset) << 8 | (width))

/* @field of a layout that is embedded @base bits into another. */
#define PRM_AT(base, field) (((base) << 8) + (field))

static inline unsigned prm_offset(prm_field field)
{
    return field >> 8;
}

static inline unsigned prm_width(prm_field field)
{
    return field & 0xff;
}

/* Where a byte-aligned field starts: the way to reach those wider than 64 bits. */
static inline size_t prm_byte(prm_field field)
{
    return prm_offset(field) / 8;
}

static inline uint64_t prm_get(const void *layout, prm_field field)
{
    const uint8_t *bytes = layout;
    unsigned end = prm_offset(field) + prm_width(field);
    uint64_t value = 0;

    for (unsigned bit = prm_offset(field); bit < end; bit++)
        value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
    return value;
}

/* Bits of @value beyond the field's width are dropped. */
static inline void prm_set(void *layout, prm_field field, uint64_t value)
{
    uint8_t *bytes = layout;

    for (unsigned bit = prm_offset(field) + prm_width(field); bit-- > prm_offset(field);) {
        uint8_t mask = 0x80 >> bit % 8;

        bytes[bit / 8] = value & 1 ? bytes[bit / 8] | mask : bytes[bit / 8] & ~mask;
        value >>= 1;
    }
}
