/* SPDX-License-Identifier: MIT */
/* The state directory. */
#include "daemon/base/store.h"

#include "daemon/base/log.h"
#include "daemon/base/thread.h"
#include "protocol/decode.h"
#include "protocol/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <json.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define SUFFIX ".json"
#define DRAFT_SUFFIX ".new"

static char *directory;

/* A crash in the middle of a write leaves a temporary file, which nothing else would remove. */
static void remove_drafts(const char *folder, bool with_subfolders)
{
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);

        if (g_str_has_suffix(name, SUFFIX DRAFT_SUFFIX))
            unlink(path);
        else if (with_subfolders)
            remove_drafts(path, false);
    }
}

int rd_store_open(const char *path, struct rd_error *error)
{
    if (!path)
        return 0;

    /* It stays open, since it holds the lock. */
    int fd = g_mkdir_with_parents(path, 0700) < 0 ? -1 : open(path, O_DIRECTORY | O_CLOEXEC);
    int r = fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? rd_errno() : 0;

    if (r == 0) {
        directory = g_strdup(path);
        remove_drafts(directory, true);
        return 0;
    }
    if (fd >= 0)
        close(fd);
    if (r == -EWOULDBLOCK)
        return rd_fail(error, EBUSY, "Another daemon is using the state directory %s.", path);
    return rd_fail(error, -r, "The state directory %s cannot be used: %s.", path, g_strerror(-r));
}

bool rd_store_is_open(void)
{
    return directory != NULL;
}

static char *path_of(const char *name)
{
    return g_strconcat(directory, "/", name, SUFFIX, NULL);
}

static int sync_folder(const char *folder)
{
    int fd = open(folder, O_DIRECTORY | O_CLOEXEC);
    int r = fd < 0 || fsync(fd) < 0 ? rd_errno() : 0;

    if (fd >= 0)
        close(fd);
    return r;
}

static int write_durably(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int r = fd < 0 ? rd_errno() : 0;

    for (size_t left = strlen(text); r == 0 && left > 0;) {
        ssize_t written = write(fd, text, left);

        r = written < 0 ? rd_errno() : 0;
        text += MAX(written, 0);
        left -= MAX(written, 0);
    }
    if (r == 0 && fsync(fd) < 0)
        r = rd_errno();
    if (fd >= 0)
        close(fd);
    return r;
}

static int make_folder(const char *folder)
{
    if (g_file_test(folder, G_FILE_TEST_IS_DIR))
        return 0;
    return g_mkdir_with_parents(folder, 0700) < 0 ? rd_errno() : sync_folder(directory);
}

static int refuse_write(const char *path, int r, struct rd_error *error)
{
    rd_fail(error, -r, "%s cannot be written: %s.", path, g_strerror(-r));
    return r == -ENOSPC || r == -EDQUOT ? rd_error_limit(error, RD_STORE_LIMIT) : r;
}

