/* SPDX-License-Identifier: MIT */
/* Whatever SYSFS_PATH says, libmlx5 looks for a VFIO device under /sys, and UCX for GID types. */

#include "emulator/shim/shim.h"

#include <stdbool.h>

#define PCI_DIR "/sys/bus/pci/devices/"
#define CLASS_DIR "/sys/class/infiniband/"

enum {
    PCI_ADDRESS_LENGTH = sizeof("0000:00:00.0") - 1,
};

static bool is_link(const char *path)
{
    int saved = errno;
    bool is = faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;

    errno = saved;
    return is;
}

static bool is_emulated(const char *emulator_dir, const char *path, char buffer[PATH_MAX])
{
    /* Only the ports' files: a program that finds a device's folder goes on to list it. */
    if (strncmp(path, CLASS_DIR, strlen(CLASS_DIR)) == 0 && strstr(path, "/ports/")) {
        snprintf(buffer, PATH_MAX, "%s" CLASS_DIR "%.*s", emulator_dir,
                 (int)strcspn(path + strlen(CLASS_DIR), "/"), path + strlen(CLASS_DIR));
        return is_link(buffer);
    }
    if (strncmp(path, PCI_DIR, strlen(PCI_DIR)) != 0 ||
        strlen(path) < strlen(PCI_DIR) + PCI_ADDRESS_LENGTH)
        return false;
    /* The link stays while the device is unplugged, so that the host's own is not found then. */
    snprintf(buffer, PATH_MAX, "%s/" WIRE_VFIO_DRIVER_DIR "/%.*s", emulator_dir, PCI_ADDRESS_LENGTH,
             path + strlen(PCI_DIR));
    return is_link(buffer);
}

const char *shim_sysfs_path(const char *emulator_dir, const char *path, char buffer[PATH_MAX])
{
    const char *volatile checked = path; /* declared nonnull, but programs do pass NULL */

    if (!emulator_dir[0] || !checked || !is_emulated(emulator_dir, path, buffer))
        return path;
    snprintf(buffer, PATH_MAX, "%s%.1024s", emulator_dir, path);
    return buffer;
}
