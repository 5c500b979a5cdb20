/* SPDX-License-Identifier: MIT */
/*
 * Copies one region into another over a connection that rdma_cm makes.
 *
 * rdma_create_qp() takes only a PD of librdmacm's own context, which a region's is not. So each
 * side makes its QP itself, gives rdma_cm the QP's number, and moves the QP through its states with
 * the attributes that rdma_init_qp_attr() supplies. The peer cannot tell the difference.
 *
 *     cc cm-copy.c -o cm-copy $(pkg-config --cflags --libs librdmad-verbs librdmacm)
 *     ./cm-copy serve original 192.0.2.1 7471 &
 *     ./cm-copy fetch copy 192.0.2.1 7471
 */
#include <endian.h>
#include <err.h>
#include <rdma/rdma_cma.h>
#include <rdmad-verbs.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TIMEOUT_MS 20000
#define MAX_READ_BYTES ((size_t)1 << 30)

/* The private data of the server's answer, in network byte order. */
struct offer {
    uint64_t address;
    uint64_t size;
    uint32_t rkey;
} __attribute__((packed));

struct connection {
    struct rdma_cm_id *id;
    struct rdmad_region *region;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
};

static void require(bool has_worked, const char *what)
{
    if (!has_worked)
        err(EXIT_FAILURE, "cannot %s", what);
}

/* The caller acknowledges it. */
static struct rdma_cm_event *expect(struct rdma_event_channel *channel,
                                    enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event;

    require(rdma_get_cm_event(channel, &event) == 0, "get an event");
    if (event->event != type)
        errx(EXIT_FAILURE, "%s came in place of %s", rdma_event_str(event->event),
             rdma_event_str(type));
    return event;
}

/* In place of rdma_create_qp(), once the id has a device. */
static void make_qp(struct connection *connection, const char *name)
{
    const char *device = ibv_get_device_name(connection->id->verbs->device);
    struct rdmad_attach_error error;

    if (rdmad_region_attach(NULL, name, device, 0, &connection->region, &error) < 0)
        errx(EXIT_FAILURE, "%s", error.message);
    connection->cq = ibv_create_cq(rdmad_region_context(connection->region), 1, NULL, NULL, 0);
    require(connection->cq, "make a CQ");

    struct ibv_qp_init_attr attr = {
        .qp_type = IBV_QPT_RC,
        .send_cq = connection->cq,
        .recv_cq = connection->cq,
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .sq_sig_all = 1,
    };

    errno = -rdmad_region_create_qp(connection->region, &attr, &connection->qp);
    require(errno == 0, "make a QP");
}

/* What rdma_accept() and rdma_connect() do for a QP of their own, once the peer's is known. */
static void make_ready(const struct connection *connection)
{
    static const enum ibv_qp_state states[] = {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS};

    for (size_t i = 0; i < sizeof(states) / sizeof(*states); i++) {
        struct ibv_qp_attr attr = {.qp_state = states[i]};
        int mask;

        require(rdma_init_qp_attr(connection->id, &attr, &mask) == 0, "get the QP's attributes");
        errno = ibv_modify_qp(connection->qp, &attr, mask);
        require(errno == 0, "connect the QP");
    }
}

static struct rdma_conn_param parameters_of(const struct connection *connection)
{
    return (struct rdma_conn_param){.qp_num = connection->qp->qp_num,
                                    .responder_resources = 1,
                                    .initiator_depth = 1,
                                    .retry_count = 7};
}

/* rdma_disconnect() does not stop a QP that it does not know, so the QP goes first. */
static void hang_up(const struct connection *connection)
{
    rdmad_region_destroy_qp(connection->region, connection->qp);
    rdma_disconnect(connection->id);
    ibv_destroy_cq(connection->cq);
    rdmad_region_detach(connection->region);
    rdma_destroy_id(connection->id);
}

