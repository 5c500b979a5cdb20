/* SPDX-License-Identifier: MIT */
/* The libraries' export and import calls, in one form for the daemon and for attachers. */
#pragma once

#include "protocol/sharing.h"

#include <infiniband/mlx5dv.h>
#include <stdbool.h>

#define RD_EXPORT_RELEASE "rdma-core 63 or later"

/* In the order of enum rdmad_import_kind. */
enum rd_export_kind {
    RD_EXPORT_DM,
    RD_EXPORT_VAR,
    RD_EXPORT_UMEM,
    RD_EXPORT_DEVX_OBJ,
    RD_EXPORT_KINDS,
};

/* The daemon's name for the kind. */
static inline const char *rd_export_name(enum rd_export_kind kind)
{
    static const char *const names[] = {"dm", "var", "umem", "devx_obj"};

    return names[kind];
}

/* The functions below are only for kinds that pass this. */
static inline bool rd_can_import(enum rd_export_kind kind)
{
    return kind == RD_EXPORT_DM || HAVE_DECL_MLX5DV_VAR_EXPORT;
}

#if HAVE_DECL_MLX5DV_VAR_EXPORT

/* Device memory has no export, only a handle. */
static inline size_t rd_export_size(enum rd_export_kind kind)
{
    struct mlx5dv_export_sizes sizes;

    mlx5dv_get_export_sizes(&sizes);
    return (const size_t[]){0, sizes.var_attrs_size, sizes.devx_umem_attrs_size,
                            sizes.devx_obj_attrs_size}[kind];
}

static inline int rd_export(enum rd_export_kind kind, void *object, void *data)
{
    if (kind == RD_EXPORT_VAR)
        return mlx5dv_var_export(object, data);
    return kind == RD_EXPORT_UMEM ? mlx5dv_devx_umem_export(object, data)
                                  : mlx5dv_devx_obj_export(object, data);
}

static inline void *rd_import(enum rd_export_kind kind, struct ibv_context *context,
                              uint32_t handle, void *data)
{
    if (kind == RD_EXPORT_VAR)
        return mlx5dv_var_import(context, data);
    if (kind == RD_EXPORT_UMEM)
        return mlx5dv_devx_umem_import(context, data);
    if (kind == RD_EXPORT_DEVX_OBJ)
        return mlx5dv_devx_obj_import(context, data);
    return ibv_import_dm(context, handle);
}

static inline void rd_unimport(enum rd_export_kind kind, void *object)
{
    if (kind == RD_EXPORT_VAR)
        mlx5dv_var_unimport(object);
    else if (kind == RD_EXPORT_UMEM)
        mlx5dv_devx_umem_unimport(object);
    else if (kind == RD_EXPORT_DEVX_OBJ)
        mlx5dv_devx_obj_unimport(object);
    else
        ibv_unimport_dm(object);
}

static inline uint32_t rd_devx_handle(struct mlx5dv_devx_obj *object)
{
    struct mlx5dv_devx told = {RD_NO_HANDLE};

    mlx5dv_init_obj(&(struct mlx5dv_obj){.devx = {object, &told}}, MLX5DV_OBJ_DEVX);
    return told.handle;
}

#else

#define rd_devx_handle(object) RD_NO_HANDLE
#define rd_export_size(kind) ((void)(kind), (size_t)0)
#define rd_export(kind, object, data) EOPNOTSUPP
#define rd_import(kind, context, handle, data) ((void)(data), ibv_import_dm(context, handle))
#define rd_unimport(kind, object) ((void)(kind), ibv_unimport_dm(object))

#endif
