/* SPDX-License-Identifier: MIT */
/*
 * What the daemon is asked to do, done with the libraries alone on the first device.
 *
 *     direct pd-cycles COUNT   seconds for one allocation and deallocation of a PD
 *     direct pd-bytes COUNT    resident bytes for each PD
 *     direct qps COUNT         seconds to create that many RC QPs
 *     direct rules COUNT       seconds to create that many steering rules
 *     direct flaps COUNT       seconds for each port event to arrive
 */
#include "tests/bench/flap.h"

#include <arpa/inet.h>
#include <infiniband/mlx5dv.h>

/* Places in the firmware's match, in bytes. */
enum {
    IP_VERSION = 18, /* bits 1 to 4 */
    DST_IPV4 = 60,
    MATCH_BYTES = 192,
};

#define MATCH_OUTER_HEADERS 1
#define FIRST_ADDRESS 0x0a000000

static struct ibv_context *context;

static void time_pd_cycles(size_t count)
{
    double start = now();

    for (size_t i = 0; i < count; i++)
        require(ibv_dealloc_pd(MUST(ibv_alloc_pd(context))) == 0, "ibv_dealloc_pd");
    printf("%.9f\n", (now() - start) / (double)count);
}

static double resident_bytes(void)
{
    FILE *file = MUST(fopen("/proc/self/statm", "re"));
    char line[200];

    MUST(fgets(line, sizeof(line), file));
    fclose(file);
    return strtod(MUST(strchr(line, ' ')), NULL) * (double)sysconf(_SC_PAGESIZE);
}

static void weigh_pds(size_t count)
{
    double before = resident_bytes();

    for (size_t i = 0; i < count; i++)
        MUST(ibv_alloc_pd(context));
    printf("%.1f\n", (resident_bytes() - before) / (double)count);
}

static void time_qps(size_t count)
{
    struct ibv_pd *pd = MUST(ibv_alloc_pd(context));
    struct ibv_cq *cq = MUST(ibv_create_cq(context, 256, NULL, NULL, 0));
    double start = now();

    for (size_t i = 0; i < count; i++) {
        struct ibv_qp_init_attr attr = {
            .send_cq = cq, .recv_cq = cq, .cap = {16, 16, 1, 1, 0}, .qp_type = IBV_QPT_RC};

        MUST(ibv_create_qp(pd, &attr));
    }
    printf("%.9f\n", now() - start);
}

static void set_match(struct mlx5dv_flow_match_parameters *match, uint8_t version, uint32_t address)
{
    uint32_t big_endian = htonl(address);

    match->match_sz = MATCH_BYTES;
    ((uint8_t *)match->match_buf)[IP_VERSION] = version << 1;
    memcpy((uint8_t *)match->match_buf + DST_IPV4, &big_endian, sizeof(big_endian));
}

static void time_rules(size_t count)
{
    struct mlx5dv_flow_match_parameters *match = MUST(calloc(1, sizeof(*match) + MATCH_BYTES));
    struct mlx5dv_dr_action *drop = MUST(mlx5dv_dr_action_create_drop());
    struct mlx5dv_dr_domain *domain =
        MUST(mlx5dv_dr_domain_create(context, MLX5DV_DR_DOMAIN_TYPE_NIC_RX));
    struct mlx5dv_dr_table *table = MUST(mlx5dv_dr_table_create(domain, 1));

    set_match(match, 4, UINT32_MAX);

    struct mlx5dv_dr_matcher *matcher =
        MUST(mlx5dv_dr_matcher_create(table, 0, MATCH_OUTER_HEADERS, match));
    double start = now();

    for (size_t i = 0; i < count; i++) {
        set_match(match, 4, FIRST_ADDRESS + i);
        MUST(mlx5dv_dr_rule_create(matcher, match, 1, &drop));
    }
    printf("%.9f\n", now() - start);
    free(match);
}

static void await_port_event(void *unused __attribute__((unused)))
{
    struct ibv_async_event event;

    do {
        require(ibv_get_async_event(context, &event) == 0, "ibv_get_async_event");
        ibv_ack_async_event(&event);
    } while (event.event_type != IBV_EVENT_PORT_ERR && event.event_type != IBV_EVENT_PORT_ACTIVE);
}

static void time_port_events(size_t count)
{
    time_flaps(ibv_get_device_name(context->device), count, await_port_event, NULL);
}

static const struct {
    const char *name;
    void (*run)(size_t count);
} modes[] = {
    {"pd-cycles", time_pd_cycles}, {"pd-bytes", weigh_pds},     {"qps", time_qps},
    {"rules", time_rules},         {"flaps", time_port_events},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 3 && i < sizeof(modes) / sizeof(*modes); i++) {
        if (strcmp(argv[1], modes[i].name) != 0)
            continue;

        struct ibv_device **devices = MUST(ibv_get_device_list(NULL));

        context = MUST(ibv_open_device(MUST(devices[0])));
        modes[i].run(count_of(argv[2]));
        /* Ending the process frees what it made, and far sooner than one call for each. */
        _exit(fflush(stdout) != 0);
    }
    fputs("usage: direct pd-cycles|pd-bytes|qps|rules|flaps COUNT\n", stderr);
    return 2;
}
