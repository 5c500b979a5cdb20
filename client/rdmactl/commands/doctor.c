/* SPDX-License-Identifier: MIT */
/* rdmactl doctor: its options and its exit status. The checks are in doctor/. */
#include <string.h>

#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/doctor/exam.h"
#include "client/rdmactl/output/render.h"
#include "client/rdmactl/session/remote.h"
#include "protocol/format.h"

#define DEFAULT_TIMEOUT 10.0
#define MAX_TIMEOUT 3600.0
#define DEFAULT_WATCH 1.0

static const enum exit_status statuses[] = {
    [SEVERITY_NOTE] = EXIT_OK,
    [SEVERITY_WARNING] = EXIT_WARNING,
    [SEVERITY_FAILURE] = EXIT_REFUSED,
};

static double seconds_or(json_object *given, double otherwise)
{
    return given ? json_object_get_double(given) : otherwise;
}

static int read_times(json_object *options, struct exam *exam)
{
    exam->timeout_seconds = seconds_or(member(options, "timeout"), DEFAULT_TIMEOUT);
    exam->watch_seconds =
        seconds_or(member(options, "watch"), MIN(DEFAULT_WATCH, exam->timeout_seconds / 2));
    if (!(exam->timeout_seconds > 0 && exam->timeout_seconds <= MAX_TIMEOUT))
        return usage_error("--timeout must be above 0, and at most %g seconds.", MAX_TIMEOUT);
    if (!(exam->watch_seconds >= 0 && exam->watch_seconds < exam->timeout_seconds))
        return usage_error("--watch must be from 0 to below the --timeout of %g seconds.",
                           exam->timeout_seconds);
    return EXIT_OK;
}

static int read_expectations(json_object *options, struct exam *exam)
{
    const char *rate = member_text(options, "expect_rate");
    const char *memlock = member_text(options, "expect_memlock");

    exam->expected_ports = member_number(options, "expect_ports");
    exam->has_expected_memlock = memlock != NULL;
    if (member(options, "expect_ports") && exam->expected_ports < 1)
        return usage_error("--expect-ports must be at least 1.");
    /* A bare 400 would be Mbit/s, as everywhere else, and so a check that never fails. */
    if (rate && (!g_ascii_isalpha(rate[MAX(strlen(rate), 1) - 1]) ||
                 !rd_parse_rate(rate, "Mbit/s", &exam->expected_mbps)))
        return usage_error("--expect-rate takes a rate with its unit, such as 400Gbit, not '%s'.",
                           rate);
    if (memlock && strcmp(memlock, "unlimited") == 0)
        exam->expected_memlock = UINT64_MAX;
    else if (memlock && !rd_parse_size(memlock, &exam->expected_memlock))
        return usage_error("--expect-memlock takes a size such as 64GiB, or unlimited, not '%s'.",
                           memlock);
    return EXIT_OK;
}

static int read_lists(json_object *options, struct exam *exam)
{
    exam->wanted = member(options, "devices");
    if (exam->wanted && length_of(exam->wanted) == 0)
        return usage_error("The list of devices is empty.");
    EACH_ITEM (wanted, exam->wanted) {
        const char *text = wanted.value ? json_object_get_string(wanted.value) : "";
        uint32_t port;
        g_autofree char *name = parse_wanted(text, &port);

        if (!name)
            return usage_error("'%s' is not DEVICE or DEVICE/PORT.", text);
    }
    EACH_ITEM (id, member(options, "ignore"))
        if (!json_object_is_type(id.value, json_type_string))
            return usage_error("--ignore takes the ids of findings, not %s.", json_text(id.value));
    return EXIT_OK;
}

/* The checks are about the process that makes them, so the other host's rdmactl has to. */
static int run_on_host(struct session *session, json_object *options)
{
    g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);

    EACH_MEMBER (option, options)
        g_ptr_array_add(words, SAY("--%s=%s", option.key, json_object_get_string(option.value)));
    g_ptr_array_add(words, NULL);
    return remote_run(session, "doctor", (char **)words->pdata);
}

static int report(const struct session *session, const struct exam *exam, bool only_environment)
{
    g_autoptr(json_object) whole = exam_to_json(exam);

    if (session->json)
        render_json(only_environment ? exam->environment : whole);
    else if (only_environment)
        print_environment(exam);
    else
        print_exam(exam);
    if (only_environment && findings_worst(&exam->findings) != SEVERITY_NOTE)
        fail(EXIT_REFUSED, "There are problems, which 'rdmactl doctor' explains without --env.");
    return (int)statuses[findings_worst(&exam->findings)];
}

static int run(struct session *session, json_object *options)
{
    struct exam exam = {0};

    if (read_times(options, &exam) || read_expectations(options, &exam) ||
        read_lists(options, &exam))
        return EXIT_USAGE;
    if (session->host)
        return run_on_host(session, options);

    g_autoptr(json_object) ports = json_object_new_array();
    g_autoptr(json_object) environment = json_object_new_object();

    exam.ports = ports;
    exam.environment = environment;
    findings_init(&exam.findings, member(options, "ignore"));

    int r = exam_run(&exam, session->socket);
    int status = r < 0 ? fail(EXIT_REFUSED, "Cannot start the checks: %s.", strerror(-r))
                       : report(session, &exam, member_true(options, "env"));

    json_object_put(exam.health);
    findings_clear(&exam.findings);
    return status;
}

/* json-c takes the comma after the last. */
#define QUOTED_ID(id, severity) "\"" #id "\","

/* clang-format off */
static const char fields[] = JSON_TEXT({
    "properties": {
        "devices": {"x-type": "list", "items": {"x-type": "device"},
                    "description": "Only these, each as DEVICE or DEVICE/PORT. They must be up"},
        "expect_ports": {"x-type": "int",
                         "description": "At least this many ports must work"},
        "expect_rate": {"x-type": "rate",
                        "description": "The least rate of those, or else of all, such as 400Gbit"},
        "expect_memlock": {"x-type": "size",
                           "description": "The least memlock limit, or unlimited"},
        "timeout": {"x-type": "double", "description": "Seconds for all checks. Default: 10"},
        "watch": {"x-type": "double",
                  "description": "Seconds for which to watch the error counters. Default: 1"},
        "env": {"x-type": "bool", "description": "Print only the variables for NCCL and UCX"},
        "ignore": {"x-type": "list", "description": "Leave these findings out",
                   "items": {"x-type": "enum", "enum":) "[" FINDINGS(QUOTED_ID) "]" JSON_TEXT(}}
    }
});
/* clang-format on */

COMMAND(doctor) = {
    .name = "doctor",
    .summary = "Find what would make RDMA jobs fail, and how to fix it",
    .options = fields,
    .positional = {"devices"},
    .run = run,
};
