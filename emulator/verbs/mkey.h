/* SPDX-License-Identifier: MIT */
/* Memory keys: what work requests name, whether a region, a window or an indirect key. */
#pragma once

#include "emulator/core/module.h"

#define MKEY_SPACE "mkey"

enum {
    /* The lkey of a null MR: it reads as zeroes and swallows writes. */
    NULL_MKEY = 0x700,
    ACCESS_REMOTE = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
};

/* Who accesses memory, and how. */
struct access {
    const struct object *pd;
    uint32_t qpn;
    unsigned rights; /* one IBV_ACCESS flag, or 0 for a local read */
    bool write;
    struct cq *receive_cq; /* if it fills a posted receive */
    unsigned depth;        /* how many indirect keys have led here */
};

/* The start of every object in MKEY_SPACE. */
struct mkey {
    struct object object;
    struct object *pd;
    uint8_t tag; /* the low byte of the key */
    bool is_free;
    bool can_be_invalidated;
    uint32_t qpn; /* the only QP that may use it, or 0 */
    unsigned rights;
    uint64_t iova, length;
    /* Moves bytes that mkey_transfer() has found to be in bounds. */
    bool (*transfer)(const struct mkey *mkey, const struct access *access, uint64_t offset,
                     void *data, size_t size);
};

extern const struct object_type pd_type, mr_type, mw_type, dm_type;

/* mkey.c */
uint32_t mkey_key(const struct mkey *mkey);
/* NULL unless all 32 bits of @key match. */
struct mkey *mkey_find(const struct device *device, uint32_t key);
/* Checks key, domain, rights and bounds, and moves the bytes unless @data is NULL. */
bool mkey_transfer(const struct access *access, uint32_t key, uint64_t address, void *data,
                   size_t size);
/* What a send with invalidate does to the responder's key. */
bool mkey_invalidate(const struct access *access, uint32_t key);
void mkey_dump(const struct mkey *mkey, json_object *to);
void dump_access(json_object *to, const char *key, unsigned rights);

struct mw {
    struct mkey mkey;
    enum ibv_mw_type type;
    /* The region is held by key: deregistering it leaves the window useless, as on hardware. */
    uint32_t region_key;
    uint64_t region_address;
};

struct dm {
    struct object object;
    struct pages *pages;
    uint64_t length;
    enum mlx5_ib_uapi_dm_type type;
    uint64_t icm_address; /* of all types but MEMIC */
    uint32_t log_alignment;
    uint16_t page_index;
    uint32_t mapped_operations;
    uint16_t operation_pages[32];
};
