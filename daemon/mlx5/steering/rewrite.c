/* SPDX-License-Identifier: MIT */
/* Turns a header rewrite into the device's steps. */
#include "daemon/mlx5/steering/rewrite.h"

#include "protocol/value.h"

#include <string.h>

#define NAME(X, name, doc, header, bits) {#name, header},
const struct rd_name rd_rewritable_fields[] = {RD_REWRITABLE(NAME, ){0}};

#define BITS(X, name, doc, header, bits) [header] = (bits),
static const uint8_t bits_of[] = {RD_REWRITABLE(BITS, )};

/* Counts on beyond the array, so that one check at the end is enough. */
static void append(struct rd_rewrite_steps *steps, uint64_t step)
{
    if (steps->count < RD_MAX_REWRITE_STEPS)
        steps->items[steps->count] = step;
    steps->count++;
}

uint64_t rd_rewrite_step(enum prm_rewrite_operation operation, unsigned header, unsigned bits,
                         uint32_t data)
{
    uint64_t step = 0;

    prm_set(&step, PRM_REWRITE_OPERATION, operation);
    prm_set(&step, PRM_REWRITE_FIELD, header);
    prm_set(&step, PRM_REWRITE_LENGTH, operation == PRM_REWRITE_ADD ? 0 : bits);
    prm_set(&step, PRM_REWRITE_DATA, data & RD_MAX_OF_BITS(bits));
    return step;
}

static int copy_bits(struct rd_rewrite_steps *steps, const struct rd_header_copy *copy,
                     struct rd_error *error)
{
    int room = MIN(bits_of[copy->src] - copy->src_offset, bits_of[copy->dst] - copy->dst_offset);
    uint64_t step = 0;

    if (room < MAX(copy->length, 1))
        return rd_fail_param(error, "copy", "The copy from %s (%u bits) to %s (%u) does not fit.",
                             rd_name_of(rd_rewritable_fields, copy->src), bits_of[copy->src],
                             rd_name_of(rd_rewritable_fields, copy->dst), bits_of[copy->dst]);
    prm_set(&step, PRM_REWRITE_OPERATION, PRM_REWRITE_COPY);
    prm_set(&step, PRM_REWRITE_FIELD, copy->src);
    prm_set(&step, PRM_REWRITE_OFFSET, copy->src_offset);
    prm_set(&step, PRM_REWRITE_LENGTH, copy->has_length ? copy->length : room);
    prm_set(&step, PRM_REWRITE_DST_FIELD, copy->dst);
    prm_set(&step, PRM_REWRITE_DST_OFFSET, copy->dst_offset);
    append(steps, step);
    return 0;
}

static void set_address(struct rd_rewrite_steps *steps, unsigned header, const uint8_t *bytes,
                        unsigned bits)
{
    for (unsigned offset = 0; offset < bits; offset += 32) {
        unsigned width = MIN(bits - offset, 32);

        append(steps, rd_rewrite_step(PRM_REWRITE_SET, header++, width,
                                      prm_get(bytes, PRM_FIELD(offset, width))));
    }
}

static int set_ip(struct rd_rewrite_steps *steps, const char *text, const char *field,
                  unsigned ipv4_header, unsigned ipv6_header, struct rd_error *error)
{
    struct rd_ip ip;
    int r = text ? rd_parse_ip(text, field, &ip, error) : 0;

    if (r < 0 || !text)
        return r;
    if (ip.has_prefix)
        return rd_fail_param(error, field, "\"%s\" is one address, and takes no prefix.", field);
    set_address(steps, ip.version == 4 ? ipv4_header : ipv6_header,
                ip.bytes + sizeof(ip.bytes) - ip.bits / 8, ip.bits);
    return 0;
}

static void change_numbers(struct rd_rewrite_steps *steps, enum prm_rewrite_operation operation,
                           const struct rd_record *record, const void *values)
{
    for (const struct rd_name *header = rd_rewritable_fields; header->name; header++) {
        const struct rd_field *row = rd_record_find(record, header->name);

        if (row && rd_field_given(row, values))
            append(steps, rd_rewrite_step(operation, header->value, bits_of[header->value],
                                          rd_load_uint(rd_field_slot(row, values), row->size)));
    }
}

static int set_fields(struct rd_rewrite_steps *steps, const struct rd_header_set *set,
                      struct rd_error *error)
{
    int r;

    if (set->has_src_mac)
        set_address(steps, PRM_HEADER_SMAC, set->src_mac.raw, 8 * sizeof(set->src_mac.raw));
    if (set->has_dst_mac)
        set_address(steps, PRM_HEADER_DMAC, set->dst_mac.raw, 8 * sizeof(set->dst_mac.raw));
    r = set_ip(steps, set->src_ip, "set.src_ip", PRM_HEADER_SRC_IPV4, PRM_HEADER_SRC_IPV6, error);
    if (r == 0)
        r = set_ip(steps, set->dst_ip, "set.dst_ip", PRM_HEADER_DST_IPV4, PRM_HEADER_DST_IPV6,
                   error);
    change_numbers(steps, PRM_REWRITE_SET, rd_header_set_record(), set);
    return r;
}

int rd_build_rewrite(const struct rd_rewrite *rewrite, struct rd_rewrite_steps *steps,
                     struct rd_error *error)
{
    const struct rd_bytes *raw = &rewrite->raw_actions;
    int r = 0;

    if (raw->length % PRM_REWRITE_BYTES)
        return rd_fail_param(error, "raw_actions",
                             "\"raw_actions\" must be a multiple of 8 bytes long.");
    steps->count = 0;
    for (size_t i = 0; r == 0 && i < rewrite->copy.count; i++)
        r = copy_bits(steps, &rewrite->copy.items[i], error);
    if (r == 0)
        r = set_fields(steps, &rewrite->set, error);
    if (r < 0)
        return r;
    change_numbers(steps, PRM_REWRITE_ADD, rd_header_add_record(), &rewrite->add);
    for (size_t offset = 0; offset < raw->length; offset += PRM_REWRITE_BYTES) {
        uint64_t step;

        memcpy(&step, raw->data + offset, sizeof(step));
        append(steps, step);
    }
    if (steps->count == 0 || steps->count > RD_MAX_REWRITE_STEPS)
        return rd_fail_param(error, "set",
                             "\"copy\", \"set\", \"add\" and \"raw_actions\" must come to 1 to %d "
                             "steps, not %zu.",
                             RD_MAX_REWRITE_STEPS, steps->count);
    return 0;
}
