/* SPDX-License-Identifier: MIT */
/*
 * A cache in a region. Clients read and write its slots with RDMA; the worker only connects them.
 * Kill the worker and start another, and the entries and the key are as they were.
 *
 *     cc cache.c rc.c -o cache $(pkg-config --cflags --libs librdmad-verbs)
 *     rdmactl region create cache --size 1GiB
 *     ./cache serve cache /tmp/cache.sock &
 *     ./cache put /tmp/cache.sock colour green
 *     ./cache get /tmp/cache.sock colour
 */
#include "rc.h"

#include <errno.h>
#include <rdmad-verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* A key has one slot, and a newer key takes it over. */
struct slot {
    uint64_t checksum; /* of the entry, so that a slot caught in mid-write reads as a miss */
    struct entry {
        char key[56];
        char value[960];
    } entry;
};

/* The worker's answer to a client's endpoint. */
struct welcome {
    struct rc_endpoint endpoint;
    uint64_t address;
    uint64_t slot_count;
    uint32_t rkey;
};

static void require(int r, const char *what)
{
    if (r >= 0)
        return;
    fprintf(stderr, "cache: cannot %s: %s\n", what, strerror(-r));
    exit(EXIT_FAILURE);
}

static void *require_made(void *made, const char *what)
{
    require(made ? 0 : errno ? -errno : -EIO, what);
    return made;
}

