/* SPDX-License-Identifier: MIT */
/* Asks every device and the daemon at once, under one time limit, and has the answers checked. */
#include "client/rdmactl/doctor/exam.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "client/rdmactl/doctor/facts.h"
#include "client/rdmactl/doctor/probe.h"
#include "client/rdmad.h"

/* From the daemon's last poll, since a fresh one would wait for any stalled device. */
static json_object *daemon_facts(const void *socket)
{
    json_object *facts = json_object_new_object();
    struct rdmad_reply *reply = NULL;
    struct rdmad *client;
    int r = rdmad_connect(socket, &client);

    if (r == 0) {
        rdmad_set_timeout(client, -1);
        r = rdmad_call(client, "port.health", json_tokener_parse("{\"cached\": true}"), &reply);
    }
    if (r == 0) {
        json_object_object_add(facts, "health", json_object_get(rdmad_reply_result(reply)));
        g_clear_pointer(&reply, rdmad_reply_free);
        r = rdmad_call(client, "daemon.status", NULL, &reply);
    }
    if (r == 0)
        json_object_object_add(facts, "status", json_object_get(rdmad_reply_result(reply)));
    else
        put_text(facts, "problem", rdmad_strerror(r, reply));
    rdmad_reply_free(reply);
    rdmad_close(client);
    return facts;
}

static void hear_daemon(struct exam *exam, struct probe *probe, int64_t deadline,
                        const char *socket)
{
    g_autoptr(json_object) facts = NULL;
    int r = probe_finish(probe, deadline, &facts);

    exam->health = json_object_get(member(facts, "health"));
    check_stored(exam, member(facts, "status"));
    if (r == -ETIMEDOUT)
        findings_add(&exam->findings, FINDING_daemon_stalled, THE_HOST,
                     SAY("rdmad did not answer within %g s, so the ports' past is unknown.",
                         exam->timeout_seconds),
                     SAY("See 'journalctl -u rdmad'."));
    else if (!exam->health)
        findings_add(&exam->findings, FINDING_no_daemon, THE_HOST,
                     SAY("Flaps, lost speed and vanished devices go unnoticed without rdmad at %s "
                         "(%s).",
                         socket, r < 0 ? strerror(-r) : member_text(facts, "problem")),
                     SAY("Run 'systemctl enable --now rdmad.service'."));
}

static void explain_silence(struct exam *exam, const char *device, int status)
{
    struct subject subject = {.device = device};

    exam->is_incomplete = true;
    if (status == -ETIMEDOUT)
        findings_add(&exam->findings, FINDING_device_stalled, subject,
                     SAY("It did not answer within %g s.", exam->timeout_seconds),
                     SAY("Look in 'dmesg' for firmware commands that timed out, and reset the "
                         "device or reboot. On a host that is only busy, raise --timeout."));
    else
        findings_add(&exam->findings, FINDING_device_unusable, subject,
                     SAY("The process that examined it died."),
                     SAY("Check that libibverbs and its providers are of one release, and see "
                         "'dmesg'."));
}

static void hear_device(struct exam *exam, struct probe *probe, int64_t deadline, const char *name)
{
    g_autoptr(json_object) facts = NULL;
    int r = probe_finish(probe, deadline, &facts);

    if (r < 0) {
        explain_silence(exam, name, r);
        return;
    }
    check_access(exam, name, facts);
    EACH_ITEM (port, member(facts, "ports")) {
        if (!is_wanted(exam, subject_of(port.value)))
            continue;
        json_object_array_add(exam->ports, json_object_get(port.value));
        check_port(exam, port.value, member(facts, "pcie"));
        check_history(exam, port.value);
    }
}

static GPtrArray *wanted_devices(const struct exam *exam)
{
    g_autofree char *class = sysfs_path("class/infiniband");
    GPtrArray *names = folder_names(class);

    for (guint i = names->len; i-- > 0;)
        if (!is_wanted(exam, (struct subject){.device = names->pdata[i]}))
            g_ptr_array_remove_index(names, i);
    return names;
}

int exam_run(struct exam *exam, const char *socket)
{
    int64_t deadline = g_get_monotonic_time() + (int64_t)(exam->timeout_seconds * G_USEC_PER_SEC);
    g_autoptr(GPtrArray) devices = wanted_devices(exam);
    g_autofree struct probe *probes = g_new0(struct probe, devices->len);
    struct probe daemon;

    /* If it was inherited as ignored, a child's id could pass to another before we signal it. */
    signal(SIGCHLD, SIG_DFL);

    int r = probe_start(&daemon, daemon_facts, socket);

    for (guint i = 0; r == 0 && i < devices->len; i++)
        r = probe_start(&probes[i], device_facts,
                        &(struct device_question){devices->pdata[i], exam->watch_seconds});
    if (r < 0)
        return r; /* those that started die with this process */

    hear_daemon(exam, &daemon, deadline, socket);
    for (guint i = 0; i < devices->len; i++)
        hear_device(exam, &probes[i], deadline, devices->pdata[i]);
    check_wanted_devices(exam, devices);
    check_inventory(exam, devices);
    check_memlock(exam);
    recommend(exam);
    return 0;
}
