/* SPDX-License-Identifier: MIT */
/* rdmactl region create: a progress bar on a terminal, and no reply timeout by default. */
#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/region/progress.h"

static int prepare(struct session *session, json_object *params, json_object *extras G_GNUC_UNUSED)
{
    /* A missing size is a usage error, which must be reported even without a daemon. */
    return member(params, "size") ? progress_follow_creation(session, member_text(params, "name"))
                                  : EXIT_OK;
}

METHOD_VIEW(region_create) = {
    .method = "region.create", .prepare = prepare, .conclude = progress_unfollow};