/* FNV-1a. */
static uint64_t hash(const void *data, size_t length)
{
    uint64_t sum = 0xcbf29ce484222325;

    for (size_t i = 0; i < length; i++)
        sum = (sum ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
    return sum;
}

static int open_socket(const char *path, bool listens)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    struct stat status;

    require(strlen(path) < sizeof(address.sun_path) ? 0 : -ENAMETOOLONG, "use that path");
    require(fd < 0 ? -errno : 0, "make a socket");
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);

    int r = connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? -errno : 0;

    if (!listens) {
        require(r, "reach the worker");
        return fd;
    }
    /* A worker that was killed leaves its socket behind. */
    if (r == -ECONNREFUSED && stat(path, &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(path);
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
        require(-errno, "listen");
    return fd;
}

/* The client has its QP until it hangs up. */
static int serve_client(struct rdmad_region *region, struct ibv_cq *cq, int fd)
{
    struct welcome welcome = {.address = rdmad_region_iova(region),
                              .slot_count = rdmad_region_size(region) / sizeof(struct slot),
                              .rkey = rdmad_region_mr(region)->rkey};
    struct ibv_qp_init_attr attr = rc_init_attr(cq);
    struct rc_endpoint peer;
    struct ibv_qp *qp;

    if (recv(fd, &peer, sizeof(peer), 0) != sizeof(peer))
        return -EPROTO;

    int r = rdmad_region_create_qp(region, &attr, &qp);

    if (r < 0)
        return r;
    r = rc_describe(qp, &welcome.endpoint);
    if (r == 0)
        r = rc_connect(qp, &welcome.endpoint, &peer);
    if (r == 0 && send(fd, &welcome, sizeof(welcome), MSG_NOSIGNAL) > 0)
        recv(fd, &peer, sizeof(peer), 0);
    rdmad_region_destroy_qp(region, qp);
    return r;
}

static int serve(const char *name, const char *path)
{
    struct rdmad_attach_error error;
    struct rdmad_region *region;

    if (rdmad_region_attach(NULL, name, NULL, 0, &region, &error) < 0) {
        fprintf(stderr, "cache: %s\n", error.message);
        return EXIT_FAILURE;
    }
    require(rdmad_region_size(region) < sizeof(struct slot) ? -ENOSPC : 0, "fit a slot");

    struct ibv_cq *cq =
        require_made(ibv_create_cq(rdmad_region_context(region), 1, NULL, NULL, 0), "make a CQ");
    int listener = open_socket(path, true);

    printf("Serving %s with rkey %#x.\n", rdmad_region_id(region), rdmad_region_mr(region)->rkey);
    fflush(stdout);
    for (;;) {
        int fd = accept(listener, NULL, NULL);

        require(fd < 0 ? -errno : 0, "accept a client");

        int r = serve_client(region, cq, fd);

        if (r < 0)
            fprintf(stderr, "cache: a client was turned away: %s\n", strerror(-r));
        close(fd);
    }
}

static struct ibv_context *open_first_device(void)
{
    struct ibv_device **devices = require_made(ibv_get_device_list(NULL), "list the devices");

    require(devices[0] ? 0 : -ENODEV, "find a device");

    struct ibv_context *context = require_made(ibv_open_device(devices[0]), "open the device");

    ibv_free_device_list(devices);
    return context;
}

/* A client needs no region: it reads or writes the key's slot with plain verbs. */
static void transfer(const char *path, const char *key, enum ibv_wr_opcode opcode,
                     struct slot *slot)
{
    int fd = open_socket(path, false);
    struct ibv_context *context = open_first_device();
    struct ibv_pd *pd = require_made(ibv_alloc_pd(context), "make a PD");
    struct ibv_cq *cq = require_made(ibv_create_cq(context, 1, NULL, NULL, 0), "make a CQ");
    struct ibv_mr *mr =
        require_made(ibv_reg_mr(pd, slot, sizeof(*slot), IBV_ACCESS_LOCAL_WRITE), "register");
    struct ibv_qp_init_attr attr = rc_init_attr(cq);
    struct ibv_qp *qp = require_made(ibv_create_qp(pd, &attr), "make a QP");
    struct welcome welcome;
    struct rc_endpoint own;

    require(rc_describe(qp, &own), "find an address");
    if (send(fd, &own, sizeof(own), MSG_NOSIGNAL) < 0 ||
        recv(fd, &welcome, sizeof(welcome), 0) != sizeof(welcome))
        require(-ECONNRESET, "greet the worker");
    require(rc_connect(qp, &own, &welcome.endpoint), "connect");

    uint64_t index = hash(key, strlen(key)) % welcome.slot_count;

    require(rc_transfer(qp, opcode, (struct ibv_sge){(uintptr_t)slot, sizeof(*slot), mr->lkey},
                        welcome.address + index * sizeof(*slot), welcome.rkey),
            "reach the slot");
    ibv_destroy_qp(qp);
    ibv_dereg_mr(mr);
    ibv_destroy_cq(cq);
    ibv_dealloc_pd(pd);
    ibv_close_device(context);
    close(fd);
}

static int put(const char *path, const char *key, const char *value)
{
    struct slot slot = {0};
    struct entry *entry = &slot.entry;

    if (strlen(key) >= sizeof(entry->key) || strlen(value) >= sizeof(entry->value))
        require(-E2BIG, "fit that in a slot");
    memcpy(entry->key, key, strlen(key) + 1);
    memcpy(entry->value, value, strlen(value) + 1);
    slot.checksum = hash(entry, sizeof(*entry));
    transfer(path, key, IBV_WR_RDMA_WRITE, &slot);
    return EXIT_SUCCESS;
}

static int get(const char *path, const char *key)
{
    struct slot slot = {0};
    struct entry *entry = &slot.entry;

    transfer(path, key, IBV_WR_RDMA_READ, &slot);
    if (slot.checksum != hash(entry, sizeof(*entry)) ||
        strncmp(entry->key, key, sizeof(entry->key)) != 0) {
        fprintf(stderr, "cache: %s is not there\n", key);
        return EXIT_FAILURE;
    }
    printf("%.*s\n", (int)sizeof(entry->value), entry->value);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], "serve") == 0)
        return serve(argv[2], argv[3]);
    if (argc == 5 && strcmp(argv[1], "put") == 0)
        return put(argv[2], argv[3], argv[4]);
    if (argc == 4 && strcmp(argv[1], "get") == 0)
        return get(argv[2], argv[3]);
    fprintf(stderr, "usage: cache serve REGION SOCKET | put SOCKET KEY VALUE | get SOCKET KEY\n");
    return 2;
}
