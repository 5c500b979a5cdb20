/* SPDX-License-Identifier: MIT */
/*
 * Builds the pipeline of test_direct_rules.py with libmlx5 alone, and prints the domain's dump.
 * It spells out the bytes of its matches, so that it shares no layout with the daemon.
 */
#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MUST(pointer) must(pointer, #pointer)
#define ACTIONS(...) \
    (struct mlx5dv_dr_action *[]) \
    { \
        __VA_ARGS__, NULL \
    }

enum {
    OUTER = 1,
    MISC = 2,
    INNER = 4
};

/* Where things are, in bytes. */
enum {
    DST_MAC = 8,
    VLAN_TCI = 14,
    PROTOCOL = 16,
    IP_VERSION = 18, /* bits 1 to 4; bit 7 says that there is a VLAN tag */
    TCP_FLAGS = 19,
    TCP_DPORT = 22,
    UDP_DPORT = 30,
    SRC_IPV6 = 32,
    DST_IPV4 = 60,
    VXLAN_VNI = 64 + 20,
    INNER_DST_MAC = 128 + DST_MAC,
    MATCH_BYTES = 192,
};

typedef uint8_t match[MATCH_BYTES];

static void *must(void *pointer, const char *what)
{
    if (!pointer) {
        perror(what);
        _exit(1);
    }
    return pointer;
}

static struct mlx5dv_flow_match_parameters *parameters(const match bytes)
{
    struct mlx5dv_flow_match_parameters *result = MUST(malloc(sizeof(*result) + MATCH_BYTES));

    result->match_sz = MATCH_BYTES;
    memcpy(result->match_buf, bytes, MATCH_BYTES);
    return result;
}

static struct mlx5dv_dr_matcher *matcher(struct mlx5dv_dr_table *table, uint16_t priority,
                                         uint8_t criteria, const match mask)
{
    return MUST(mlx5dv_dr_matcher_create(table, priority, criteria, parameters(mask)));
}

static void rule(struct mlx5dv_dr_matcher *under, const match value,
                 struct mlx5dv_dr_action **actions)
{
    size_t count = 0;

    while (actions[count])
        count++;
    MUST(mlx5dv_dr_rule_create(under, parameters(value), count, actions));
}

static struct ibv_qp *raw_qp(struct ibv_context *context)
{
    struct ibv_cq *cq = MUST(ibv_create_cq(context, 16, NULL, NULL, 0));
    struct ibv_qp_init_attr attr = {
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RAW_PACKET};

    return MUST(ibv_create_qp(MUST(ibv_alloc_pd(context)), &attr));
}

static struct mlx5dv_devx_obj *flow_counter(struct ibv_context *context)
{
    uint8_t in[16] = {0x09, 0x39}, out[16];

    return MUST(mlx5dv_devx_obj_create(context, in, sizeof(in), out, sizeof(out)));
}

int main(void)
{
    struct ibv_device **devices = MUST(ibv_get_device_list(NULL));
    struct ibv_context *context = MUST(ibv_open_device(MUST(devices[0])));
    struct mlx5dv_dr_action *deliver = MUST(mlx5dv_dr_action_create_dest_ibv_qp(raw_qp(context)));
    struct mlx5dv_dr_action *count =
        MUST(mlx5dv_dr_action_create_flow_counter(flow_counter(context), 0));
    struct mlx5dv_dr_domain *domain =
        MUST(mlx5dv_dr_domain_create(context, MLX5DV_DR_DOMAIN_TYPE_NIC_RX));
    struct mlx5dv_dr_table *first = MUST(mlx5dv_dr_table_create(domain, 1));
    struct mlx5dv_dr_table *second = MUST(mlx5dv_dr_table_create(domain, 2));
    struct mlx5dv_dr_table *third = MUST(mlx5dv_dr_table_create(domain, 3));
    struct mlx5dv_dr_action *to_second = MUST(mlx5dv_dr_action_create_dest_table(second));
    struct mlx5dv_dr_action *to_third = MUST(mlx5dv_dr_action_create_dest_table(third));
    struct mlx5dv_dr_action *drop = MUST(mlx5dv_dr_action_create_drop());
    struct mlx5dv_dr_action *pop = MUST(mlx5dv_dr_action_create_pop_vlan());
    struct mlx5dv_dr_action *tag = MUST(mlx5dv_dr_action_create_tag(0x1234));
    struct mlx5dv_dr_action *decap = MUST(mlx5dv_dr_action_create_packet_reformat(
        domain, 0, MLX5DV_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TUNNEL_TO_L2, 0, NULL));
    __be64 set_ttl = htobe64(0x100a000800000009);
    struct mlx5dv_dr_action *rewrite =
        MUST(mlx5dv_dr_action_create_modify_header(domain, 0, sizeof(set_ttl), &set_ttl));
    struct mlx5dv_dr_matcher *current;

    /* clang-format off */
    current = matcher(first, 0, OUTER, (match){[VLAN_TCI] = 0x0f, 0xff, [IP_VERSION] = 0x80});
    rule(current, (match){[VLAN_TCI] = 0, 100, [IP_VERSION] = 0x80}, ACTIONS(pop, to_second));

    current = matcher(first, 1, MISC | INNER,
                      (match){[VXLAN_VNI] = 255, 255, 255,
                              [INNER_DST_MAC] = 255, 255, 255, 255, 255, 255});
    rule(current, (match){[VXLAN_VNI] = 0, 0x13, 0x88, [INNER_DST_MAC] = 2, 0, 0, 0, 0, 7},
         ACTIONS(decap, to_second));

    current = matcher(second, 0, OUTER,
                      (match){[PROTOCOL] = 255, [IP_VERSION] = 4 << 1, [UDP_DPORT] = 255, 255,
                              [DST_IPV4] = 255, 255, 255, 0});
    rule(current, (match){[PROTOCOL] = 17, [IP_VERSION] = 4 << 1, [UDP_DPORT] = 0x12, 0xb7,
                          [DST_IPV4] = 10, 0, 0, 0}, ACTIONS(rewrite, count, to_third));
    rule(current, (match){[PROTOCOL] = 17, [IP_VERSION] = 4 << 1, [UDP_DPORT] = 0, 53,
                          [DST_IPV4] = 10, 0, 1, 0}, ACTIONS(drop));

    current = matcher(third, 7, OUTER,
                      (match){[PROTOCOL] = 255, [IP_VERSION] = 6 << 1, [TCP_FLAGS] = 0x12,
                              [TCP_DPORT] = 255, 255, [SRC_IPV6] = 255, 255, 255, 240});
    rule(current, (match){[PROTOCOL] = 6, [IP_VERSION] = 6 << 1, [TCP_FLAGS] = 2, [TCP_DPORT] = 0, 22,
                          [SRC_IPV6] = 0xfd, 0, 0, 0x10}, ACTIONS(count, drop));

    current = matcher(third, 9, 0, (match){0});
    rule(current, (match){0}, ACTIONS(tag, deliver));
    /* clang-format on */

    /* Leaves everything to the kernel, and past the leak checker. */
    _exit(mlx5dv_dump_dr_domain(stdout, domain) != 0 || fflush(stdout) != 0);
}