/* Serves one client. */
static void serve(struct rdma_cm_id *listener, const char *name, struct sockaddr *address)
{
    require(rdma_bind_addr(listener, address) == 0 && rdma_listen(listener, 1) == 0, "listen");
    puts("Listening.");
    fflush(stdout);

    struct rdma_cm_event *request = expect(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
    struct connection connection = {.id = request->id};

    rdma_ack_cm_event(request);
    make_qp(&connection, name);
    make_ready(&connection);

    struct offer offer = {htobe64(rdmad_region_iova(connection.region)),
                          htobe64(rdmad_region_size(connection.region)),
                          htobe32(rdmad_region_mr(connection.region)->rkey)};
    struct rdma_conn_param parameters = parameters_of(&connection);

    parameters.private_data = &offer;
    parameters.private_data_len = sizeof(offer);
    require(rdma_accept(connection.id, &parameters) == 0, "accept");
    rdma_ack_cm_event(expect(listener->channel, RDMA_CM_EVENT_ESTABLISHED));
    rdma_ack_cm_event(expect(listener->channel, RDMA_CM_EVENT_DISCONNECTED));
    hang_up(&connection);
    rdma_destroy_id(listener);
}

static void read_piece(const struct connection *connection, const struct offer *offer,
                       size_t offset, uint32_t length)
{
    struct ibv_sge sge = {rdmad_region_iova(connection->region) + offset, length,
                          rdmad_region_mr(connection->region)->lkey};
    struct ibv_send_wr *bad,
        wr = {.sg_list = &sge,
              .num_sge = 1,
              .opcode = IBV_WR_RDMA_READ,
              .wr.rdma = {be64toh(offer->address) + offset, be32toh(offer->rkey)}};
    struct ibv_wc completion;
    int count;

    errno = ibv_post_send(connection->qp, &wr, &bad);
    require(errno == 0, "post a read");
    while ((count = ibv_poll_cq(connection->cq, 1, &completion)) == 0)
        sched_yield();
    require(count == 1, "poll");
    if (completion.status != IBV_WC_SUCCESS)
        errx(EXIT_FAILURE, "a read failed: %s", ibv_wc_status_str(completion.status));
}

static struct offer connect_to(struct connection *connection, const char *name,
                               struct sockaddr *address)
{
    struct rdma_cm_id *id = connection->id;
    struct offer offer;

    require(rdma_resolve_addr(id, NULL, address, TIMEOUT_MS) == 0, "resolve the address");
    rdma_ack_cm_event(expect(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED));
    require(rdma_resolve_route(id, TIMEOUT_MS) == 0, "resolve the route");
    rdma_ack_cm_event(expect(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED));
    make_qp(connection, name);

    struct rdma_conn_param parameters = parameters_of(connection);

    require(rdma_connect(id, &parameters) == 0, "connect");

    /* With a QP of the program's own, this comes in place of RDMA_CM_EVENT_ESTABLISHED. */
    struct rdma_cm_event *response = expect(id->channel, RDMA_CM_EVENT_CONNECT_RESPONSE);

    if (response->param.conn.private_data_len < sizeof(offer))
        errx(EXIT_FAILURE, "the server offers no region");
    memcpy(&offer, response->param.conn.private_data, sizeof(offer));
    rdma_ack_cm_event(response);
    make_ready(connection);
    require(rdma_establish(id) == 0, "establish the connection");
    return offer;
}

static void fetch(struct rdma_cm_id *id, const char *name, struct sockaddr *address)
{
    struct connection connection = {.id = id};
    struct offer offer = connect_to(&connection, name, address);
    size_t size = be64toh(offer.size);

    if (size > rdmad_region_size(connection.region))
        errx(EXIT_FAILURE, "%zu bytes do not fit in %s", size, name);
    for (size_t at = 0; at < size; at += MAX_READ_BYTES)
        read_piece(&connection, &offer, at,
                   size - at < MAX_READ_BYTES ? size - at : MAX_READ_BYTES);
    printf("Copied %zu bytes.\n", size);
    hang_up(&connection);
}

int main(int argc, char **argv)
{
    if (argc != 5 || (strcmp(argv[1], "serve") != 0 && strcmp(argv[1], "fetch") != 0)) {
        fprintf(stderr, "usage: cm-copy serve|fetch REGION ADDRESS PORT\n");
        return 2;
    }

    bool serves = strcmp(argv[1], "serve") == 0;
    struct rdma_addrinfo hints = {.ai_flags = serves ? RAI_PASSIVE : RAI_NOROUTE,
                                  .ai_port_space = RDMA_PS_TCP};
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_addrinfo *found;
    struct rdma_cm_id *id;

    require(channel && rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0, "reach rdma_cm");
    if (rdma_getaddrinfo(argv[3], argv[4], &hints, &found) != 0)
        errx(EXIT_FAILURE, "cannot find %s, port %s", argv[3], argv[4]);
    if (serves)
        serve(id, argv[2], found->ai_src_addr);
    else
        fetch(id, argv[2], found->ai_dst_addr);
    rdma_freeaddrinfo(found);
    rdma_destroy_event_channel(channel);
    return EXIT_SUCCESS;
}
