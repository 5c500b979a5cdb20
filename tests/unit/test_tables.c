/* SPDX-License-Identifier: MIT */
/* Rules that every module's tables must keep, which the compiler cannot check. */
#include "daemon/core/event.h"
#include "daemon/core/listing.h"
#include "daemon/core/registry.h"
#include "tests/unit/suites.h"

#include <string.h>

#define RULE(holds, text) ck_assert_msg(holds, "%s, field %s: " text, where, field->name)

static void check_condition(const char *where, const struct rd_record *record,
                            const struct rd_field *field)
{
    const struct rd_field *tag = record->tag;
    g_auto(GStrv) variants = g_strsplit(field->when, " ", -1);

    RULE(tag != NULL, "has .when, but its record has no tag");
    for (char **variant = variants; tag && *variant; variant++) {
        const struct rd_name *name = tag->names;

        while (name->name && strcmp(name->name, *variant) != 0)
            name++;
        RULE(name->name != NULL, ".when names a value that the tag does not have");
    }
}

static void check_record(const char *where, const struct rd_record *record)
{
    RD_EACH_FIELD (field, record) {
        RULE(strlen(field->doc) > 0, "has no description");
        RULE(rd_record_find(record, field->name) == field, "stands twice");
        RULE(field->type != RD_TYPE_REF || !strcmp(field->to, "any") || rd_kind_find(field->to),
             "refers to an unknown kind");
        RULE(field->type != RD_TYPE_RATE ||
                 g_str_has_suffix(field->unit ? field->unit : "", "bit/s"),
             "is a rate with no unit");
        RULE(!field->initial ||
                 (field->initial >= field->min && field->initial <= rd_field_max(field)) ||
                 field->type == RD_TYPE_FLAGS,
             "has a default outside its range");
        if (field->when)
            check_condition(where, record, field);
        if (field->type == RD_TYPE_STRUCT)
            check_record(where, field->record());
    }
}

static void check_kind(const struct rd_kind *kind)
{
    const char *where = kind->name;

    ck_assert_msg(kind->create && kind->destroy, "%s lacks create or destroy", where);
    check_record(where, kind->state());
    RD_EACH_FIELD (field, kind->params())
        RULE(!field->modifiable || kind->modify, "is modifiable, but the kind has no modify");
    RD_EACH_FIELD (field, rd_object_header_record())
        RULE(!rd_record_find(kind->params(), field->name) &&
                 !rd_record_find(kind->state(), field->name),
             "is one that every object has");
}

static bool has_group(const struct rd_method *method)
{
    const GPtrArray *groups = rd_all_groups();
    g_autofree char *prefix = g_strndup(method->name, strcspn(method->name, "."));

    for (guint i = 0; i < groups->len; i++) {
        if (strcmp(((const struct rd_group *)groups->pdata[i])->name, prefix) == 0)
            return true;
    }
    return false;
}

START_TEST(every_method_is_documented_and_sound)
{
    rd_registry_build(rd_modules);

    const GPtrArray *methods = rd_all_methods();

    ck_assert_uint_gt(methods->len, 50);
    for (guint i = 0; i < methods->len; i++) {
        const struct rd_method *method = methods->pdata[i];

        ck_assert_msg(method->doc && *method->doc, "%s has no description", method->name);
        ck_assert_msg(has_group(method), "%s has no group", method->name);
        ck_assert_msg(method->effect != RD_UNDOABLE || method->undo, "%s has no undo",
                      method->name);
        check_record(method->name, rd_method_params(method));
        if (method->result)
            check_record(method->name, method->result());
        if (method->verb == RD_VERB_CREATE)
            check_kind(method->kind);
    }
}
END_TEST

START_TEST(no_event_hides_a_field_of_the_header)
{
    rd_registry_build(rd_modules);

    const GPtrArray *types = rd_all_event_types();

    ck_assert_uint_gt(types->len, 20);
    for (guint i = 0; i < types->len; i++) {
        const struct rd_event_type *type = types->pdata[i];
        const struct rd_record *details = type->details ? type->details() : rd_empty_record();
        const char *where = type->name;

        check_record(where, details);
        RD_EACH_FIELD (field, details)
            RULE(!rd_record_find(rd_event_header_record(), field->name),
                 "is one that every event has");
    }
}
END_TEST

Suite *tables_suite(void)
{
    Suite *suite = suite_create("tables");
    TCase *tests = add_case(suite, "tables");

    tcase_add_test(tests, every_method_is_documented_and_sound);
    tcase_add_test(tests, no_event_hides_a_field_of_the_header);
    return suite;
}
