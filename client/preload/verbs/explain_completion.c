/* SPDX-License-Identifier: MIT */
/* What an error completion means, between whom it happened, and its likely cause. */
#include "client/preload/verbs/explain.h"
#include "client/preload/verbs/report.h"
#include "client/preload/verbs/words.h"
#include "common/host/gid_rank.h"

#include <inttypes.h>
#include <string.h>

/* The largest path MTU that fits in an Ethernet frame of 1,500 bytes. */
#define STANDARD_FRAME_MTU IBV_MTU_1024

static const char *const causes[] = {
    [IBV_WC_LOC_LEN_ERR] = "a message was longer than the receive buffer, or than this QP can send",
    [IBV_WC_LOC_QP_OP_ERR] = "the request does not suit this QP, by its opcode or its number of "
                             "scatter entries",
    [IBV_WC_LOC_PROT_ERR] = "the request's lkey is wrong or of another PD, its buffer is outside "
                            "that MR, or the MR lacks local write access",
    [IBV_WC_WR_FLUSH_ERR] = "the QP was in the error state already, as after a bad request from "
                            "the peer or an error on its other CQ; the peer's error says more",
    [IBV_WC_MW_BIND_ERR] = "the window does not fit the MR, or the MR lacks IBV_ACCESS_MW_BIND",
    [IBV_WC_BAD_RESP_ERR] = "the peer answered with an unexpected opcode, as when two QPs are "
                            "connected to the same one",
    [IBV_WC_LOC_ACCESS_ERR] = "the peer wrote with immediate data to memory that its rkey does "
                              "not allow",
    [IBV_WC_REM_INV_REQ_ERR] = "the peer's receive buffer is too short, its QP's access flags do "
                               "not allow the operation, or the two differ in path_mtu or in "
                               "their limits on reads",
    [IBV_WC_REM_ACCESS_ERR] = "the rkey is wrong or stale, the range is outside the peer's MR, or "
                              "that MR or the peer's QP does not allow the operation",
    [IBV_WC_REM_OP_ERR] = "the peer could not complete it, as when its receive buffer has a wrong "
                          "lkey",
    [IBV_WC_REM_ABORT_ERR] = "the peer gave the operation up",
    [IBV_WC_FATAL_ERR] = "the device has failed; see the kernel's log",
};

/* The local end as it is now. */
struct local_end {
    struct ibv_port_attr port; /* zeroed if unknown */
    struct ibv_gid_entry gid;
    bool has_gid;
};

static void add_ends(struct line *line, const struct connection *connection,
                     const struct local_end *local)
{
    const struct ibv_ah_attr *address = &connection->address;

    if (!connection->port)
        return;
    line_add(line, " Local: port %u", connection->port);
    if (address->is_global)
        line_add(line, ", GID %u (%s)", address->grh.sgid_index, gid_word(&connection->gid).text);
    if (local->port.lid)
        line_add(line, ", LID %u", local->port.lid);
    line_add(line, ".");
    if (!connection->has_peer)
        return;
    line_add(line, " Peer: QP %u at ", connection->peer_qp_num);
    if (address->is_global)
        line_add(line, "%s.", gid_word(&address->grh.dgid).text);
    else
        line_add(line, "LID %u.", address->dlid);
}

static void add_silence(struct line *line, const struct connection *connection,
                        const struct local_end *local)
{
    bool is_roce = local->port.link_layer == IBV_LINK_LAYER_ETHERNET && local->has_gid;
    uint64_t wait_ns = (4096ULL << (connection->timeout & 31)) * (connection->retry_count + 1);

    if (local->port.state && local->port.state != IBV_PORT_ACTIVE) {
        line_add(line, "the local port is down");
        return;
    }
    if (connection->address.is_global && local->port.state &&
        (!local->has_gid ||
         memcmp(&local->gid.gid, &connection->gid, sizeof(union ibv_gid)) != 0)) {
        line_add(line, "the local GID has gone or changed since the QP was connected");
        return;
    }
    line_add(line, "the peer has ended or reset its QP, or the path drops packets");
    if (connection->timeout)
        line_add(line, "; nothing came back in %u tries (%" PRIu64 " ms)",
                 connection->retry_count + 1, (wait_ns + 999999) / 1000000);
    if (is_roce &&
        rd_roce_gid_rank(local->gid.gid.raw, local->gid.gid_type == IBV_GID_TYPE_ROCE_V2) >=
            RD_GID_ADDRESSED_V1)
        line_add(line, ". This GID is link-local or RoCE v1, and crosses no router");
    if (is_roce && connection->path_mtu > STANDARD_FRAME_MTU)
        line_add(line, ". A path MTU of %u needs jumbo frames on every hop",
                 mtu_bytes(connection->path_mtu));
}

static void add_cause(struct line *line, const struct connection *connection,
                      const struct local_end *local, enum ibv_wc_status status)
{
    const char *cause = status < sizeof(causes) / sizeof(*causes) ? causes[status] : NULL;

    line_add(line, " Likely cause: ");
    if (status == IBV_WC_RETRY_EXC_ERR)
        add_silence(line, connection, local);
    else if (status == IBV_WC_RNR_RETRY_EXC_ERR)
        line_add(line,
                 "the peer had no receive posted, and rnr_retry is %u; with 7 the QP would wait",
                 connection->rnr_retry);
    else
        line_add(line, "%s", cause ?: "unknown; the kernel's log may say more");
    line_add(line, ".");
}

void explain_completion(struct ibv_context *context, const struct connection *connection,
                        const struct ibv_wc *completion)
{
    struct local_end local = {0};
    struct line line = {0};

    if (connection->port && ibv_query_port(context, connection->port, &local.port) == 0)
        local.has_gid = connection->address.is_global &&
                        ibv_query_gid_ex(context, connection->port,
                                         connection->address.grh.sgid_index, &local.gid, 0) == 0;
    line_add(&line, "Request %#" PRIx64 " of ", completion->wr_id);
    if (connection->qp_num)
        line_add(&line, "%sQP %u", qp_type_word(connection->type), connection->qp_num);
    else
        line_add(&line, "a QP");
    line_add(&line, " on %s failed: %s (status %u, vendor error %#x).", context->device->name,
             ibv_wc_status_str(completion->status), completion->status, completion->vendor_err);
    add_ends(&line, connection, &local);
    add_cause(&line, connection, &local, completion->status);
    report((struct failure){"completion", context->device, connection->port, connection->qp_num},
           &line);
}
