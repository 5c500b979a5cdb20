/* SPDX-License-Identifier: MIT */
/* The checks that the kernel would make of a call, if the device had a kernel driver. */
#include "daemon/vfio/vfio.h"

#include "common/prm/command.h"
#include "common/prm/eq.h"
#include "common/prm/function.h"
#include "protocol/value.h"

static bool is_drivers_own(unsigned int opcode)
{
    return (opcode >= PRM_OP_INIT_HCA && opcode <= PRM_OP_SET_ISSI && opcode != PRM_OP_QUERY_ISSI &&
            opcode != PRM_OP_QUERY_PAGES) ||
           opcode == PRM_OP_CREATE_EQ || opcode == PRM_OP_DESTROY_EQ ||
           opcode == PRM_OP_DEALLOC_UAR;
}

/* Every method that takes a raw command calls it "in". */
static int check_raw_command(struct rd_call *call)
{
    const struct rd_field *field = call->method->verb == RD_VERB_OTHER && call->method->params
                                       ? rd_record_find(call->method->params(), "in")
                                       : NULL;
    const struct rd_bytes *in = field ? rd_field_slot(field, call->params) : NULL;
    unsigned int opcode = in && in->data ? prm_get(in->data, PRM_IN_OPCODE) : 0;

    if (!is_drivers_own(opcode))
        return 0;
    return rd_fail_param(call->error, "in", "Command 0x%x is for the driver of %s alone.", opcode,
                         call->device->name);
}

int rd_vfio_check_call(struct rd_call *call)
{
    if (call->method->needs.feature == &rd_queries)
        return 0;

    int r = rd_session_require(call->session, RD_ADMIN, "A VFIO device", call->error);

    return r < 0 ? r : check_raw_command(call);
}
