/* SPDX-License-Identifier: MIT */
/* The assertions on types and threads, and a provider that the daemon does not have. */
#include "daemon/base/thread.h"
#include "daemon/verbs/qp.h"
#include "daemon/verbs/vendor.h"
#include "tests/unit/suites.h"

#include <signal.h>

struct gadget {
    int number;
};

static const struct rd_feature gadgets = {"That needs a toy."};
static const struct rd_kind gadget_kind = {.name = "gadget",
                                           .params = rd_qp_target_record,
                                           .state = rd_endpoint_record,
                                           RD_EXTRA(gadget),
                                           .needs = {&gadgets, "gadgets"}};

static void misuse(int way)
{
    struct gadget gadget = {0};
    struct rd_object object = {.kind = &gadget_kind};
    struct rd_call call = {.object = &object};

    RD_CREATED(&call, gadget, &gadget);
    if (way == 0)
        (void)RD_HW_OF(&object, ibv_cq);
    if (way == 1)
        (void)RD_PARAMS_OF(&call, rd_qp_params);
    if (way == 2)
        (void)RD_STATE_OF(&object, rd_qp_state);
    if (way == 3)
        (void)RD_EXTRA_OF(&object, rd_cq);
    ck_assert_ptr_eq(RD_HW_OF(&object, gadget), &gadget);
    ck_assert_ptr_null(RD_STATE_OF(&object, rd_endpoint));
}

START_TEST(the_wrong_type_aborts)
{
    misuse(_i);
}
END_TEST

START_TEST(the_right_type_passes)
{
    misuse(-1);
}
END_TEST

static void *list_devices(void *unused G_GNUC_UNUSED)
{
    return (void *)rd_devices();
}

START_TEST(the_wrong_thread_aborts)
{
    rd_set_serving(true);
    if (_i == 0)
        g_thread_join(g_thread_new("worker", list_devices, NULL));
    else
        rd_device_close(&(struct rd_context){0});
}
END_TEST

static bool is_toy(struct ibv_device *verbs)
{
    return g_str_equal(verbs->name, "toy0");
}

/* The error's text and hint, or "" if the device may have an object of that kind. */
static char *try_kind(struct ibv_device verbs, const struct rd_kind *kind)
{
    struct rd_error error = {0};
    struct rd_call call = {.method = &(struct rd_method){.name = "some.create"},
                           .session = &(struct rd_session){0},
                           .object = &(struct rd_object){.kind = kind},
                           .device = rd_device_add(rd_provider_for(&verbs), verbs.name, NULL),
                           .error = &error};
    char *text = call.device->ops->check_call(&call) < 0
                     ? g_strjoin(" ", error.message, error.data.hint, NULL)
                     : g_strdup("");

    rd_error_clear(&error);
    return text;
}

START_TEST(a_new_provider_serves_what_it_has_and_refuses_the_rest)
{
    static const struct rd_feature *const features[] = {&gadgets, NULL};
    static const struct rd_provider toy = {features, .driver = &rd_kernel_driver, .claims = is_toy};
    static const struct rd_kind standard_kind = {.name = "standard"};
    const struct ibv_device own = {.name = "toy0"}, other = {.name = "rxe0"};

    rd_provider_register(&toy);

    g_autofree char *has = try_kind(own, &gadget_kind), *lacks = try_kind(own, &standard_kind);
    g_autofree char *other_has = try_kind(other, &standard_kind);
    g_autofree char *other_lacks = try_kind(other, &gadget_kind);

    ck_assert_str_eq(has, "");
    ck_assert_str_eq(lacks, "toy0 does not support some.create.");
    ck_assert_str_eq(other_has, "");
    ck_assert_str_eq(other_lacks, "rxe0 does not support gadgets. That needs a toy.");
}
END_TEST

Suite *rules_suite(void)
{
    Suite *suite = suite_create("rules");
    TCase *test_case = add_case(suite, "rules");

    tcase_add_loop_test_raise_signal(test_case, the_wrong_type_aborts, SIGABRT, 0, 4);
    tcase_add_test(test_case, the_right_type_passes);
    tcase_add_loop_test_raise_signal(test_case, the_wrong_thread_aborts, SIGABRT, 0, 2);
    tcase_add_test(test_case, a_new_provider_serves_what_it_has_and_refuses_the_rest);
    return suite;
}
