/* SPDX-License-Identifier: MIT */
/* The checks that guard every access to registered memory. */

#include "emulator/verbs/mkey.h"

uint32_t mkey_key(const struct mkey *mkey)
{
    return mkey->object.number << 8 | mkey->tag;
}

struct mkey *mkey_find(const struct device *device, uint32_t key)
{
    struct mkey *mkey = object_in_space(device, MKEY_SPACE, key >> 8);

    return mkey && mkey_key(mkey) == key ? mkey : NULL;
}

static struct mkey *find_usable(const struct access *access, uint32_t key)
{
    struct mkey *mkey = mkey_find(access->pd->device, key);

    if (!mkey || mkey->is_free || mkey->pd != access->pd || (mkey->qpn && mkey->qpn != access->qpn))
        return NULL;
    return mkey;
}

bool mkey_transfer(const struct access *access, uint32_t key, uint64_t address, void *data,
                   size_t size)
{
    const struct mkey *mkey = find_usable(access, key);

    if (!size)
        return true;
    if (key == NULL_MKEY && access->pd->device->attr[ATTR_NULL_MR]) {
        if (data && !access->write)
            memset(data, 0, size);
        return !(access->rights & ACCESS_REMOTE);
    }
    if (!mkey || access->rights & ~mkey->rights || address < mkey->iova ||
        !range_fits(address - mkey->iova, size, mkey->length))
        return false;
    return !data || mkey->transfer(mkey, access, address - mkey->iova, data, size);
}

bool mkey_invalidate(const struct access *access, uint32_t key)
{
    struct mkey *mkey = find_usable(access, key);

    if (!mkey || !mkey->can_be_invalidated)
        return false;
    mkey->is_free = true;
    mkey->qpn = 0;
    return true;
}

void dump_access(json_object *to, const char *key, unsigned rights)
{
    static const char *const names[] = {"local_write",   "remote_write", "remote_read",
                                        "remote_atomic", "mw_bind",      "zero_based",
                                        "on_demand",     "hugetlb",      [20] = "relaxed_ordering"};

    DUMP_BITS(to, key, rights, names);
}

void mkey_dump(const struct mkey *mkey, json_object *to)
{
    dump_reference(to, "pd", mkey->pd);
    dump_number(to, "lkey", mkey_key(mkey));
    dump_number(to, "rkey", mkey_key(mkey));
    dump_hex(to, "iova", mkey->iova);
    dump_number(to, "length", mkey->length);
    dump_access(to, "access", mkey->rights);
}
