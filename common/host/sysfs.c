/* SPDX-License-Identifier: MIT */
/* Reading sysfs so that a file that fails becomes an unknown with its reason. */
#include "common/host/sysfs.h"

#include "common/host/sample.h"

#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

static const char *root(void)
{
    const char *moved = g_getenv("SYSFS_PATH");

    return moved ? moved : "/sys";
}

char *rd_sysfs_path(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *rest = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return g_build_filename(root(), rest, NULL);
}

bool rd_sysfs_is_live(void)
{
    struct statfs about;

    return statfs(root(), &about) == 0 && about.f_type == SYSFS_MAGIC;
}

static int compare_names(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

GPtrArray *rd_folder_names(const char *folder, const char *name)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);

    for (const char *entry; listing && (entry = g_dir_read_name(listing));)
        g_ptr_array_add(names, g_strdup(entry));
    g_ptr_array_sort(names, compare_names);
    return names;
}

bool rd_path_exists(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);

    return access(path, F_OK) == 0;
}

void rd_source_note(const struct rd_source *source, const char *name, const char *format, ...)
{
    struct rd_host_unknown *unknown = RD_LIST_APPEND(source->gaps->unknowns);
    va_list arguments;

    unknown->file = g_build_filename(source->folder, name, NULL);
    va_start(arguments, format);
    unknown->reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

char *rd_source_text(const struct rd_source *source, const char *name)
{
    char *text = rd_file_text(source->folder, name);
    int number = errno;

    /* These are how drivers say that a file does not apply, such as the speed of a dead link. */
    if (!text &&
        (source->is_required || (number != ENOENT && number != EINVAL && number != EOPNOTSUPP)))
        rd_source_note(source, name, "It cannot be read: %s.", g_strerror(number));
    return text;
}

bool rd_source_number(const struct rd_source *source, const char *name, uint64_t max,
                      uint64_t *number)
{
    g_autofree char *text = rd_source_text(source, name);
    char *end = NULL;

    if (!text || g_str_equal(text, "-1"))
        return false;

    uint64_t value = g_ascii_strtoull(text, &end, g_str_has_prefix(text, "0x") ? 16 : 10);

    if (!g_ascii_isdigit(*text) || (*end && *end != ':') || value > max) {
        rd_source_note(source, name, "It reads \"%s\".", text);
        return false;
    }
    *number = value;
    return true;
}

uint64_t rd_source_figure(const struct rd_source *source, const char *name, uint64_t max)
{
    uint64_t number = 0;

    rd_source_number(source, name, max, &number);
    return number;
}
