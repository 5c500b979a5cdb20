/* SPDX-License-Identifier: MIT */
/* Whether the daemon answers, and what it should hold and does not. */
#include "client/rdmactl/doctor/checks.h"
#include "client/rdmactl/output/format.h"

/* The cause starts with such as "3 sets (a, b, ...)". */
static void check_trouble(struct exam *exam, enum finding_id id, const struct trouble *trouble,
                          const char *noun, const char *cause, const char *fix)
{
    if (!trouble->count)
        return;

    g_autofree char *counted = format_count(trouble->count, noun);
    GString *text = g_string_new(counted);

    RD_EACH (name, trouble->names)
        g_string_append_printf(text, "%s%s", name == trouble->names.items ? " (" : ", ", *name);
    if (trouble->names.count)
        g_string_append(text, trouble->names.count < trouble->count ? ", ...)" : ")");
    g_string_append_printf(text, " %s", cause);
    findings_add(&exam->findings, id, THE_HOST, g_string_free(text, FALSE), g_strdup(fix));
}

static void check_stored(struct exam *exam, const struct daemon_facts *daemon)
{
    check_trouble(exam, FINDING_object_held, &daemon->held, "stored object",
                  "did not come back when rdmad started, but may yet be restored.",
                  "As an admin, mend what 'rdmactl status' says and restart rdmad, or give up the "
                  "bytes with 'rdmactl daemon clear-losses --object ID --force'.");
    check_trouble(exam, FINDING_object_gone, &daemon->gone, "stored object",
                  "did not survive a stop or a restart of rdmad.",
                  "Create and fill them again. Then, as an admin, run 'rdmactl daemon "
                  "clear-losses'.");
    check_trouble(exam, FINDING_object_ended, &daemon->ended, "stored object",
                  "ended with the last reboot.",
                  "Create and fill again those that are still needed.");
    check_trouble(exam, FINDING_set_failed, &daemon->failed_sets, "declared set",
                  "could not be applied.", "As an admin, see 'rdmactl config list'.");
}

void check_daemon(struct exam *exam)
{
    const struct facts *facts = exam->facts;

    check_stored(exam, &facts->daemon);
    if (facts->settings.problem)
        findings_add(
            &exam->findings, FINDING_settings_unreadable, THE_HOST,
            SAY("What the settings expect and ignore is unknown. %s", facts->settings.problem),
            SAY("Let this user read the file, or give a copy with --config."));
    if (facts->daemon.is_stalled)
        findings_add(&exam->findings, FINDING_daemon_stalled, THE_HOST,
                     SAY("rdmad did not answer within %g s, so the ports' past is unknown.",
                         facts->timeout_ms / 1e3),
                     SAY("See 'journalctl -u rdmad'."));
    else if (facts->daemon.problem)
        findings_add(&exam->findings, FINDING_no_daemon, THE_HOST,
                     SAY("Flaps, lost speed and vanished devices go unnoticed without rdmad at %s.",
                         facts->daemon.problem),
                     SAY("Run 'systemctl enable --now rdmad.service'."));
}
