/* SPDX-License-Identifier: MIT */
/*
 * librdmad-verbs: attach to one of rdmad's regions, and make your own QPs on it.
 *
 * Functions that return int give a negative errno on failure. The library never prints, exits,
 * raises a signal or starts a thread. Any thread may use a region, until one detaches from it.
 */
#pragma once

#include "rdmad.h"

#include <infiniband/verbs.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rdmad_region;

enum rdmad_attach_flags {
    /* Use no device: there is a mapping, but no context, PD or MR. */
    RDMAD_ATTACH_MEMORY_ONLY = 1 << 0,
    /* Fail with -EOPNOTSUPP rather than register the memory in this process. */
    RDMAD_ATTACH_MUST_SHARE = 1 << 1,
    /*
     * Attach only to a published region, and wait until there is one of that name. With a NULL
     * `client` the wait has no limit, and else that of rdmad_set_timeout(); close a connection on
     * which it has timed out. It fails with -ESHUTDOWN if the daemon stops.
     */
    RDMAD_ATTACH_PUBLISHED = 1 << 2,
    /*
     * Where the registration cannot be shared, leave it to the caller: there is then no context, PD
     * or MR. This is for bindings, such as pyverbs, that cannot take over a context made here.
     */
    RDMAD_ATTACH_CALLER_REGISTERS = 1 << 3,
};

/* What went wrong, in a sentence or two. */
struct rdmad_attach_error {
    char message[512];
};

/*
 * `region` is an id, a name or USER/NAME. `device` is one of the region's; NULL means the first.
 * With a NULL `client`, this connects to the default socket for the length of the call. An
 * attachment needs no connection afterwards, and outlasts restarts of the daemon. `error` may be
 * NULL. *ret is NULL on failure.
 *
 * A region with pointer addressing, the default, is mapped at the same address in every process,
 * and attachments of one process share that mapping. Fails with -EADDRINUSE if the process has
 * something else there.
 */
int rdmad_region_attach(struct rdmad *client, const char *region, const char *device,
                        unsigned int flags, struct rdmad_region **ret,
                        struct rdmad_attach_error *error);

/*
 * Attaches to a region on the very context and PD of `other`, so that one QP can use both MRs. The
 * two regions must share a context, by "share_with"; which of them is attached first, or detached
 * first, does not matter. Fails with -EINVAL if they do not or `other` has no device, and with
 * -ESTALE if the context of `other` has been lost. The rest is as for rdmad_region_attach().
 */
int rdmad_region_attach_beside(struct rdmad *client, const char *region,
                               const struct rdmad_region *other, struct rdmad_region **ret,
                               struct rdmad_attach_error *error);

/*
 * Destroys the QPs that were reported to this region and are left, and lets go of the mapping and
 * the MR. The PD and the context go with the last region that uses them; destroy whatever else you
 * made in the context before that. Accepts NULL.
 */
void rdmad_region_detach(struct rdmad_region *region);

/* What these return belongs to the region: never deregister, deallocate or close it. */

const char *rdmad_region_id(const struct rdmad_region *region);
void *rdmad_region_address(const struct rdmad_region *region);
size_t rdmad_region_size(const struct rdmad_region *region);
struct ibv_context *rdmad_region_context(const struct rdmad_region *region);
struct ibv_pd *rdmad_region_pd(const struct rdmad_region *region);

struct ibv_mr *rdmad_region_mr(const struct rdmad_region *region);

/*
 * What work requests, local and remote, call the first byte: the same as rdmad_region_address(), or
 * 0 if the region was created with "addressing": "offsets".
 */
uint64_t rdmad_region_iova(const struct rdmad_region *region);

/*
 * Enters the pages of a range in this process's page tables, so that touching them causes no fault.
 * The device does not need it. The range is cut off at the end of the region, so 0 and SIZE_MAX
 * mean all. Threads may each populate a part at the same time.
 * Before Linux 5.14 it fails with -EINVAL, and the pages are faulted in as they are touched.
 */
int rdmad_region_populate(const struct rdmad_region *region, size_t offset, size_t length);

