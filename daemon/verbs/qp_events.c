/* SPDX-License-Identifier: MIT */
/* Following a QP whose state the device changes. */
#include "daemon/device/events.h"
#include "daemon/verbs/qp.h"
#include "daemon/verbs/state_update.h"

static const struct {
    enum ibv_event_type code;
    bool means_err;
} state_events[] = {
    {IBV_EVENT_QP_FATAL, true},
    {IBV_EVENT_QP_REQ_ERR, true},
    {IBV_EVENT_QP_ACCESS_ERR, true},
    /* These also answer a qp.modify, and may arrive after the next one. */
    {IBV_EVENT_QP_LAST_WQE_REACHED, false},
    {IBV_EVENT_SQ_DRAINED, false},
};

static void ask_device(struct rd_object *qp)
{
    rd_qp_refresh_state(qp);
}

static void on_event(const struct rd_event *event)
{
    for (size_t i = 0; i < G_N_ELEMENTS(state_events); i++) {
        struct rd_object *qp = rd_async_subject(event, state_events[i].code);

        if (!qp)
            continue;
        /* A DC target refuses a bad request, and goes on serving the other initiators. */
        if (state_events[i].means_err && qp->phase == RD_LIVE &&
            RD_SHOWN_PARAMS_OF(qp, rd_qp_params)->qp_type != RD_QPT_DCT)
            RD_SHOWN_STATE_OF(qp, rd_qp_state)->qp_state = IBV_QPS_ERR;
        rd_state_update_queue(qp, ask_device);
    }
}

RD_MODULE(qp_events, .on_event = on_event);
