/* SPDX-License-Identifier: MIT */
/* The list of what the doctor has found. */
#include "client/rdmactl/doctor/findings.h"

#define ROW(id, severity) {#id, SEVERITY_##severity},
static const struct {
    const char *name;
    enum severity severity;
} kinds[] = {FINDINGS(ROW)};

const char *finding_name(const struct finding *finding)
{
    return kinds[finding->id].name;
}

static void finding_free(void *data)
{
    struct finding *finding = data;

    g_free(finding->device);
    g_free(finding->cause);
    g_free(finding->fix);
    g_free(finding);
}

void findings_init(struct findings *findings, json_object *ignored, json_object *failing)
{
    *findings = (struct findings){
        .all = g_ptr_array_new_with_free_func(finding_free),
        .list = g_ptr_array_new(),
        .ruled_out = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .ignored = ignored,
        .failing = failing,
    };
}

void findings_clear(struct findings *findings)
{
    g_ptr_array_unref(g_steal_pointer(&findings->list));
    g_ptr_array_unref(g_steal_pointer(&findings->all));
    g_hash_table_unref(g_steal_pointer(&findings->ruled_out));
}

void findings_add(struct findings *findings, enum finding_id id, struct subject subject,
                  char *cause, char *fix)
{
    struct finding *finding = g_new(struct finding, 1);

    *finding = (struct finding){.id = id, .device = g_strdup(subject.device), .port = subject.port};
    finding->severity =
        has_item(findings->failing, kinds[id].name) ? SEVERITY_FAILURE : kinds[id].severity;
    finding->cause = cause;
    finding->fix = fix;
    g_ptr_array_add(findings->all, finding);
    if (subject.device && finding->severity == SEVERITY_FAILURE)
        g_hash_table_add(findings->ruled_out, SAY("%s/%u", subject.device, subject.port));
    if (!has_item(findings->ignored, kinds[id].name))
        g_ptr_array_add(findings->list, finding);
}

static int compare_severities(const void *left, const void *right)
{
    return (int)(*(struct finding *const *)right)->severity -
           (int)(*(struct finding *const *)left)->severity;
}

void findings_sort(struct findings *findings)
{
    g_ptr_array_sort(findings->list, compare_severities);
}

enum severity findings_worst(const struct findings *findings)
{
    return findings->list->len ? ((struct finding *)findings->list->pdata[0])->severity
                               : SEVERITY_NOTE;
}

bool findings_rule_out(const struct findings *findings, struct subject port)
{
    g_autofree char *whole = SAY("%s/0", port.device);
    g_autofree char *own = SAY("%s/%u", port.device, port.port);

    return g_hash_table_contains(findings->ruled_out, whole) ||
           g_hash_table_contains(findings->ruled_out, own);
}
