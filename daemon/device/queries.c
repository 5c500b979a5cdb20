/* SPDX-License-Identifier: MIT */
/* device.*, port.*, gid.* and pkey.*: what anyone may ask about a device. */
#include "daemon/device/queries.h"

#include "common/host/choice.h"
#include "daemon/device/discovery.h"
#include "daemon/device/gid_choice.h"
#include "daemon/device/identity.h"
#include "daemon/device/own_context.h"
#include "protocol/value.h"

#include <endian.h>
#include <string.h>

static const struct rd_name families[] = {{"ipv4", RD_IPV4}, {"ipv6", RD_IPV6}, {0}};

#define GID_QUERY(X) \
    X(INLINE(rd_port_query), where, "") \
    X(ENUM(families), family, "Only addresses of this family") \
    X(STRING, netdev, "Only GIDs of this network interface")
RD_PARAMS(gid_query, GID_QUERY);

#define NEXT(X) X(STRING, next, "Always null: there is one page", .nullable = true)

#define UNUSABLE_DEVICE(X) \
    X(STRING, name, "Its name", .column = true) \
    X(STRING, problem, "Why it cannot be used", .column = true)
RD_RESULT(unusable_device, UNUSABLE_DEVICE);

#define DEVICE_PAGE(X) \
    X(LIST(STRUCT(rd_device_info)), items, "The devices, as of their last event") \
    NEXT(X) \
    X(LIST(STRUCT(unusable_device)), unusable, "Devices that the daemon keeps trying to open") \
    X(LIST(STRING), ignored, "Devices that are closed because of the setting \"ignore\"") \
    X(LIST(STRING), released, "Devices that are closed because of device.release")
RD_RESULT(device_page, DEVICE_PAGE);

#define GID_PAGE(X) \
    X(LIST(STRUCT(rd_gid_entry)), items, "The entries in use") \
    NEXT(X)
RD_RESULT(gid_page, GID_PAGE);

#define CHOSEN_GID(X) \
    X(INLINE(rd_gid_entry), entry, "") \
    X(STRING, reason, "Why this one")
RD_RESULT(chosen_gid, CHOSEN_GID);

#define PKEY(X) \
    X(U32, index, "Its place in the port's table", .column = true) \
    X(U16, pkey, "The partition key", .hex = true, .column = true) \
    X(BOOL, full_member, "Whether the port is a full member, or a limited one", .column = true)
RD_RESULT(pkey, PKEY);

#define PKEY_PAGE(X) \
    X(LIST(STRUCT(pkey)), items, "The entries in use") \
    NEXT(X)
RD_RESULT(pkey_page, PKEY_PAGE);

static void copy_into(const struct rd_record *record, void *to, const void *from)
{
    g_autofree void *copy = rd_value_copy(record, from);

    memcpy(to, copy, record->size);
}

static void describe(const struct rd_device *device, const struct rd_ports *ports,
                     struct rd_device_info *result)
{
    struct rd_device_info borrowed = *device->info;

    borrowed.name = (char *)device->name;
    borrowed.ports.items = ports->ports.items;
    borrowed.ports.count = ports->ports.count;
    copy_into(rd_device_info_record(), result, &borrowed);
}

/* Answers from the cached attributes, so that one stalled device does not hide the others. */
static int list_devices(struct rd_call *call)
{
    const GPtrArray *devices = rd_devices();
    struct device_page *page = RD_RESULT_OF(call, device_page);

    page->items.items = g_new0(struct rd_device_info, devices->len);
    page->unusable.items = g_new0(struct unusable_device, devices->len);
    for (guint i = 0; i < devices->len; i++) {
        const struct rd_device *device = devices->pdata[i];

        if (device->is_usable)
            describe(device, device->ports, &page->items.items[page->items.count++]);
        else if (rd_device_is_ignored(device))
            *RD_LIST_APPEND(page->ignored) = g_strdup(device->name);
        else if (rd_discovery_is_released(device))
            *RD_LIST_APPEND(page->released) = g_strdup(device->name);
        else if (device->problem)
            page->unusable.items[page->unusable.count++] = (struct unusable_device){
                .name = g_strdup(device->name), .problem = g_strdup(device->problem)};
    }
    return 0;
}

static int get_device(struct rd_call *call)
{
    g_autoptr(rd_ports) ports = NULL;
    int r = rd_ports_read(call->device, call->verbs, &ports);

    if (r == 0)
        describe(call->device, ports, RD_RESULT_OF(call, rd_device_info));
    return r;
}

static void note_ports(struct rd_call *call)
{
    RD_EACH (port, RD_RESULT_OF(call, rd_device_info)->ports)
        rd_own_context_note_port(call->device, port);
}

int rd_check_port_query(struct rd_call *call)
{
    const struct rd_port_query *query = RD_PARAMS_OF(call, rd_port_query);

    return rd_check_port(call->device, query->port, "port", call->error);
}

