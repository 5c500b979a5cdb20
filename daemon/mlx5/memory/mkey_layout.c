/* SPDX-License-Identifier: MIT */
/* List and interleaved layouts. libmlx5 cuts off sizes that do not fit, so all are checked here. */
#include "daemon/mlx5/memory/mkey_settings.h"
#include "daemon/verbs/mr.h"

const struct rd_name rd_layout_types[] = {
    {"list", RD_LAYOUT_LIST}, {"interleaved", RD_LAYOUT_INTERLEAVED}, {0}};

static bool is_interleaved(const struct rd_mkey_layout *layout)
{
    return layout->type == RD_LAYOUT_INTERLEAVED;
}

static uint64_t length_of(const struct rd_layout_entry *entry)
{
    return rd_sge_length(&RD_SGE_OF(entry->mr, entry));
}

static char *field_of(const struct rd_mkey_layout *layout, const struct rd_layout_entry *entry)
{
    return g_strdup_printf("layout.entries[%td]", entry - layout->entries.items);
}

static int check_entry(const struct rd_mkey_layout *layout, const struct rd_layout_entry *entry,
                       struct rd_error *error)
{
    g_autofree char *field = field_of(layout, entry);
    struct rd_sge range = RD_SGE_OF(entry->mr, entry);
    int r = rd_sge_check(&range, field, error);

    if (r < 0)
        return r;

    uint64_t length = length_of(entry);

    if (length == 0 || length > INT32_MAX)
        return rd_fail_param(error, field, "\"%s\" must have from 1 byte to under 2 GiB.", field);
    if (!is_interleaved(layout))
        return entry->skip ? rd_fail_param(error, field, "Only an interleaved layout can \"skip\".")
                           : 0;
    if (length + entry->skip > UINT16_MAX)
        return rd_fail_param(error, field,
                             "The length and skip of \"%s\" must add up to at most %d.", field,
                             UINT16_MAX);
    RD_SET(&range, length, (layout->repeat_count - 1) * (length + entry->skip) + length);
    return rd_sge_check(&range, field, error);
}

uint64_t rd_layout_bytes(const struct rd_mkey_layout *layout)
{
    uint64_t round = 0;

    RD_EACH (entry, layout->entries)
        round += length_of(entry);
    return is_interleaved(layout) ? round * layout->repeat_count : round;
}

int rd_layout_check(struct rd_call *call, const struct rd_mkey_layout *layout)
{
    RD_EACH (entry, layout->entries) {
        int r = check_entry(layout, entry, call->error);

        if (r < 0)
            return r;
    }
    if (!is_interleaved(layout) && rd_layout_bytes(layout) > INT32_MAX)
        return rd_fail_param(call->error, "layout.entries",
                             "The entries of a list must add up to less than 2 GiB.");
    return 0;
}

int rd_layout_check_pd(struct rd_call *call, const struct rd_mkey_layout *layout,
                       const struct ibv_pd *pd)
{
    RD_EACH (entry, layout->entries) {
        if (RD_EXTRA_OF(entry->mr, rd_mr)->pd == pd)
            continue;

        g_autofree char *field = field_of(layout, entry);

        return rd_fail_param(call->error, field, "%s and %s are in different protection domains.",
                             entry->mr->id, call->object->id);
    }
    return 0;
}

size_t rd_layout_slots(const struct rd_mkey_layout *layout)
{
    return layout->entries.count + is_interleaved(layout);
}

/* A layout in both of the library's forms. */
struct converted {
    struct ibv_sge list[RD_MAX_LAYOUT_ENTRIES];
    struct mlx5dv_mr_interleaved rounds[RD_MAX_LAYOUT_ENTRIES];
};

static void convert(const struct rd_mkey_layout *layout, struct converted *to)
{
    for (size_t i = 0; i < layout->entries.count; i++) {
        const struct rd_layout_entry *entry = &layout->entries.items[i];
        struct ibv_sge sge = to->list[i] = rd_sge_convert(&RD_SGE_OF(entry->mr, entry));

        to->rounds[i] = (struct mlx5dv_mr_interleaved){sge.addr, sge.length, entry->skip, sge.lkey};
    }
}

void rd_layout_set(struct mlx5dv_qp_ex *qp, const struct rd_mkey_layout *layout)
{
    struct converted converted;
    size_t count = layout->entries.count;

    convert(layout, &converted);
    if (is_interleaved(layout))
        mlx5dv_wr_set_mkey_layout_interleaved(qp, layout->repeat_count, count, converted.rounds);
    else
        mlx5dv_wr_set_mkey_layout_list(qp, count, converted.list);
}

void rd_layout_build(struct mlx5dv_qp_ex *qp, struct mlx5dv_mkey *mkey, uint32_t access,
                     const struct rd_mkey_layout *layout)
{
    struct converted converted;
    size_t count = layout->entries.count;

    convert(layout, &converted);
    if (is_interleaved(layout))
        mlx5dv_wr_mr_interleaved(qp, mkey, access, layout->repeat_count, count, converted.rounds);
    else
        mlx5dv_wr_mr_list(qp, mkey, access, count, converted.list);
}
