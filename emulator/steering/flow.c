/* SPDX-License-Identifier: MIT */
/* Flow rules made by ibv_create_flow(), and the steering of frames by them. */

#include "emulator/steering/steering.h"

#include <netinet/in.h>

enum {
    MAX_SPECS = 10,
    MAX_PRIORITY = 6,
    MAX_FLOW_TAG = 0xffff,
    MAX_FILTER_BYTES = sizeof(struct ib_uverbs_flow_ipv6_filter),
};

/* A kind of filter: which frames have its header, and where a parsed frame keeps that. */
#define HEADER(member) offsetof(struct frame, member), sizeof(((struct frame *)0)->member)
static const struct filter_type {
    const char *name;
    uint32_t spec_type;
    uint16_t ether_type;
    uint8_t protocol;
    size_t offset, size;
} filter_types[] = {
    {"eth", IBV_FLOW_SPEC_ETH, 0, 0, HEADER(eth)},
    {"ipv4", IBV_FLOW_SPEC_IPV4, ETHERTYPE_IP, 0, HEADER(ipv4)},
    {"ipv6", IBV_FLOW_SPEC_IPV6, ETHERTYPE_IPV6, 0, HEADER(ipv6)},
    {"tcp", IBV_FLOW_SPEC_TCP, 0, IPPROTO_TCP, HEADER(ports)},
    {"udp", IBV_FLOW_SPEC_UDP, 0, IPPROTO_UDP, HEADER(ports)},
};

struct filter {
    const struct filter_type *type;
    uint8_t value[MAX_FILTER_BYTES], mask[MAX_FILTER_BYTES];
};

struct flow {
    struct object object;
    struct qp *qp;
    enum ibv_flow_attr_type type;
    uint16_t priority;
    bool dont_trap, drop;
    uint32_t tag;
    struct filter filters[MAX_SPECS];
    unsigned filter_count;
    uint64_t packets;
};

static void dump_flow(const struct object *object, json_object *to)
{
    static const char *const types[] = {"normal", "all_default", "mc_default", "sniffer"};
    const struct flow *flow = (const struct flow *)object;
    json_object *specs = dump_array(to, "specs");

    dump_reference(to, "qp", flow->qp);
    dump_string(to, "flow_type", types[flow->type]);
    dump_number(to, "priority", flow->priority);
    dump_bool(to, "dont_trap", flow->dont_trap);
    dump_bool(to, "drop", flow->drop);
    dump_number(to, "tag", flow->tag);
    dump_number(to, "packets", flow->packets);
    for (const struct filter *f = flow->filters; f < flow->filters + flow->filter_count; f++) {
        json_object *item = dump_item(specs);

        dump_string(item, "type", f->type->name);
        dump_bytes(item, "val", f->value, f->type->size);
        dump_bytes(item, "mask", f->mask, f->type->size);
    }
}

static const struct object_type flow_type = {
    .name = "flow",
    .size = sizeof(struct flow),
    .uverbs_id = UVERBS_OBJECT_FLOW,
    .dump = dump_flow,
};

static bool filter_matches(const struct filter *filter, const struct frame *frame)
{
    const struct filter_type *type = filter->type;
    const uint8_t *header = (const uint8_t *)frame + type->offset;

    if ((type->ether_type && type->ether_type != frame->ether_type) ||
        (type->protocol && type->protocol != frame->protocol))
        return false;
    for (size_t i = 0; i < type->size; i++)
        if ((header[i] ^ filter->value[i]) & filter->mask[i])
            return false;
    return true;
}

static bool flow_matches(const struct flow *flow, const struct frame *frame)
{
    if (flow->type == IBV_FLOW_ATTR_MC_DEFAULT)
        return frame->eth.dst_mac[0] & 1;
    for (unsigned i = 0; i < flow->filter_count; i++)
        if (!filter_matches(&flow->filters[i], frame))
            return false;
    return true;
}

/* Sniffers see everything first; then come normal rules by priority, and last the defaults. */
static int rank(const struct flow *flow)
{
    if (flow->type == IBV_FLOW_ATTR_SNIFFER)
        return -1;
    if (flow->type == IBV_FLOW_ATTR_NORMAL)
        return 2 * flow->priority + !flow->dont_trap;
    return 2 * (MAX_ROOT_PRIORITY + 1) + (flow->type == IBV_FLOW_ATTR_ALL_DEFAULT);
}

static int compare_flows(const void *a, const void *b)
{
    const struct flow *first = a, *second = b;

    if (rank(first) != rank(second))
        return rank(first) - rank(second);
    return (int)first->object.number - (int)second->object.number;
}

static bool have_same_match(const struct flow *a, const struct flow *b)
{
    return rank(a) == rank(b) && memcmp(a->filters, b->filters, sizeof(a->filters)) == 0;
}

