/* SPDX-License-Identifier: MIT */
/* rdmactl mesh: tries the paths among many hosts, round by round. */
#include <unistd.h>

#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/doctor/report.h"
#include "client/rdmactl/mesh/matrix.h"
#include "client/rdmactl/mesh/schedule.h"
#include "client/rdmactl/output/render.h"
#include "client/rdmactl/ping/report.h"
#include "client/rdmactl/session/remote.h"

/* A port's labels are shared out among its paths, each of which has its own. */
#define FLOWS_PER_PORT 64
#define MIN_FLOWS 4

/* So are its timed requests, which go one at a time. A median of three still ignores a slow one. */
#define ROUND_TRIPS_PER_PORT 45
#define MIN_ROUND_TRIPS 3

/* From here on, a port sends enough over all its paths with half the probes on each. */
#define MANY_ROUNDS 15

/* One line on a terminal, which the next replaces. NULL erases it. Takes over the text. */
static void show_progress(char *text)
{
    if (isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0)
        fprintf(stderr, "\r\033[K%s", text ?: "");
    g_free(text);
}

static void run_rounds(struct survey *survey, const GPtrArray *present,
                       const struct schedule *schedule)
{
    unsigned int faulty = 0;

    for (unsigned int round = 0; round < schedule->rounds; round++) {
        guint first = survey->paths->len;

        show_progress(SAY("Round %u of %u: %u paths tried, %u with a fault", round + 1,
                          schedule->rounds, first, faulty));
        for (unsigned int host = 0; host < present->len; host++) {
            unsigned int partner = schedule_partner(schedule, round, host);

            if (host < partner)
                survey_pair_hosts(survey, present->pdata[host], present->pdata[partner]);
        }
        survey_run(survey);
        for (guint i = first; i < survey->paths->len; i++)
            faulty += path_worst(survey->paths->pdata[i]) != PATH_ok;
    }
}

static int conclude(const struct session *session, const struct survey *survey, bool is_sampled)
{
    struct report report;

    report_init(&report, survey);
    if (session->json) {
        g_autoptr(json_object) whole = report_to_json(&report);

        json_object_object_add(whole, "sampled", json_object_new_boolean(is_sampled));
        render_json(whole);
    } else {
        report_print_findings(&report);
        matrix_print(survey);
        if (is_sampled)
            printf("Each host was tried against up to %d others. --full tries all pairs.\n",
                   SAMPLED_ROUNDS);
        if (survey->plan.has_bandwidth_step)
            report_print_paths(&report);
    }
    report_clear(&report);
    return (int)exit_status_of(report.worst);
}

static int run(struct session *session, json_object *options)
{
    g_autoptr(GPtrArray) hosts = remote_parse_hosts(member_text(options, "hosts"), "mesh");
    g_autoptr(GPtrArray) present = g_ptr_array_new();
    struct survey survey;

    if (!hosts)
        return EXIT_USAGE;
    if (hosts->len < 2)
        return usage_error("mesh needs at least two hosts. 'rdmactl ping' takes one.");
    if (survey_begin(&survey, session, hosts, options) != EXIT_OK)
        return EXIT_USAGE;
    show_progress(SAY("Logging in to %u hosts", hosts->len));
    survey_wait_for_rails(&survey);
    for (unsigned int i = 0; i < survey.host_count; i++)
        if (takes_part(&survey.hosts[i]))
            g_ptr_array_add(present, &survey.hosts[i]);

    struct schedule schedule = schedule_for(present->len, member_true(options, "full"));

    if (!member(options, "flows"))
        survey.plan.flows =
            CLAMP(FLOWS_PER_PORT / MAX(schedule.rounds, 1), MIN_FLOWS, DEFAULT_FLOWS);
    survey.plan.round_trips =
        CLAMP(ROUND_TRIPS_PER_PORT / MAX(schedule.rounds, 1), MIN_ROUND_TRIPS, ROUND_TRIPS);
    if (schedule.rounds >= MANY_ROUNDS)
        survey.plan.probes /= 2;
    run_rounds(&survey, present, &schedule);
    show_progress(NULL);

    int status = conclude(session, &survey, schedule.is_sampled);

    survey_end(&survey);
    return status;
}

#define OPTIONS(X) \
    X(STRING, hosts, "A list such as gpu[001-064], or a file", .required = true) \
    X(BOOL, full, "Try all pairs of hosts, even past 32 hosts") \
    SURVEY_OPTIONS(X)
RD_PARAMS(mesh_options, OPTIONS);

COMMAND(mesh) = {
    .name = "mesh",
    .summary = "Try the RDMA paths among many hosts, and find the one at fault",
    .params = mesh_options_record,
    .positional = {"hosts"},
    .only_reads = with_any_options,
    .run = run,
};
