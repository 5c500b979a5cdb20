/* SPDX-License-Identifier: MIT */
/* Decoding, copying and encoding by a field table. */
#include "protocol/decode.h"
#include "protocol/encode.h"
#include "protocol/value.h"
#include "tests/unit/suites.h"

#include <json.h>
#include <string.h>

static const struct rd_name shapes[] = {{"circle", 1}, {"circle_arc", 2}, {"box", 3}, {0}};
static const struct rd_name marks[] = {{"red", 1}, {"blue", 4}, {0}};

#define FIGURE(X) \
    X(ENUM(shapes), shape, "Tag", .tag = true, .required = true) \
    X(U8, radius, "For one variant", .when = "circle", .required = true, .min = 1, .max = 9) \
    X(U16, angle, "For another", .when = "circle_arc", .initial = 90)
RD_PARAMS(figure, FIGURE);

#define SAMPLE(X) \
    X(SIZE, size, "A size") \
    X(RATE, rate, "A rate", .unit = "Mbit/s") \
    X(U64, wide, "A wide number") \
    X(INT, offset, "A signed number") \
    X(MTU, mtu, "An MTU") \
    X(STRING, text, "A string", .max = 8) \
    X(BYTES, data, "Bytes") \
    X(BYTES, key, "A secret", .secret = true) \
    X(GID, gid, "A GID") \
    X(FD, fd, "A descriptor") \
    X(FLAGS(marks), marks, "Flags", .optional = true) \
    X(LIST(STRUCT(figure)), figures, "A list of unions", .max = 2)
RD_PARAMS(sample, SAMPLE);

static int decode(const char *text, struct sample *sample, struct rd_error *error)
{
    struct json_object *json = json_tokener_parse(text);

    ck_assert_ptr_nonnull(json);

    int r = rd_decode(&(struct rd_decoder){.error = error}, sample_record(), json, sample);

    json_object_put(json);
    return r;
}

static void assert_encodes_as(const struct sample *sample, const char *expected)
{
    g_autoptr(GString) out = g_string_new(NULL);

    rd_encode(&(struct rd_encoder){.out = out}, sample_record(), sample);
    ck_assert_str_eq(out->str, expected);
}

static const char *const round_trips[][2] = {
    {"[]", "{}"},
    {"{\"size\":0,\"text\":null}", "{\"size\":0}"},
    {"{\"size\":\"64MiB\",\"rate\":\"4Gbit\"}", "{\"size\":67108864,\"rate\":4000}"},
    {"{\"wide\":\"0xffffffffffffffff\"}", "{\"wide\":\"18446744073709551615\"}"},
    {"{\"wide\":9007199254740993,\"offset\":-7}", "{\"wide\":\"9007199254740993\",\"offset\":-7}"},
    {"{\"mtu\":1024,\"text\":\"a\\\"\\n\"}", "{\"mtu\":1024,\"text\":\"a\\\"\\u000a\"}"},
    {"{\"data\":\"AAE=\",\"key\":\"AAE=\"}", "{\"data\":\"AAE=\"}"},
    {"{\"gid\":\"192.0.2.1\"}", "{\"gid\":\"0000:0000:0000:0000:0000:ffff:c000:0201\"}"},
    {"{\"marks\":[\"blue\",\"red\"]}", "{\"marks\":[\"red\",\"blue\"]}"},
    {"{\"figures\":[{\"radius\":2,\"shape\":\"circle\"},{\"shape\":\"circle_arc\"}]}",
     "{\"figures\":[{\"shape\":\"circle\",\"radius\":2},{\"shape\":\"circle_arc\",\"angle\":90}]}"},
};

START_TEST(a_copy_of_what_was_decoded_encodes_in_the_reply_spelling)
{
    struct sample sample = {0};
    struct rd_error error = {0};

    ck_assert_msg(decode(round_trips[_i][0], &sample, &error) == 0, "%s", error.message);

    struct sample *copy = rd_value_copy(sample_record(), &sample);

    RD_EACH_FIELD (field, sample_record())
        ck_assert(rd_field_equal(field, &sample, copy));
    rd_value_clear(sample_record(), &sample);
    assert_encodes_as(copy, round_trips[_i][1]);
    rd_value_free(sample_record(), copy);
}
END_TEST

