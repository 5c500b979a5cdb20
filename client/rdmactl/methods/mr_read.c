/* SPDX-License-Identifier: MIT */
/* rdmactl mr read, dm read and umem read: a hex dump, or the bytes themselves. */
#include <inttypes.h>
#include <string.h>

#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/session/transfer.h"
#include "protocol/format.h"

enum {
    ROW = 16
};

struct output {
    bool is_raw, is_json;
    bool is_open; /* the JSON has begun */

    /* Offsets of the hex dump. */
    uint64_t start, at, end;
    guchar row[ROW]; /* the one before `at` */
    bool is_skipping;
};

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
static void dump(struct output *out, const guchar *bytes, size_t length)
{
    for (size_t at = 0; at < length; at += ROW, out->at += ROW) {
        size_t count = MIN(length - at, ROW);
        bool repeats = out->at > out->start && out->at + ROW < out->end &&
                       memcmp(bytes + at, out->row, count) == 0;

        if (!repeats)
            dump_row(out->at, bytes + at, count);
        else if (!out->is_skipping)
            puts("*");
        out->is_skipping = repeats;
        memcpy(out->row, bytes + at, count);
    }
}

static void print_piece(struct output *out, json_object *result)
{
    const char *text = member(result, "data") ? member_text(result, "data") : "";
    size_t length = 0;

    /* Only the last piece has padding, so the pieces join into one string. */
    if (out->is_json) {
        fputs(out->is_open ? "" : "{\n  \"data\": \"", stdout);
        term_print(stdout, STYLE_PLAIN, text);
        out->is_open = true;
        return;
    }

    g_autofree guchar *bytes = g_base64_decode(text, &length);

    if (out->is_raw)
        fwrite(bytes, 1, length, stdout);
    else
        dump(out, bytes, length);
}

static int read_pieces(struct transfer *transfer, uint64_t length, struct output *out)
{
    out->end = out->start + length;
    do {
        g_autoptr(json_object) result = NULL;
        uint64_t piece = MIN(out->end - transfer->offset, transfer->piece_bytes);
        int status =
            transfer_piece(transfer, piece, "length", json_object_new_uint64(piece), &result);

        if (status != EXIT_OK)
            return status;
        print_piece(out, result);
    } while (transfer->offset < out->end && !ferror(stdout));
    return EXIT_OK;
}

/* With a NULL length, reads to the end. */
static int read_large(struct session *session, const char *method, json_object *params,
                      const uint64_t *length, struct output *out)
{
    struct transfer transfer;
    int status = transfer_start(&transfer, session, method, params);

    if (status == EXIT_OK && length && *length > transfer.room)
        status = transfer_refuse(&transfer, "--length");
    if (status == EXIT_OK)
        status = read_pieces(&transfer, length ? *length : transfer.room, out);
    json_object_put(transfer.object);
    return status;
}

static int read_small(struct session *session, const char *method, json_object *params,
                      uint64_t length, struct output *out)
{
    g_autoptr(json_object) result = NULL;
    int status = session_call(session, method, params, &result);

    out->end = out->start + length;
    if (status == EXIT_OK)
        print_piece(out, result);
    return status;
}

static int run(struct session *session, const char *method, json_object *params,
               json_object *extras)
{
    struct output out = {.is_json = session->json, .is_raw = member_true(extras, "raw")};
    bool has_length = member(params, "length");
    uint64_t length = 0;

    if (out.is_json && out.is_raw)
        return usage_error("Give --raw or --json, not both.");
    /* An invalid size stays 0 here, and the daemon refuses it. */
    if (member(params, "offset"))
        rd_parse_size(member_text(params, "offset"), &out.start);
    if (has_length && !rd_parse_size(member_text(params, "length"), &length))
        length = 0;
    out.at = out.start;

    int status = has_length && length <= TRANSFER_SMALL_BYTES
                     ? read_small(session, method, params, length, &out)
                     : read_large(session, method, params, has_length ? &length : NULL, &out);

    if (status == EXIT_OK && out.is_json)
        puts("\"\n}");
    return status;
}

#define OPTIONS(X) X(BOOL, raw, "Write the bytes themselves, not a hex dump")
RD_PARAMS(mr_read_options, OPTIONS);

#define READS_BYTES .params = mr_read_options_record, .run = run

METHOD_VIEW(mr_read) = {.method = "mr.read", READS_BYTES};
METHOD_VIEW(dm_read) = {.method = "dm.read", READS_BYTES};
METHOD_VIEW(umem_read) = {.method = "umem.read", READS_BYTES};
