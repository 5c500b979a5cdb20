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

enum severity finding_severity(const struct finding *finding)
{
    return kinds[finding->id].severity;
}

static void finding_free(void *data)
{
    struct finding *finding = data;

    g_free(finding->device);
    g_free(finding->cause);
    g_free(finding->fix);
    g_free(finding);
}

void findings_init(struct findings *findings, json_object *ignored)
{
    *findings = (struct findings){.all = g_ptr_array_new_with_free_func(finding_free),
                                  .list = g_ptr_array_new(),
                                  .ignored = ignored};
}

void findings_clear(struct findings *findings)
{
    g_ptr_array_unref(g_steal_pointer(&findings->list));
    g_ptr_array_unref(g_steal_pointer(&findings->all));
}

void findings_add(struct findings *findings, enum finding_id id, struct subject subject,
                  char *cause, char *fix)
{
    struct finding *finding = g_new(struct finding, 1);
    guint place = 0;

    *finding = (struct finding){.id = id, .device = g_strdup(subject.device), .port = subject.port};
    finding->cause = cause;
    finding->fix = fix;
    g_ptr_array_add(findings->all, finding);
    if (has_item(findings->ignored, finding_name(finding)))
        return;
    while (place < findings->list->len &&
           finding_severity(findings->list->pdata[place]) >= finding_severity(finding))
        place++;
    g_ptr_array_insert(findings->list, (int)place, finding);
}

enum severity findings_worst(const struct findings *findings)
{
    return findings->list->len ? finding_severity(findings->list->pdata[0]) : SEVERITY_NOTE;
}

bool findings_rule_out(const struct findings *findings, struct subject port)
{
    for (guint i = 0; i < findings->all->len; i++) {
        const struct finding *finding = findings->all->pdata[i];

        if (finding_severity(finding) == SEVERITY_FAILURE &&
            g_strcmp0(finding->device, port.device) == 0 &&
            (finding->port == 0 || finding->port == port.port))
            return true;
    }
    return false;
}