static int replace(const char *path, const char *text)
{
    g_autofree char *draft = g_strconcat(path, DRAFT_SUFFIX, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    int r = make_folder(folder);

    if (r == 0)
        r = write_durably(draft, text);
    if (r == 0 && rename(draft, path) < 0)
        r = rd_errno();
    if (r < 0)
        unlink(draft);
    return r < 0 ? r : sync_folder(folder);
}

int rd_store_write(const char *name, unsigned int version, const char *body, struct rd_error *error)
{
    rd_assert_on_worker();
    if (!directory)
        return 0;

    g_autofree char *path = path_of(name);
    g_autofree char *text = g_strdup_printf("{\"version\":%u,\"body\":%s}\n", version, body);
    int r = replace(path, text);

    return r < 0 ? refuse_write(path, r, error) : 0;
}

int rd_store_move(const char *name, const char *new_name, struct rd_error *error)
{
    if (!directory)
        return 0;

    g_autofree char *path = path_of(name);
    g_autofree char *new_path = path_of(new_name);
    g_autofree char *folder = g_path_get_dirname(new_path);
    int r = make_folder(folder);

    if (r == 0)
        r = rename(path, new_path) < 0 ? rd_errno() : sync_folder(folder);
    return r < 0 ? refuse_write(new_path, r, error) : 0;
}

int rd_store_explain_damage(const char *name, struct rd_error *error)
{
    g_autofree char *path = path_of(name);

    return rd_fail(error, EBADMSG, "%s is damaged, and is left as it is. %s", path, error->message);
}

static int unwrap(const char *name, struct json_object *record, unsigned int newest_version,
                  struct json_object **body, struct rd_error *error)
{
    struct json_object *version = json_object_object_get(record, "version");
    int number = json_object_is_type(version, json_type_int) ? json_object_get_int(version) : 0;
    g_autofree char *path = path_of(name);

    if (number > (int)newest_version)
        return rd_fail(error, EPROTO,
                       "%s has format version %d, which is newer than this release's %u, and is "
                       "left as it is.",
                       path, number, newest_version);
    if (number < 1 || !json_object_object_get(record, "body")) {
        rd_fail(error, EBADMSG, "It lacks its \"version\" or its \"body\".");
        return rd_store_explain_damage(name, error);
    }
    *body = json_object_get(json_object_object_get(record, "body"));
    return 0;
}

int rd_store_read(const char *name, unsigned int newest_version, struct json_object **body,
                  struct rd_error *error)
{
    g_autofree char *path = directory ? path_of(name) : NULL;
    g_autoptr(GError) problem = NULL;
    g_autofree char *text = NULL;
    struct json_object *record;
    size_t length;

    *body = NULL;
    if (!path || !g_file_get_contents(path, &text, &length, &problem)) {
        if (!problem || problem->code == G_FILE_ERROR_NOENT)
            return rd_fail(error, ENOENT, "There is no record %s.", name);
        return rd_fail(error, EIO, "%s.", problem->message);
    }
    if (rd_tree_parse(text, length, &record, error) < 0)
        return rd_store_explain_damage(name, error);

    int r = unwrap(name, record, newest_version, body, error);

    json_object_put(record);
    return r;
}

int rd_store_load(const char *name, unsigned int newest_version, const struct rd_record *record,
                  void *value, struct rd_error *error)
{
    struct rd_decoder decoder = {.error = error};
    struct json_object *body;
    int r = rd_store_read(name, newest_version, &body, error);

    if (r == 0 && rd_decode(&decoder, record, body, value) < 0)
        r = rd_store_explain_damage(name, error);
    json_object_put(body);
    return r;
}

struct json_object *rd_store_peek(const char *name, unsigned int newest_version)
{
    g_auto(rd_error) ignored = {0};
    struct json_object *body;

    rd_store_read(name, newest_version, &body, &ignored);
    return body;
}

int rd_store_remove(const char *name, struct rd_error *error)
{
    rd_assert_on_worker();
    if (!directory)
        return 0;

    g_autofree char *path = path_of(name);
    g_autofree char *folder = g_path_get_dirname(path);
    int r = unlink(path) < 0 ? rd_errno() : sync_folder(folder);

    if (r == 0 || r == -ENOENT || r == -ENOTDIR)
        return 0;
    return rd_fail(error, -r, "%s cannot be removed: %s.", path, g_strerror(-r));
}

void rd_store_remove_or_warn(const char *name)
{
    g_auto(rd_error) error = {0};

    if (rd_store_remove(name, &error) < 0)
        rd_log(LOG_WARNING, "%s", error.message);
}

uint64_t rd_store_number_of(const char *name)
{
    const char *digits = name + strlen(name);
    guint64 number = 0;

    while (digits > name && g_ascii_isdigit(digits[-1]))
        digits--;
    g_ascii_string_to_unsigned(digits, 10, 1, UINT64_C(1) << 53, &number, NULL);
    return number;
}

static int is_record(const struct dirent *entry)
{
    return g_str_has_suffix(entry->d_name, SUFFIX);
}

GPtrArray *rd_store_list(const char *folder, struct rd_error *error)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    if (!directory)
        return names;

    g_autofree char *path = g_build_filename(directory, folder, NULL);
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_record, alphasort);
    int r = count < 0 ? rd_errno() : 0;

    if (r < 0 && r != -ENOENT && error)
        rd_fail(error, -r, "%s cannot be listed: %s.", path, g_strerror(-r));
    for (int i = 0; i < count; i++) {
        const char *file = entries[i]->d_name;
        int length = (int)(strlen(file) - strlen(SUFFIX));

        g_ptr_array_add(names, g_strdup_printf("%s/%.*s", folder, length, file));
        free(entries[i]);
    }
    free(entries);
    return names;
}
