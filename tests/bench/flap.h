/* SPDX-License-Identifier: MIT */
/* Times port events on the emulator, from the moment that it is told to raise one. */
#pragma once

#include "emulator/wire.h"
#include "tests/bench/timing.h"

#include <limits.h>

/* Long enough for everyone to be asleep again when the next event comes. */
#define FLAP_PAUSE_US 5000

static inline int begin_injection(const char *device, bool down)
{
    const char *words[] = {"inject", "event", device, down ? "port_err" : "port_active"};
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/" WIRE_SOCKET_PREFIX "control",
             (const char *)MUST(getenv(WIRE_DIR_VARIABLE)));

    int control = wire_connect(path, SOCK_STREAM);

    require(control >= 0, path);
    for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
        require(wire_send(control, words[i], strlen(words[i]) + 1, NULL, 0) >= 0, "inject");
    return control;
}

/*
 * Prints how long `await_event` waited for each event. The link itself stays up, since rewriting
 * the emulator's sysfs would take far longer than what is measured.
 */
static inline void time_flaps(const char *device, size_t flaps, void (*await_event)(void *data),
                              void *data)
{
    for (size_t i = 0; i < 2 * flaps; i++) {
        int control = begin_injection(device, i % 2 == 0);
        char status;

        usleep(FLAP_PAUSE_US);

        double start = now();

        /* The end of the request is what the emulator acts on. */
        shutdown(control, SHUT_WR);
        await_event(data);
        printf("%.9f\n", now() - start);
        require(read(control, &status, 1) == 1 && status == '0', "inject");
        close(control);
    }
}
