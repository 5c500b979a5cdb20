/* SPDX-License-Identifier: MIT */
/* rdmactl qp connect --peer: fetches the other QP's endpoint when the same daemon has it. */
#include "client/rdmactl/dispatch/command.h"

static int prepare(struct session *session, json_object *params, json_object *extras)
{
    json_object *peer = member(extras, "peer");

    if (!peer)
        return EXIT_OK;
    if (member(params, "remote"))
        return usage_error("Give --peer or --remote, not both.");

    g_autoptr(json_object) query = json_object_new_object();
    g_autoptr(json_object) qp = NULL;

    json_object_object_add(query, "id", json_object_get(peer));

    int status = session_call(session, "qp.get", query, &qp);

    json_object_object_add(params, "remote", json_object_get(member(qp, "endpoint")));
    return status;
}

#define OPTIONS(X) X(REF(qp), peer, "In place of --remote: a QP of this daemon, to look it up from")
RD_PARAMS(qp_connect_options, OPTIONS);

METHOD_VIEW(qp_connect) = {
    .method = "qp.connect",
    .params = qp_connect_options_record,
    .prepare = prepare,
};
