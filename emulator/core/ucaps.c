/* SPDX-License-Identifier: MIT */
/* The rights that a context gets from open capability devices. */

#include "emulator/core/ucaps.h"

#include <sys/stat.h>

enum {
    ATTR_GET_CONTEXT_FD_ARR = 2, /* older kernel headers lack it */
};

static const char *const names[] = {"mlx5_perm_ctrl_local", "mlx5_perm_ctrl_other_vhca"};

bool ucaps_create_files(GError **error)
{
    g_mkdir_with_parents(UCAPS_FOLDER, 0755);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_build_filename(UCAPS_FOLDER, names[i], NULL);

        if (!g_file_set_contents_full(path, "", 0, 0, 0600, error))
            return false;
    }
    return true;
}

static int identify(int fd)
{
    struct stat given, own;

    if (fstat(fd, &given) < 0)
        return -EBADF;
    for (int i = 0; i < (int)G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_build_filename(UCAPS_FOLDER, names[i], NULL);

        if (stat(path, &own) == 0 && own.st_dev == given.st_dev && own.st_ino == given.st_ino)
            return i;
    }
    return -EINVAL;
}

int ucaps_take(struct call *call)
{
    g_autofree int *numbers = call_read_all(call, ATTR_GET_CONTEXT_FD_ARR, sizeof(int));
    size_t count = call_length(call, ATTR_GET_CONTEXT_FD_ARR) / sizeof(int);
    unsigned granted = 0;

    for (size_t i = 0; i < count; i++) {
        int fd = call_fd(call, numbers[i]);
        int index = fd < 0 ? fd : identify(fd);

        if (index < 0)
            return index;
        granted |= BIT(index);
    }
    call->context->ucaps = granted;
    return 0;
}

void ucaps_dump(const struct context *context, json_object *to)
{
    DUMP_BITS(to, "ucaps", context->ucaps, names);
}