static int get_port(struct rd_call *call)
{
    const struct rd_port_query *query = RD_PARAMS_OF(call, rd_port_query);
    g_autoptr(rd_ports) ports = NULL;
    int r = rd_ports_read(call->device, call->verbs, &ports);

    if (r == 0)
        copy_into(rd_port_record(), call->result, &ports->ports.items[query->port - 1]);
    return r;
}

static void note_port(struct rd_call *call)
{
    rd_own_context_note_port(call->device, RD_RESULT_OF(call, rd_port));
}

static int list_gids(struct rd_call *call)
{
    const struct rd_port_query *query = RD_PARAMS_OF(call, rd_port_query);
    struct gid_page *page = RD_RESULT_OF(call, gid_page);
    g_autoptr(rd_ports) ports = NULL;
    int r = rd_ports_read(call->device, call->verbs, &ports);

    if (r < 0)
        return r;
    page->items.items = g_new0(struct rd_gid_entry, ports->gids.count);
    RD_EACH (entry, ports->gids) {
        if (entry->port == query->port)
            copy_into(rd_gid_entry_record(), &page->items.items[page->items.count++], entry);
    }
    return 0;
}

static int select_gid(struct rd_call *call)
{
    const struct gid_query *query = RD_PARAMS_OF(call, gid_query);
    struct rd_gid_wish wish = {query->where.port, query->family, query->netdev,
                               query->where.device};
    struct chosen_gid *chosen = RD_RESULT_OF(call, chosen_gid);
    g_autoptr(rd_ports) ports = NULL;
    const char *reason;
    int r = rd_ports_read(call->device, call->verbs, &ports);

    if (r < 0)
        return r;

    const struct rd_gid_entry *entry = rd_gid_choose(ports, &wish, &reason);

    if (!entry)
        return rd_refuse_without_gid(call->device, wish.port, call->error);
    copy_into(rd_gid_entry_record(), &chosen->entry, entry);
    chosen->reason = g_strdup(reason);
    return 0;
}

static int read_pkey(const struct rd_call *call, uint8_t port, int index, uint16_t *pkey)
{
    __be16 wire;

    if (ibv_query_pkey(call->verbs, port, index, &wire) == 0) {
        *pkey = be16toh(wire);
        return 0;
    }

    /* After a rename, the library looks under the old name. */
    g_autofree char *text = rd_device_text(call->device, "ports/%u/pkeys/%d", port, index);

    *pkey = text ? g_ascii_strtoull(text, NULL, 16) : 0;
    return text ? 0 : -EIO;
}

static int list_pkeys(struct rd_call *call)
{
    const struct rd_port_query *query = RD_PARAMS_OF(call, rd_port_query);
    struct pkey_page *page = RD_RESULT_OF(call, pkey_page);
    struct ibv_port_attr attr = {0};
    int r = rd_status(ibv_query_port(call->verbs, query->port, &attr));

    page->items.items = g_new0(struct pkey, attr.pkey_tbl_len);
    for (int index = 0; r == 0 && index < attr.pkey_tbl_len; index++) {
        uint16_t pkey;

        r = read_pkey(call, query->port, index, &pkey);
        if (pkey & ~RD_PKEY_FULL_MEMBER)
            page->items.items[page->items.count++] = (struct pkey){
                .index = index, .pkey = pkey, .full_member = pkey & RD_PKEY_FULL_MEMBER};
    }
    return r;
}

static const struct rd_method methods[] = {
    {"device.list", "List the devices", .result = device_page_record, .answer = list_devices,
     RD_QUERY},
    {"device.get", "Show a device with all its capabilities", rd_device_query_record,
     rd_device_info_record, .run = get_device, .publish = note_ports, RD_QUERY,
     .needs.feature = &rd_queries},
    {"port.get", "Show a port's state, rate and attributes", rd_port_query_record, rd_port_record,
     .check = rd_check_port_query, .run = get_port, .publish = note_port, RD_QUERY,
     .needs.feature = &rd_queries},
    {"gid.list", "List a port's GIDs", rd_port_query_record, gid_page_record,
     .check = rd_check_port_query, .run = list_gids, RD_QUERY},
    {"gid.select", "Choose the best GID to send from, and say why", gid_query_record,
     chosen_gid_record, .check = rd_check_port_query, .run = select_gid, RD_QUERY},
    {"pkey.list", "List a port's partition keys", rd_port_query_record, pkey_page_record,
     .check = rd_check_port_query, .run = list_pkeys, RD_QUERY},
    {0},
};

static const struct rd_group groups[] = {
    {"device", "RDMA devices"},
    {"port", "A device's ports"},
    {"gid", "A port's addresses"},
    {"pkey", "A port's partitions"},
    {0},
};

RD_MODULE(queries, .groups = groups, .methods = methods);
