/* SPDX-License-Identifier: MIT */
/* A firmware command's refusal as an error. */
#include "daemon/mlx5/mailbox.h"

#include "daemon/device/device.h"

static const struct rd_name statuses[] = {
    {"internal_error", PRM_STATUS_INTERNAL_ERROR},
    {"bad_opcode", PRM_STATUS_BAD_OPCODE},
    {"bad_parameter", PRM_STATUS_BAD_PARAMETER},
    {"bad_system_state", PRM_STATUS_BAD_SYSTEM_STATE},
    {"bad_resource", PRM_STATUS_BAD_RESOURCE},
    {"resource_busy", PRM_STATUS_RESOURCE_BUSY},
    {"exceeds_limit", PRM_STATUS_EXCEEDS_LIMIT},
    {"bad_resource_state", PRM_STATUS_BAD_RESOURCE_STATE},
    {"bad_index", PRM_STATUS_BAD_INDEX},
    {"no_resources", PRM_STATUS_NO_RESOURCES},
    {"bad_qp_state", PRM_STATUS_BAD_QP_STATE},
    {"bad_packet", PRM_STATUS_BAD_PACKET},
    {"too_many_cqes", PRM_STATUS_TOO_MANY_CQES},
    {"bad_input_length", PRM_STATUS_BAD_INPUT_LENGTH},
    {"bad_output_length", PRM_STATUS_BAD_OUTPUT_LENGTH},
    {0},
};

const char *rd_firmware_status_name(uint8_t status)
{
    const char *name = rd_name_of(statuses, status);

    return name ? name : "unknown";
}

int rd_explain_outbox(struct rd_call *call, int r, const void *inbox, const void *outbox)
{
    /* After any other failure, nothing has been written to the outbox. */
    if (r != -EREMOTEIO)
        return r;

    struct rd_error_data *data = &call->error->data;
    unsigned int opcode = prm_get(inbox, PRM_IN_OPCODE), status = prm_get(outbox, PRM_OUT_STATUS);
    uint32_t syndrome = prm_get(outbox, PRM_OUT_SYNDROME);
    const char *name = rd_firmware_status_name(status);

    rd_fail(call->error, EREMOTEIO,
            "The firmware of %s refused command 0x%x with status 0x%x (%s) and syndrome 0x%x.",
            call->device->name, opcode, status, name, syndrome);
    RD_SET(data, status, status);
    RD_SET(data, status_name, g_strdup(name));
    RD_SET(data, syndrome, syndrome);
    return r;
}
