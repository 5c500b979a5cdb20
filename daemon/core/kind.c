/* SPDX-License-Identifier: MIT */
/* Errors that many kinds give. */
#include "daemon/core/kind.h"

#include "daemon/core/device.h"

#include <inttypes.h>

int rd_unsupported(struct rd_call *call, const char *feature)
{
    return rd_fail(call->error, EOPNOTSUPP, "%s does not support %s.", call->device->name, feature);
}

int rd_name_feature(struct rd_call *call, int r, const char *feature)
{
    if (r == -EOPNOTSUPP || r == -EPROTONOSUPPORT || r == -ENOSYS)
        return rd_unsupported(call, feature);
    return r;
}

int rd_check_limit(struct rd_call *call, const char *field, uint64_t value, const char *limit_name,
                   uint64_t limit)
{
    if (value <= limit)
        return 0;
    rd_fail_param(call->error, field, "\"%s\" is %" PRIu64 ", and the %s of %s is %" PRIu64 ".",
                  field, value, limit_name, call->device->name, limit);
    return rd_error_limit(call->error, limit_name);
}

int rd_call_reserve(struct rd_call *call, struct rd_charge charge, uint64_t amount)
{
    int r = rd_charge_set(&charge, call->session->role, amount, call->error);

    if (r == 0)
        call->reserved = g_slist_prepend(call->reserved, g_memdup2(&charge, sizeof(charge)));
    return r;
}
