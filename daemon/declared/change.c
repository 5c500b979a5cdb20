/* SPDX-License-Identifier: MIT */
/* Adding a change to a difference. */
#include "daemon/declared/change.h"

const struct rd_name rd_entry_actions[] = {{"create", RD_CREATE},
                                           {"modify", RD_MODIFY},
                                           {"replace", RD_REPLACE},
                                           {"destroy", RD_DESTROY},
                                           {0}};

struct rd_change *rd_difference_add(struct rd_difference *difference, enum rd_entry_action action,
                                    const struct rd_entry *entry, struct rd_object *old)
{
    struct rd_change *change = g_new0(struct rd_change, 1);

    change->shown.action = action;
    change->shown.kind = g_strdup(entry ? entry->kind->name : old->kind->name);
    change->entry = entry;
    if (entry || old->name)
        change->shown.name = g_strdup(entry ? entry->name : rd_format_declared(old));
    if (old) {
        change->old = rd_object_ref(old);
        change->shown.id = g_strdup(old->id);
    }
    g_ptr_array_add(difference->changes, change);
    return change;
}
