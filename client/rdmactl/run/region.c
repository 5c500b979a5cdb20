/* SPDX-License-Identifier: MIT */
/* What --region and --leaf need before COMMAND starts. */
#include "client/rdmactl/run/region.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "client/preload/settings.h"
#include "client/verbs/region.h"

/* Above those that shells and programs choose by number, and below the limit of select(). */
#define FIRST_INHERITED_FD 900

static int join_with_qp(struct session *session, struct rdmad_region *region, struct ibv_cq *cq,
                        const char *leaf, struct rdmad_attach_error *error)
{
    struct ibv_qp_init_attr created = {.send_cq = cq,
                                       .recv_cq = cq,
                                       .cap = {.max_send_wr = 1, .max_recv_wr = 1},
                                       .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = NULL;
    int r = cq ? rdmad_region_create_qp(region, &created, &qp) : last_error();

    if (r == 0)
        r = -ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_INIT, .port_num = 1},
                           IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    if (r == 0)
        r = rdmad_region_join_leaf(session->client, region, qp, leaf, error);
    else
        snprintf(error->message, sizeof(error->message),
                 "Making a QP in the region's context failed: %s.", strerror(-r));
    if (qp)
        rdmad_region_destroy_qp(region, qp);
    return r;
}

/* Only a QP can find a leaf, since an attacher need not be allowed to see the tree. */
static int try_device(struct session *session, const char *id, const char *device, const char *leaf,
                      struct rdmad_attach_error *error)
{
    struct rdmad_region *region;
    int r = attach_unmapped(session->client, id, device, RDMAD_ATTACH_MUST_SHARE, &region, error);

    if (r == 0 && leaf) {
        struct ibv_cq *cq = ibv_create_cq(region->context, 1, NULL, NULL, 0);

        r = join_with_qp(session, region, cq, leaf, error);
        if (cq)
            ibv_destroy_cq(cq);
    }
    rdmad_region_detach(region);
    return r;
}

/* One device that works is enough. A program that uses another is told so then. */
static int try_devices(struct session *session, json_object *region, const char *name,
                       const char *leaf)
{
    g_autoptr(GString) all = g_string_new("/");
    g_autoptr(GString) ports = g_string_new(NULL);
    g_autofree char *problem = NULL;

    EACH_ITEM (item, member(region, "devices")) {
        const char *device = member_text(item.value, "device");
        struct rdmad_attach_error error;

        g_string_append_printf(all, "%s/", device);
        if (try_device(session, member_text(region, "id"), device, leaf, &error) == 0)
            g_string_append_printf(ports, "%s%s:1", ports->len ? "," : "", device);
        else if (!problem)
            problem = g_strdup_printf("on %s. %s", device, error.message);
    }
    if (!ports->len)
        return fail(EXIT_REFUSED, "Region %s cannot serve a program %s", name,
                    problem ?: "since it is on no device.");
    g_setenv(RUN_DEVICES, all->str, true);
    if (leaf) {
        /* UCX would spread over all devices, and at scale turn to DC, which joins no leaf. */
        g_setenv("UCX_NET_DEVICES", ports->str, false);
        g_setenv("UCX_TLS", "^dc", false);
    }
    return EXIT_OK;
}

static int keep_open(int fd)
{
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);
    return fcntl(fd, F_DUPFD, (int)MIN(FIRST_INHERITED_FD, files.rlim_cur * 3 / 4));
}

/* COMMAND and its children are attached by these descriptors, so the region stays while they do. */
static int pass_memory(const struct rdmad_region *region)
{
    int fd = keep_open(region->memory_fd);
    struct stat file;

    if (fd < 0 || keep_open(region->liveness_fd) < 0 || fstat(fd, &file) < 0)
        return fail(EXIT_REFUSED, "Cannot pass the region on: %s.", strerror(errno));

    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", getpid(), fd);
    g_autofree char *memory =
        g_strdup_printf("%" PRIx64 ":%" PRIx64 ":%" PRIx64 ":%zx:%x", (uint64_t)file.st_dev,
                        (uint64_t)file.st_ino, region->iova, region->size, region->is_read_only);

    g_setenv(RUN_REGION, region->id, true);
    g_setenv(RUN_MEMORY, memory, true);
    g_setenv(RUN_REGION_PATH, path, true);
    return EXIT_OK;
}

int run_prepare_region(struct session *session, const char *name, const char *leaf)
{
    g_autoptr(json_object) params = json_object_new_object();
    g_autoptr(json_object) shown = NULL;
    struct rdmad_attach_error error;
    struct rdmad_region *region;

    json_object_object_add(params, "id", json_object_new_string(name));

    int status = session_call(session, "region.get", params, &shown);

    if (status == EXIT_OK)
        status = try_devices(session, shown, name, leaf);
    if (status != EXIT_OK)
        return status;
    if (attach_unmapped(session->client, member_text(shown, "id"), NULL, RDMAD_ATTACH_MEMORY_ONLY,
                        &region, &error) < 0)
        return fail(EXIT_REFUSED, "%s", error.message);
    if (!region->iova && !leaf)
        status = fail(EXIT_REFUSED,
                      "Region %s has \"addressing\": \"offsets\", and a program that is not "
                      "written for that needs pointers.",
                      name);
    else
        status = pass_memory(region);
    g_setenv(RUN_LEAF, leaf ?: "", true);
    rdmad_region_detach(region);
    return status;
}
