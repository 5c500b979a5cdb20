/* SPDX-License-Identifier: MIT */
/* qp.set_rate_limit, and the pacing parameters that it shares with the pp kind. */
#include "daemon/device/device.h"
#include "daemon/mlx5/qos/pacing.h"
#include "daemon/verbs/qp.h"

#define RATE_LIMIT(X) \
    RD_QP_TARGET(X) \
    X(RATE, rate_limit, "Most it may send; 0: no limit", .unit = "kbit/s", .required = true) \
    RD_BURST(X)
RD_PARAMS(qp_rate_limit, RATE_LIMIT);

int rd_check_pacing(struct rd_call *call, uint32_t rate_limit)
{
    const struct ibv_packet_pacing_caps *caps = &call->device->info->attr.packet_pacing_caps;

    if (caps->qp_rate_limit_max == 0)
        return rd_unsupported(call, RD_PACING);
    if (rate_limit == 0 || rate_limit >= caps->qp_rate_limit_min)
        return rd_check_limit(call, "rate_limit", rate_limit, "qp_rate_limit_max",
                              caps->qp_rate_limit_max);
    rd_fail_param(call->error, "rate_limit",
                  "\"rate_limit\" is %u, and the qp_rate_limit_min of %s is %u.", rate_limit,
                  call->device->name, caps->qp_rate_limit_min);
    return rd_error_limit(call->error, "qp_rate_limit_min");
}

static int check(struct rd_call *call)
{
    const struct qp_rate_limit *p = RD_PARAMS_OF(call, qp_rate_limit);

    if (!p->rate_limit && (p->max_burst_sz || p->typical_pkt_sz))
        return rd_fail_param(call->error, p->max_burst_sz ? "max_burst_sz" : "typical_pkt_sz",
                             "Burst and packet sizes need a \"rate_limit\" above 0.");

    int r = rd_qp_check_role(call);

    return r < 0 ? r : rd_check_pacing(call, p->rate_limit);
}

static int refuse_type(struct rd_call *call)
{
    g_autofree char *feature =
        g_strdup_printf(RD_PACING " on QPs of type %s", rd_qp_type_name(call->object));

    rd_unsupported(call, feature);
    return rd_error_hint(call->error, "A sched_leaf with \"max_avg_bw\" caps RC, UC and UD QPs.");
}

static int set_rate_limit(struct rd_call *call)
{
    const struct qp_rate_limit *p = RD_PARAMS_OF(call, qp_rate_limit);
    uint32_t types = call->device->info->attr.packet_pacing_caps.supported_qpts;
    struct ibv_qp *qp = RD_HW_OF(call->object, ibv_qp);
    struct ibv_qp_rate_limit_attr attr = {
        .rate_limit = p->rate_limit,
        .max_burst_sz = p->max_burst_sz,
        .typical_pkt_sz = p->typical_pkt_sz,
    };

    if (qp->qp_type >= 32 || !(types >> qp->qp_type & 1))
        return refuse_type(call);
    if (qp->state != IBV_QPS_RTS)
        return rd_fail(call->error, EINVAL, "%s is in state %s, and can be paced only in rts.",
                       call->object->id, rd_name_of(rd_qp_states, qp->state));
    return rd_name_feature(call, rd_status(ibv_modify_qp_rate_limit(qp, &attr)), RD_PACING);
}

/* No query gives the old limit back, so it cannot be undone. */
static const struct rd_method methods[] = {
    {"qp.set_rate_limit", "Pace one QP by rate and burst size", qp_rate_limit_record,
     .effect = RD_CHANGES_TARGET, .check = check, .run = set_rate_limit},
    {0},
};

RD_MODULE(qp_rate, .methods = methods);
