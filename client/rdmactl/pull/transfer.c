/* SPDX-License-Identifier: MIT */
/* Finds the rails that the two hosts share, connects them, and has the region read. */
#include "client/rdmactl/pull/transfer.h"

#include <string.h>
#include <sys/mman.h>

#include "client/rdmactl/session/remote.h"
#include "protocol/value.h"

enum {
    /* The source gets this long for each GiB that it registers on a rail, or sums. */
    MS_PER_GIB = 20000,
    /* A source that has died takes its QPs with it, and the stream's end may come a moment later.
     */
    LAST_WORD_MS = 200,
};

static int patience_ms(const struct transfer *transfer, size_t passes)
{
    uint64_t extra = (transfer->offer.size >> 30) * passes * MS_PER_GIB;
    int base = transfer->session->timeout_ms;

    return base < 0 ? PEER_FOREVER : (int)MIN(base + extra, G_MAXINT);
}

void transfer_explain_rails(const struct transfer *transfer)
{
    RD_EACH_OF (reader, reader, transfer->readers)
        if (reader->problem)
            hint("%s/%u from %s/%u: %s", reader->pair.near->device, reader->pair.near->port,
                 reader->pair.far->device, reader->pair.far->port, reader->problem);
}

static int fail_without_rails(const struct transfer *transfer)
{
    const char *host = transfer->source->host;

    fail(EXIT_REFUSED, "No rail to %s works, so nothing was pulled.", host);
    if (transfer->rails.problem)
        hint("This host: %s", transfer->rails.problem);
    if (transfer->offer.rails.problem)
        hint("%s: %s", host, transfer->offer.rails.problem);
    transfer_explain_rails(transfer);
    hint("'rdmactl ping %s' looks for the cause.", host);
    return EXIT_REFUSED;
}

static bool has_rail_left(const struct transfer *transfer)
{
    RD_EACH_OF (reader, reader, transfer->readers)
        if (!reader->problem)
            return true;
    return false;
}

static void find_readers(struct transfer *transfer)
{
    g_autoptr(GArray) pairs = rails_match(&transfer->rails, &transfer->offer.rails);

    RD_EACH_OF (rail_pair, pair, pairs) {
        struct reader reader = {.pair = *pair, .lane.rail = pair->near};

        if (!pair->near || !pair->far)
            continue;
        if (pair->near->problem)
            reader_fail(&reader, "%s", pair->near->problem);
        else if (pair->far->problem)
            reader_fail(&reader, "On %s: %s", transfer->source->host, pair->far->problem);
        else if (!rail_pair_is_usable(pair))
            reader_fail(&reader, "Their protocols, GIDs or P_Keys do not go together.");
        g_array_append_val(transfer->readers, reader);
    }
}

static void ask_for_lanes(struct transfer *transfer)
{
    struct pull_open open = {.has_lanes = true};

    RD_EACH_OF (reader, reader, transfer->readers) {
        if (reader->problem)
            continue;

        struct wanted_lane *wanted = RD_LIST_APPEND(open.lanes);

        RD_SET(wanted, source_rail, reader->pair.far - transfer->offer.rails.rails.items);
        RD_SET(wanted, rail, *reader->pair.near);
    }
    peer_send(transfer->source, pull_open_record(), &open);
    /* The rails in it are borrowed. */
    g_free(open.lanes.items);
}

int transfer_begin(struct transfer *transfer, const GPtrArray *hosts,
                   const struct pull_request *request, const struct rail_choice *choice)
{
    struct peer_options options = remote_peer_options(transfer->session, 1);

    transfer->readers = g_array_new(false, false, sizeof(struct reader));
    transfer->peers = peers_start(hosts, PULL_ROLE, &options);
    transfer->source = peers_get(transfer->peers, 0);
    peer_send(transfer->source, pull_request_record(), request);
    rails_find(choice, &transfer->rails);
    if (!peer_receive(transfer->source, pull_offer_record(), &transfer->offer,
                      transfer->session->timeout_ms))
        return peer_explain(transfer->source);
    find_readers(transfer);
    if (!has_rail_left(transfer))
        return fail_without_rails(transfer);
    ask_for_lanes(transfer);
    return EXIT_OK;
}

