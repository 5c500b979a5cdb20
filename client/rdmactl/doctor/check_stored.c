/* SPDX-License-Identifier: MIT */
/* What the daemon should hold and does not: objects that did not come back, and failed sets. */
#include "client/rdmactl/doctor/exam.h"
#include "client/rdmactl/output/format.h"

#define MAX_NAMED 5

/* "3 sets (a, b, ...)". The daemon lists only what the caller may see. */
static char *describe(int64_t count, const char *noun, json_object *items, const char *state)
{
    g_autofree char *counted = format_count(count, noun);
    GString *text = g_string_new(counted);
    int64_t named = 0;

    EACH_ITEM (item, items) {
        if (named == MAX_NAMED || (state && !member_is(item.value, "state", state)))
            continue;
        g_string_append_printf(text, "%s%s", named++ ? ", " : " (",
                               member_text(item.value, member(item.value, "name") ? "name" : "id"));
    }
    if (named > 0)
        g_string_append(text, named < count ? ", ...)" : ")");
    return g_string_free(text, FALSE);
}

static void check_losses(struct exam *exam, json_object *status, enum finding_id id,
                         const char *state, const char *cause, const char *fix)
{
    g_autofree char *key = g_strconcat(state, "_objects", NULL);
    int64_t count = member_number(status, key);
    g_autofree char *objects = describe(count, "stored object", member(status, "losses"), state);

    if (count > 0)
        findings_add(&exam->findings, id, THE_HOST, SAY("%s %s", objects, cause), g_strdup(fix));
}

void check_stored(struct exam *exam, json_object *daemon_status)
{
    int64_t failed = member_number(daemon_status, "failed_sets");
    g_autofree char *sets =
        describe(failed, "declared set", member(daemon_status, "set_errors"), NULL);

    check_losses(exam, daemon_status, FINDING_object_held, "held",
                 "did not come back when rdmad started, but may yet be restored.",
                 "As an admin, mend what 'rdmactl status' says and restart rdmad, or give up the "
                 "bytes with 'rdmactl daemon clear-losses --object ID --force'.");
    check_losses(exam, daemon_status, FINDING_object_gone, "gone",
                 "did not survive a stop or a restart of rdmad.",
                 "Create and fill them again. Then, as an admin, run 'rdmactl daemon "
                 "clear-losses'.");
    check_losses(exam, daemon_status, FINDING_object_ended, "ended", "ended with the last reboot.",
                 "Create and fill again those that are still needed.");
    if (failed > 0)
        findings_add(&exam->findings, FINDING_set_failed, THE_HOST,
                     SAY("%s could not be applied.", sets),
                     SAY("As an admin, see 'rdmactl config list'."));
}
