/* SPDX-License-Identifier: MIT */
/* rdmactl mr read, dm read and umem read: a hex dump, or the bytes themselves. */
#include <inttypes.h>
#include <string.h>

#include "client/rdmactl/command.h"
#include "protocol/spelling.h"

enum {
    ROW = 16
};

static int prepare(struct session *session, json_object *params, json_object *extras)
{
    if (session->json && member_true(extras, "raw"))
        return usage_error("Give --raw or --json, not both.");
    copy_member(extras, params, "offset");
    return EXIT_OK;
}

static void dump_row(uint64_t offset, const guchar *bytes, size_t count)
{
    printf("%08" PRIx64 " ", offset);
    for (size_t i = 0; i < ROW; i++) {
        if (i % 8 == 0)
            putchar(' ');
        if (i < count)
            printf("%02x ", bytes[i]);
        else
            fputs("   ", stdout);
    }
    fputs(" |", stdout);
    for (size_t i = 0; i < count; i++)
        putchar(g_ascii_isprint(bytes[i]) ? bytes[i] : '.');
    puts("|");
}

/* As hexdump -C does, a star stands for rows that repeat the one above. */
static void dump(uint64_t start, const guchar *bytes, size_t length)
{
    bool skipping = false;

    for (size_t at = 0; at < length; at += ROW) {
        bool repeats =
            at > 0 && at + ROW < length && memcmp(bytes + at, bytes + at - ROW, ROW) == 0;

        if (!repeats)
            dump_row(start + at, bytes + at, MIN(length - at, ROW));
        else if (!skipping)
            puts("*");
        skipping = repeats;
    }
}

static int render(json_object *result, json_object *extras)
{
    size_t length = 0;
    g_autofree guchar *bytes = g_base64_decode(member_text(result, "data"), &length);
    uint64_t offset = 0;

    /* The daemon has taken it, so it is a size. */
    if (member(extras, "offset"))
        rd_parse_size(member_text(extras, "offset"), &offset);
    if (member_true(extras, "raw"))
        fwrite(bytes, 1, length, stdout);
    else
        dump(offset, bytes, length);
    return EXIT_OK;
}

/* clang-format off */
static const char fields[] = JSON_TEXT({
    "raw": {"x-type": "bool", "description": "Write the bytes themselves, not a hex dump"}
});
/* clang-format on */

#define READS_BYTES .options = fields, .prepare = prepare, .render = render

const struct method_view mr_read_view = {.method = "mr.read", READS_BYTES};
const struct method_view dm_read_view = {.method = "dm.read", READS_BYTES};
const struct method_view umem_read_view = {.method = "umem.read", READS_BYTES};