/* Opens the lanes that the source was asked for, and has it connect to those that opened. */
static void open_lanes(struct transfer *transfer, const struct mapping *mapping, GPtrArray *asked)
{
    struct lane_region region = {transfer->session->client, mapping, .is_source = false};
    g_autoptr(GPtrArray) lanes = g_ptr_array_new();
    struct pull_connect connect = {.has_lanes = true};

    RD_EACH_OF (reader, reader, transfer->readers) {
        if (reader->problem)
            continue;
        g_ptr_array_add(asked, reader);
        g_ptr_array_add(lanes, &reader->lane);
    }
    lanes_open(lanes, &region);
    for (unsigned i = 0; i < asked->len; i++) {
        struct reader *reader = asked->pdata[i];
        struct opened_lane *opened = RD_LIST_APPEND(connect.lanes);

        if (reader->lane.qp)
            RD_SET(opened, endpoint, reader->lane.endpoint);
        else
            reader_fail(reader, "%s", reader->lane.error.message);
    }
    peer_send(transfer->source, pull_connect_record(), &connect);
    rd_value_clear(pull_connect_record(), &connect);
}

static void connect_lane(struct reader *reader, const struct ready_lane *ready, const char *host)
{
    if (reader->problem)
        return;
    reader->far_address = ready->address;
    reader->far_rkey = ready->rkey;
    if (!ready->has_endpoint)
        reader_fail(reader, "On %s: %s", host, ready->problem ?: "It gave no reason.");
    else if (lane_connect(&reader->lane, reader->pair.far, &ready->endpoint) < 0)
        reader_fail(reader, "%s", reader->lane.error.message);
}

static bool connect_lanes(struct transfer *transfer, const struct mapping *mapping)
{
    g_autoptr(GPtrArray) asked = g_ptr_array_new();
    struct pull_ready ready = {0};

    open_lanes(transfer, mapping, asked);

    bool is_ready = peer_receive(transfer->source, pull_ready_record(), &ready,
                                 patience_ms(transfer, asked->len));

    if (is_ready && ready.lanes.count != asked->len)
        is_ready = peer_reject(transfer->source, "It has %zu rails in place of %u.",
                               ready.lanes.count, asked->len);
    for (unsigned i = 0; is_ready && i < asked->len; i++)
        connect_lane(asked->pdata[i], &ready.lanes.items[i], transfer->source->host);
    rd_value_clear(pull_ready_record(), &ready);
    return is_ready;
}

static int read_all(struct transfer *transfer)
{
    struct peer *source = transfer->source;
    int64_t start = g_get_monotonic_time();
    bool is_whole = reads_run(transfer->session, transfer->readers, transfer->offer.size, source);

    transfer->seconds = (double)(g_get_monotonic_time() - start) / G_TIME_SPAN_SECOND;
    if (is_whole)
        return EXIT_OK;
    peer_expect(source, PEER_FOREVER);
    if (!peers_next(transfer->peers, LAST_WORD_MS))
        return fail_without_rails(transfer);
    peer_reject(source, "None was due.");
    return peer_explain(source);
}

/* The source's answer also shows that it held the region to the end. */
static int finish(struct transfer *transfer, const struct mapping *mapping, bool verify)
{
    struct peer *source = transfer->source;
    struct pull_finished finished = {0};
    uint8_t checksum[CHECKSUM_BYTES];
    int status = EXIT_OK;

    peer_send(source, pull_finish_record(), &(struct pull_finish){verify, true});
    if (verify)
        checksum_region(transfer->session, mapping->bytes, transfer->offer.size, checksum);
    if (!peer_receive(source, pull_finished_record(), &finished, patience_ms(transfer, 1)))
        status = peer_explain(source);
    else if (verify && (!finished.has_checksum ||
                        memcmp(finished.checksum.data, checksum, sizeof(checksum)) != 0))
        status = fail(EXIT_REFUSED, "The copy's checksum differs from that on %s.%s", source->host,
                      transfer->offer.published
                          ? ""
                          : " The region there is not published, and may have changed.");
    rd_value_clear(pull_finished_record(), &finished);
    return status;
}

int transfer_fill(struct transfer *transfer, const char *id, bool verify)
{
    struct mapping mapping = {0};
    int status = mapping_open(&mapping, transfer->session, id, PROT_READ | PROT_WRITE);

    if (status == EXIT_OK)
        status =
            connect_lanes(transfer, &mapping) ? read_all(transfer) : peer_explain(transfer->source);
    RD_EACH_OF (reader, reader, transfer->readers)
        lane_close(&reader->lane);
    if (status == EXIT_OK)
        status = finish(transfer, &mapping, verify);
    mapping_close(&mapping);
    return status;
}

void transfer_clear(struct transfer *transfer)
{
    peers_free(transfer->peers);
    if (transfer->readers) {
        RD_EACH_OF (reader, reader, transfer->readers)
            g_free(reader->problem);
        g_array_unref(transfer->readers);
    }
    rd_value_clear(pull_offer_record(), &transfer->offer);
    rd_value_clear(rails_record(), &transfer->rails);
}
