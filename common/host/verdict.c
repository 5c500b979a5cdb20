/* SPDX-License-Identifier: MIT */
/* What judging a host gives. */
#include "common/host/verdict.h"

void rd_verdict_add(struct rd_judgement *judgement, enum rd_verdict_kind kind,
                    const struct rd_host_device *device, const struct rd_host_port *port,
                    const char *format, ...)
{
    struct rd_verdict verdict = {.kind = kind, .device = device, .port = port};
    va_list arguments;

    RD_EACH_OF (rd_verdict, earlier, judgement->verdicts) {
        if (device && earlier->kind == kind && earlier->device == device && earlier->port == port)
            return;
    }
    va_start(arguments, format);
    verdict.cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_array_append_val(judgement->verdicts, verdict);
}

static void clear_verdict(void *verdict)
{
    g_free(((struct rd_verdict *)verdict)->cause);
}

void rd_judgement_init(struct rd_judgement *judgement)
{
    *judgement = (struct rd_judgement){
        .verdicts = g_array_new(FALSE, FALSE, sizeof(struct rd_verdict)),
        .ports = g_array_new(FALSE, FALSE, sizeof(struct rd_judged_port)),
        .tallies = g_array_new(FALSE, FALSE, sizeof(struct rd_tally_of_ports)),
    };
    g_array_set_clear_func(judgement->verdicts, clear_verdict);
}

void rd_judgement_clear(struct rd_judgement *judgement)
{
    g_clear_pointer(&judgement->verdicts, g_array_unref);
    g_clear_pointer(&judgement->ports, g_array_unref);
    g_clear_pointer(&judgement->tallies, g_array_unref);
}