static const char *const refusals[][2] = {
    {"{\"sise\":1}", "sise"},
    {"{\"size\":-1}", "size"},
    {"{\"size\":1.5}", "size"},
    {"{\"size\":true}", "size"},
    {"{\"size\":\"12x\"}", "size"},
    {"{\"rate\":\"5Tbit5\"}", "rate"},
    {"{\"rate\":4294967296}", "rate"},
    {"{\"wide\":18446744073709551616}", "wide"},
    {"{\"wide\":\"-1\"}", "wide"},
    {"{\"offset\":2147483648}", "offset"},
    {"{\"mtu\":1500}", "mtu"},
    {"{\"text\":\"a\\u0000b\"}", "text"},
    {"{\"text\":\"123456789\"}", "text"},
    {"{\"data\":\"AA E\"}", "data"},
    {"{\"data\":\"AAE\"}", "data"},
    {"{\"gid\":\"fe80\"}", "gid"},
    {"{\"fd\":0}", "fd"},
    {"{\"marks\":\"red\"}", "marks"},
    {"{\"marks\":[\"RED\"]}", "marks"},
    {"{\"figures\":[{},{},{}]}", "figures"},
    {"{\"figures\":[null]}", "figures[0]"},
    {"{\"figures\":[{\"radius\":1}]}", "figures[0].shape"},
    {"{\"figures\":[{\"shape\":\"box\"},{\"shape\":\"circle\"}]}", "figures[1].radius"},
    {"{\"figures\":[{\"shape\":\"circle\",\"radius\":10}]}", "figures[0].radius"},
    {"{\"figures\":[{\"shape\":\"circle\",\"radius\":1,\"angle\":1}]}", "figures[0].angle"},
};

START_TEST(a_bad_value_is_refused_by_its_path)
{
    struct sample sample = {0};
    struct rd_error error = {0};

    ck_assert_int_eq(decode(refusals[_i][0], &sample, &error), -EINVAL);
    ck_assert_int_eq(error.code, RD_INVALID_PARAMS);
    ck_assert_str_eq(error.data.field, refusals[_i][1]);
    rd_value_clear(sample_record(), &sample);
    rd_error_clear(&error);
}
END_TEST

START_TEST(an_overlay_replaces_only_what_was_given)
{
    struct sample base = {0}, changes = {0};
    struct rd_error error = {0};

    ck_assert_int_eq(decode("{\"size\":5,\"rate\":6,\"text\":\"old\"}", &base, &error), 0);
    ck_assert_int_eq(decode("{\"size\":0,\"text\":\"new\"}", &changes, &error), 0);
    ck_assert(!rd_field_equal(rd_record_find(sample_record(), "text"), &base, &changes));
    rd_value_overlay(sample_record(), &base, &changes);
    rd_value_clear(sample_record(), &changes);
    assert_encodes_as(&base, "{\"size\":0,\"rate\":6,\"text\":\"new\"}");
    rd_value_clear(sample_record(), &base);
}
END_TEST

START_TEST(an_optional_zero_differs_from_none)
{
    struct sample none = {0}, zero = {.has_size = true, .has_marks = true};

    ck_assert(rd_field_equal(rd_record_find(sample_record(), "size"), &none, &zero));
    ck_assert(!rd_field_equal(rd_record_find(sample_record(), "marks"), &none, &zero));
}
END_TEST

START_TEST(what_has_no_name_is_still_shown)
{
    struct figure figure = {.shape = 7};
    struct sample sample = {.text = "\xff",
                            .marks = 3,
                            .has_marks = true,
                            .figures = {&figure, 1},
                            .has_figures = true};

    assert_encodes_as(
        &sample,
        "{\"text\":\"\xef\xbf\xbd\",\"marks\":[\"red\",\"bit_1\"],\"figures\":[{\"shape\":7}]}");
}
END_TEST

Suite *fields_suite(void)
{
    Suite *suite = suite_create("fields");
    TCase *tests = add_case(suite, "fields");

    tcase_add_loop_test(tests, a_copy_of_what_was_decoded_encodes_in_the_reply_spelling, 0,
                        G_N_ELEMENTS(round_trips));
    tcase_add_loop_test(tests, a_bad_value_is_refused_by_its_path, 0, G_N_ELEMENTS(refusals));
    tcase_add_test(tests, an_overlay_replaces_only_what_was_given);
    tcase_add_test(tests, an_optional_zero_differs_from_none);
    tcase_add_test(tests, what_has_no_name_is_still_shown);
    return suite;
}
