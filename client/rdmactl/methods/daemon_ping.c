/* SPDX-License-Identifier: MIT */
/* rdmactl daemon ping: says so, since the result itself is empty. */
#include "client/rdmactl/dispatch/command.h"

static int render(json_object *result G_GNUC_UNUSED, json_object *extras G_GNUC_UNUSED)
{
    puts("rdmad is answering.");
    return EXIT_OK;
}

METHOD_VIEW(daemon_ping) = {.method = "daemon.ping", .render = render};