/* Rules with the same match are one rule with several destinations. mlx5 flows share the tables. */
void flow_steer(struct device *device, const struct packet *arrived)
{
    struct root_rule *rule = root_rule_find(device, MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_RX, arrived);
    struct frame frame = packet_frame(arrived);
    g_autoptr(GList) flows = g_list_sort(objects_of_type(device, &flow_type), compare_flows);
    const struct flow *trap = NULL;

    for (GList *link = flows; link; link = link->next) {
        struct flow *flow = link->data;

        if (rule && rank(flow) > 2 * (int)root_rule_priority(rule) + 1)
            break;
        if (trap ? !have_same_match(flow, trap) : !flow_matches(flow, &frame))
            continue;
        flow->packets++;
        if (!flow->drop)
            frame_deliver(flow->qp, &frame, flow->tag);
        if (!flow->dont_trap && flow->type != IBV_FLOW_ATTR_SNIFFER)
            trap = flow;
    }
    if (rule && !trap) {
        g_auto(packet_owned) packet = packet_copy(arrived);

        root_rule_run(rule, &packet);
    }
}

/* After its header, a filter has a value and a mask of the same size. */
static int add_spec(struct flow *flow, uint32_t type, const uint8_t *body, size_t size)
{
    if (type == IBV_FLOW_SPEC_ACTION_DROP) {
        flow->drop = true;
        return 0;
    }
    if (type == IBV_FLOW_SPEC_ACTION_TAG && size >= sizeof(flow->tag)) {
        memcpy(&flow->tag, body, sizeof(flow->tag));
        return flow->tag > MAX_FLOW_TAG ? -EINVAL : 0;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(filter_types); i++) {
        struct filter *filter = &flow->filters[flow->filter_count];

        if (filter_types[i].spec_type != type &&
            !(type == IBV_FLOW_SPEC_IPV4_EXT && filter_types[i].spec_type == IBV_FLOW_SPEC_IPV4))
            continue;
        if (size / 2 > filter_types[i].size)
            return -EINVAL;
        filter->type = &filter_types[i];
        memcpy(filter->value, body, size / 2);
        memcpy(filter->mask, body + size / 2, size / 2);
        flow->filter_count++;
        return 0;
    }
    return -EOPNOTSUPP;
}

static int add_specs(struct flow *flow, const uint8_t *specs, size_t size, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        struct ib_uverbs_flow_spec_hdr header;
        int error;

        if (size < sizeof(header))
            return -EINVAL;
        memcpy(&header, specs, sizeof(header));
        if (header.size < sizeof(header) || header.size > size)
            return -EINVAL;
        error = add_spec(flow, header.type, specs + sizeof(header), header.size - sizeof(header));
        if (error)
            return error;
        specs += header.size;
        size -= header.size;
    }
    return 0;
}

static int check_attributes(const struct ib_uverbs_flow_attr *attr)
{
    if (attr->type > IBV_FLOW_ATTR_SNIFFER || attr->port != PORT_NUMBER ||
        attr->num_of_specs > MAX_SPECS ||
        attr->flags & ~(IBV_FLOW_ATTR_FLAGS_DONT_TRAP | IBV_FLOW_ATTR_FLAGS_EGRESS) ||
        (attr->flags & IBV_FLOW_ATTR_FLAGS_DONT_TRAP && attr->type != IBV_FLOW_ATTR_NORMAL))
        return -EINVAL;
    if (attr->priority > MAX_PRIORITY)
        return -ENOMEM; /* what mlx5 says */
    return attr->flags & IBV_FLOW_ATTR_FLAGS_EGRESS ? -EOPNOTSUPP : 0;
}

static int create_flow(struct call *call)
{
    g_autofree struct ib_uverbs_create_flow *request =
        call_read_all(call, UVERBS_ATTR_CORE_IN, sizeof(*request));
    const struct ib_uverbs_flow_attr *attr = &request->flow_attr;
    struct flow *flow = call_create(call, &flow_type);
    struct ib_uverbs_create_flow_resp reply = {.flow_handle = flow->object.handle};
    int error = call_is_capable(call, CAP_NET_RAW) ? check_attributes(attr) : -EPERM;

    if (error)
        return error;
    flow->qp = object_use(flow, object_by_handle(call->context, request->qp_handle, &qp_type));
    if (!flow->qp || !qp_is(flow->qp, BIT(QP_RAW) | BIT(QP_RSS)) ||
        call_length(call, UVERBS_ATTR_CORE_IN) < sizeof(*request) + attr->size)
        return -EINVAL;
    flow->type = attr->type;
    flow->priority = attr->priority;
    flow->dont_trap = attr->flags & IBV_FLOW_ATTR_FLAGS_DONT_TRAP;
    CALL_WRITE(call, UVERBS_ATTR_CORE_OUT, reply);
    if (flow->type != IBV_FLOW_ATTR_NORMAL)
        return 0;
    return add_specs(flow, (const uint8_t *)(request + 1), attr->size, attr->num_of_specs);
}

static const struct method methods[] = {
    {"create_flow", WRITE_COMMAND, EXTENDED(IB_USER_VERBS_EX_CMD_CREATE_FLOW), .run = create_flow,
     .needs = ATTR_RAW_PACKET},
    {"destroy_flow", UVERBS_OBJECT_FLOW, UVERBS_METHOD_FLOW_DESTROY, .run = call_destroy},
    {0},
};

RD_MODULE(flow, .methods = methods);
