/* SPDX-License-Identifier: MIT */
/* rdmactl rpc discover: the document is for programs, so it is always JSON. */
#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/output/render.h"

static int render(json_object *result, json_object *extras G_GNUC_UNUSED)
{
    render_json(result);
    return EXIT_OK;
}

METHOD_VIEW(rpc_discover) = {.method = "rpc.discover", .render = render};
