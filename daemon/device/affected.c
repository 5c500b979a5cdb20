/* SPDX-License-Identifier: MIT */
/* Finding the objects on a port or a device. */
#include "daemon/device/affected.h"

#include "daemon/core/kind.h"
#include "protocol/value.h"

/* A kind that is tied to one port has a "port_num" in its state. */
static bool is_on_port(const struct rd_object *object, uint32_t port)
{
    const struct rd_field *field = rd_record_find(object->kind->state(), "port_num");

    return field && rd_load_uint(rd_field_slot(field, object->shown_state), field->size) == port;
}

static bool is_affected(const struct rd_object *object, const struct rd_device *device,
                        uint32_t port)
{
    return rd_object_uses_device(object, device) &&
           (port == 0 || object->kind->lender || is_on_port(object, port));
}

GPtrArray *rd_affected_objects(const struct rd_device *device, uint32_t port)
{
    GPtrArray *affected = g_ptr_array_new();

    for (GTreeNode *node = rd_objects_after(NULL, 0); node; node = g_tree_node_next(node)) {
        struct rd_object *object = g_tree_node_value(node);

        if (object->phase == RD_LIVE && is_affected(object, device, port))
            g_ptr_array_add(affected, object);
    }
    return affected;
}

GPtrArray *rd_device_users(const struct rd_device *device)
{
    g_autoptr(GPtrArray) all = rd_affected_objects(device, 0);
    GPtrArray *users = g_ptr_array_new();

    for (guint i = 0; i < all->len; i++) {
        struct rd_object *object = all->pdata[i];

        if (!object->kind->opens_context || !object->context->is_default)
            g_ptr_array_add(users, object);
    }
    return users;
}