/* Whether the MR is the daemon's, with keys that outlive this process, or one made here. */
bool rdmad_region_is_shared(const struct rdmad_region *region);

/* These three tell how the region was when this process attached. */

/* Whether its bytes are final. */
bool rdmad_region_is_published(const struct rdmad_region *region);

/* Whether the mapping and the MR only read: it is published, or the user is in "allow_read". */
bool rdmad_region_is_read_only(const struct rdmad_region *region);

/* The text of a label, which lasts until the detach; NULL if there is none of that name. */
const char *rdmad_region_label(const struct rdmad_region *region, const char *name);

/*
 * A shared context outlives this process, so the daemon destroys what the process has made there
 * once it has gone. QPs that are reported to it go first, are listed by region.qps, and can join
 * leaves. None of these needs the daemon to be running.
 */

/* ibv_create_qp() on the region's PD, and rdmad_region_report_qp(). */
int rdmad_region_create_qp(struct rdmad_region *region, struct ibv_qp_init_attr *attr,
                           struct ibv_qp **ret);

/* For a QP that was made in the region's context in another way, such as mlx5dv_create_qp(). */
int rdmad_region_report_qp(struct rdmad_region *region, struct ibv_qp *qp);

/* The only way to destroy a reported QP: after ibv_destroy_qp(), another may get its handle. */
int rdmad_region_destroy_qp(struct rdmad_region *region, struct ibv_qp *qp);

/*
 * For bindings that hide their struct ibv_qp. The first reports the QP that this thread has created
 * last, which has this number. Destroy it as any other QP. In a shared context that ends the
 * report; in any other, the second function does.
 */
int rdmad_region_report_last_qp(struct rdmad_region *region, uint32_t qp_num);
int rdmad_region_withdraw_qp(struct rdmad_region *region, uint32_t qp_num);

/*
 * Puts a reported QP in a leaf of the scheduling tree on the region's context, or moves it there.
 * The QP is RC, UC or UD, in state INIT or RTS; an RC QP's answers go through the leaf too. `leaf`
 * is an id or a name, whoever owns it. `client` and `error` are as for rdmad_region_attach(). The
 * QP stays there through restarts of the daemon, until it leaves, is reset or is destroyed.
 */
int rdmad_region_join_leaf(struct rdmad *client, struct rdmad_region *region, struct ibv_qp *qp,
                           const char *leaf, struct rdmad_attach_error *error);

/* After a reset, call this or join again: until then the daemon counts the QP as in its leaf. */
int rdmad_region_leave_leaf(struct rdmad *client, struct rdmad_region *region, struct ibv_qp *qp,
                            struct rdmad_attach_error *error);

enum rdmad_import_kind {
    RDMAD_IMPORT_DM,
    /* These need a daemon and a library that are built with rdma-core 63 or later. */
    RDMAD_IMPORT_VAR,
    RDMAD_IMPORT_UMEM,
    RDMAD_IMPORT_DEVX_OBJ,
};

struct rdmad_import {
    union {
        void *object;
        struct ibv_dm *dm;
        struct mlx5dv_var *var;
        struct mlx5dv_devx_umem *umem;
        struct mlx5dv_devx_obj *devx_obj;
    };
    size_t offset;   /* where in the region a UMEM starts */
    size_t length;   /* of all but a DevX object */
    uint32_t number; /* the firmware's, for all but device memory */
};

/*
 * Imports an object that the daemon keeps in the region's context. `name` is an id or a name,
 * whoever owns it. `client` and `error` are as for rdmad_region_attach(). The object belongs to the
 * region and lasts until the detach: never free, destroy or unimport it. A second import gives the
 * same one. Fails with -EOPNOTSUPP if the attachment is not shared or libmlx5 is too old.
 */
int rdmad_region_import(struct rdmad *client, struct rdmad_region *region,
                        enum rdmad_import_kind kind, const char *name, struct rdmad_import *ret,
                        struct rdmad_attach_error *error);

#ifdef __cplusplus
}
#endif
