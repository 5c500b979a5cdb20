/* SPDX-License-Identifier: MIT */
/* Preloaded, a name service that knows nobody, and hangs for as long as the file $STALL exists. */
#include <stdlib.h>
#include <unistd.h>

struct passwd;

int getpwuid_r(uid_t uid __attribute__((unused)), struct passwd *entry __attribute__((unused)),
               char *strings __attribute__((unused)), size_t size __attribute__((unused)),
               struct passwd **found)
{
    const char *stall = getenv("STALL");

    while (stall && access(stall, F_OK) == 0)
        usleep(10000);
    *found = NULL;
    return 0;
}
