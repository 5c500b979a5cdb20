/* SPDX-License-Identifier: MIT */
/* The doctor's report, for people and as JSON. */
#include "client/rdmactl/base/table.h"
#include "client/rdmactl/doctor/exam.h"
#include "client/rdmactl/doctor/facts.h"
#include "client/rdmactl/output/format.h"

static const struct {
    const char *name;
    enum style style;
} severities[] = {
    [SEVERITY_NOTE] = {"note", STYLE_DIM},
    [SEVERITY_WARNING] = {"warning", STYLE_WARNING},
    [SEVERITY_FAILURE] = {"failure", STYLE_BAD},
};

static const struct {
    const char *key;
    const char *title; /* NULL: only in JSON */
    bool is_number;
} port_fields[] = {
    {"device", "device", false},      {"port", "port", true},
    {"state", "state", false},        {"protocol", "protocol", false},
    {"rate_mbps", "rate", true},      {"active_mtu", "mtu", true},
    {"netdev", "netdev", false},      {"netdev_mtu", NULL, true},
    {"gid_index", "gid_index", true}, {"gid", NULL, false},
    {"gid_reason", NULL, false},
};

static char *format_cell(json_object *port, const char *key)
{
    if (member(port, key) && g_str_equal(key, "rate_mbps"))
        return format_link_rate(member_number(port, key));
    return g_strdup(member_text(port, key));
}

static void print_ports(json_object *ports)
{
    g_autoptr(Table) table = table_new();

    for (size_t i = 0; i < G_N_ELEMENTS(port_fields); i++)
        if (port_fields[i].title)
            table_column(table, port_fields[i].title, port_fields[i].is_number);
    EACH_ITEM (port, ports) {
        for (size_t i = 0; i < G_N_ELEMENTS(port_fields); i++) {
            const char *key = port_fields[i].key;

            if (port_fields[i].title)
                table_cell(table, style_of_word(member_text(port.value, key)),
                           format_cell(port.value, key));
        }
    }
    table_print(table, 0);
}

/* Not wrapped, so that a command can be copied and a log be searched. */
static void print_finding(const struct finding *finding)
{
    enum severity severity = finding_severity(finding);

    term_print(stdout, severities[severity].style, severities[severity].name);
    term_printf(STYLE_BOLD, " %s", finding_name(finding));
    if (finding->device)
        term_printf(STYLE_PLAIN, " %s", finding->device);
    if (finding->port)
        printf("/%u", finding->port);
    term_printf(STYLE_PLAIN, ": %s", finding->cause);
    fputs("\n  Fix: ", stdout);
    term_print(stdout, STYLE_PLAIN, finding->fix);
    putchar('\n');
}

static void print_summary(const struct findings *findings)
{
    size_t counts[G_N_ELEMENTS(severities)] = {0};

    for (guint i = 0; i < findings->list->len; i++)
        counts[finding_severity(findings->list->pdata[i])]++;

    g_autofree char *failures = format_count(counts[SEVERITY_FAILURE], "failure");
    g_autofree char *warnings = format_count(counts[SEVERITY_WARNING], "warning");

    if (findings_worst(findings) == SEVERITY_NOTE)
        term_print(stdout, STYLE_GOOD, "No problem found.");
    else
        term_printf(severities[findings_worst(findings)].style, "%s, %s.", failures, warnings);
    putchar('\n');
}

void print_environment(const struct exam *exam)
{
    EACH_MEMBER (variable, exam->environment) {
        term_printf(STYLE_PLAIN, "%s=%s", variable.key,
                    shell_word(json_object_get_string(variable.value)));
        putchar('\n');
    }
}

void print_exam(const struct exam *exam)
{
    print_summary(&exam->findings);
    for (guint i = 0; i < exam->findings.list->len; i++)
        print_finding(exam->findings.list->pdata[i]);
    if (length_of(exam->ports) > 0) {
        putchar('\n');
        print_ports(exam->ports);
    }
    if (first_member(exam->environment))
        putchar('\n');
    print_environment(exam);
}

static json_object *finding_to_json(const struct finding *finding)
{
    json_object *object = json_object_new_object();

    put_text(object, "id", finding_name(finding));
    put_text(object, "severity", severities[finding_severity(finding)].name);
    put_text(object, "device", finding->device);
    json_object_object_add(object, "port",
                           finding->port ? json_object_new_int64(finding->port) : NULL);
    put_text(object, "cause", finding->cause);
    put_text(object, "fix", finding->fix);
    return object;
}

json_object *exam_to_json(const struct exam *exam)
{
    enum severity worst = findings_worst(&exam->findings);
    json_object *report = json_object_new_object();
    json_object *findings = json_object_new_array();
    json_object *ports = json_object_new_array();

    for (guint i = 0; i < exam->findings.list->len; i++)
        json_object_array_add(findings, finding_to_json(exam->findings.list->pdata[i]));
    EACH_ITEM (port, exam->ports) {
        json_object *shown = json_object_new_object();

        for (size_t i = 0; i < G_N_ELEMENTS(port_fields); i++)
            copy_member(shown, port.value, port_fields[i].key);
        json_object_array_add(ports, shown);
    }
    put_text(report, "status", worst == SEVERITY_NOTE ? "ok" : severities[worst].name);
    json_object_object_add(report, "findings", findings);
    json_object_object_add(report, "ports", ports);
    json_object_object_add(report, "environment", json_object_get(exam->environment));
    return report;
}
