/* SPDX-License-Identifier: MIT */
/* rdmactl mr write, dm write and umem write: a file of any length, sent in pieces. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/rdmactl/arguments/value.h"
#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/output/render.h"
#include "client/rdmactl/session/transfer.h"

struct source {
    const char *name;
    FILE *file;
    uint64_t length;
    guchar block[TRANSFER_SMALL_BYTES + 1];
    size_t block_length; /* read from the file, and not yet passed on */
};

static int cannot_read(const struct source *source)
{
    return usage_error("--data: cannot read %s: %s.", source->name, strerror(errno));
}

static int read_block(struct source *source)
{
    source->block_length = fread(source->block, 1, sizeof(source->block), source->file);
    return ferror(source->file) ? cannot_read(source) : EXIT_OK;
}

static json_object *as_base64(const guchar *bytes, size_t length)
{
    g_autofree char *text = g_base64_encode(bytes, length);

    return json_object_new_string(text);
}

/* Steps back over the first block, if the file knows its length. Those of /proc do not. */
static bool measure_in_place(struct source *source)
{
    off_t position = ftello(source->file);
    struct stat status;

    if (fstat(fileno(source->file), &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_size < position)
        return false;

    off_t start = position - (off_t)source->block_length;

    source->length = status.st_size - start;
    return fseeko(source->file, start, SEEK_SET) == 0;
}

static FILE *open_spool(void)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "rdmactl-XXXXXX", NULL);
    int fd = g_mkstemp(path);

    if (fd < 0)
        return NULL;
    unlink(path);
    return fdopen(fd, "w+");
}

/* A pipe has no known length, so it is copied to a file until it ends or exceeds `room`. */
static int measure_by_copying(struct source *source, uint64_t room)
{
    FILE *spool = open_spool();
    bool is_kept = spool != NULL;
    int status = EXIT_OK;

    source->length = source->block_length;
    while (is_kept && status == EXIT_OK && source->block_length > 0 && source->length <= room) {
        is_kept = fwrite(source->block, source->block_length, 1, spool) == 1;
        status = is_kept ? read_block(source) : EXIT_OK;
        source->length += source->block_length;
    }
    if (!is_kept || fseeko(spool, 0, SEEK_SET) < 0)
        status = fail(EXIT_REFUSED, "Cannot keep a copy of %s in %s: %s. Nothing was written.",
                      source->name, g_get_tmp_dir(), strerror(errno));
    fclose(source->file);
    source->file = spool;
    return status;
}

static int send_piece(struct transfer *transfer, const struct source *source, size_t length,
                      json_object **result)
{
    g_autofree guchar *bytes = g_malloc(length);

    if (fread(bytes, 1, length, source->file) != length)
        return fail(EXIT_REFUSED, "Cannot read %s: %s.", source->name,
                    ferror(source->file) ? strerror(errno) : "it has become shorter");
    g_clear_pointer(result, json_object_put);
    return transfer_piece(transfer, length, "data", as_base64(bytes, length), result);
}

static int send_pieces(struct transfer *transfer, const struct source *source, json_object **result)
{
    /* The short piece goes first, so that a DM refuses an unaligned length before any write. */
    size_t length = (source->length - 1) % transfer->piece_bytes + 1;

    for (uint64_t done = 0; done < source->length; done += length, length = transfer->piece_bytes) {
        int status = send_piece(transfer, source, length, result);

        if (status != EXIT_OK && done > 0 && !transfer->session->json)
            hint("The first %" PRIu64 " of %" PRIu64 " bytes were written.", done, source->length);
        if (status != EXIT_OK)
            return status;
    }
    /* umem.write answers with the object, and the others with the number of bytes. */
    if (is_object(*result) && !member(*result, "id"))
        json_object_object_add(*result, "length", json_object_new_uint64(source->length));
    return EXIT_OK;
}

static int write_large(struct session *session, const char *method, json_object *params,
                       struct source *source, json_object **result)
{
    struct transfer transfer;
    int status = transfer_start(&transfer, session, method, params);

    if (status == EXIT_OK && !measure_in_place(source))
        status = measure_by_copying(source, transfer.room);
    if (status == EXIT_OK && source->length > transfer.room)
        status = transfer_refuse(&transfer, source->name);
    if (status == EXIT_OK)
        status = send_pieces(&transfer, source, result);
    json_object_put(transfer.object);
    return status;
}

static int write_file(struct session *session, const char *method, json_object *params,
                      const char *path, json_object **result)
{
    int fd = value_open_file(path);
    struct source source = {.name = value_file_name(path), .file = fd < 0 ? NULL : fdopen(fd, "r")};
    int status = source.file ? read_block(&source) : cannot_read(&source);

    if (status == EXIT_OK && source.block_length > TRANSFER_SMALL_BYTES) {
        status = write_large(session, method, params, &source, result);
    } else if (status == EXIT_OK) {
        json_object_object_add(params, "data", as_base64(source.block, source.block_length));
        status = session_call(session, method, params, result);
    }
    if (source.file)
        fclose(source.file);
    return status;
}

static int run(struct session *session, const char *method, json_object *params,
               json_object *extras G_GNUC_UNUSED)
{
    g_autofree char *data = g_strdup(member_text(params, "data"));
    g_autoptr(json_object) result = NULL;
    int status = *data == '@' ? write_file(session, method, params, data + 1, &result)
                              : session_call(session, method, params, &result);

    if (status == EXIT_OK && session->json)
        render_json(result);
    else if (status == EXIT_OK)
        render_result(method, result);
    return status;
}

#define WRITES_BYTES .streams_data = true, .run = run

METHOD_VIEW(mr_write) = {.method = "mr.write", WRITES_BYTES};
METHOD_VIEW(dm_write) = {.method = "dm.write", WRITES_BYTES};
METHOD_VIEW(umem_write) = {.method = "umem.write", WRITES_BYTES};
