/* SPDX-License-Identifier: MIT */
/* The marks are read rather than mapped, since the attacher can punch holes in their file. */
#include "daemon/region/marks.h"

#include "daemon/base/thread.h"

#define MARKS_PER_READ 256

bool rd_marks_read_head(const struct rd_attachment *attachment, struct rd_marks *head)
{
    return rd_attachment_is_watched(attachment) &&
           pread(attachment->table_fd, head, sizeof(*head), RD_QP_TABLE_BYTES) == sizeof(*head) &&
           head->version == RD_MARKS_VERSION && head->count <= RD_MAX_MARKS;
}

bool rd_marks_collect(const struct rd_attachment *attachment, uint64_t since, GHashTable *handles)
{
    rd_assert_on_worker();
    struct rd_mark marks[MARKS_PER_READ];
    struct rd_marks head;

    if (!rd_marks_read_head(attachment, &head))
        return false;
    for (size_t first = 0; first < head.count; first += MARKS_PER_READ) {
        off_t at = (off_t)(RD_QP_TABLE_BYTES + sizeof(head) + first * sizeof(*marks));

        if (pread(attachment->table_fd, marks, sizeof(marks), at) != sizeof(marks))
            return false;
        for (size_t i = 0; i < MIN(MARKS_PER_READ, head.count - first); i++) {
            if (marks[i].until > since)
                g_hash_table_add(handles, GUINT_TO_POINTER(marks[i].handle));
        }
    }
    return true;
}

/* The file of an attachment from release 0.1.0 has no room for this, and is sealed. */
void rd_marks_freeze(const struct rd_attachment *attachment, bool is_frozen)
{
    rd_assert_on_worker();
    uint64_t value = is_frozen;
    G_GNUC_UNUSED ssize_t written =
        pwrite(attachment->table_fd, &value, sizeof(value),
               RD_QP_TABLE_BYTES + offsetof(struct rd_marks, is_frozen));
}
