/* SPDX-License-Identifier: MIT */
/* libmlx5 looks for a VFIO device under /sys whatever SYSFS_PATH says. */

#include "emulator/shim/shim.h"

#include <stdbool.h>

#define PCI_DIR "/sys/bus/pci/devices/"

enum {
    PCI_ADDRESS_LENGTH = sizeof("0000:00:00.0") - 1,
};

const char *shim_pci_path(const char *emulator_dir, const char *path, char buffer[PATH_MAX])
{
    const char *volatile checked = path; /* declared nonnull, but programs do pass NULL */
    int saved = errno;
    bool is_emulated;

    if (!emulator_dir[0] || !checked || strncmp(path, PCI_DIR, strlen(PCI_DIR)) != 0 ||
        strlen(path) < strlen(PCI_DIR) + PCI_ADDRESS_LENGTH)
        return path;
    /* The link stays while the device is unplugged, so that the host's own is not found then. */
    snprintf(buffer, PATH_MAX, "%s/" WIRE_VFIO_DRIVER_DIR "/%.*s", emulator_dir, PCI_ADDRESS_LENGTH,
             path + strlen(PCI_DIR));
    is_emulated = faccessat(AT_FDCWD, buffer, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    errno = saved;
    if (!is_emulated)
        return path;
    snprintf(buffer, PATH_MAX, "%s%.1024s", emulator_dir, path);
    return buffer;
}
