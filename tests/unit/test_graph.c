/* SPDX-License-Identifier: MIT */
/*
 * The object graph, under random transactions from sessions that overlap, fail and close. The kinds
 * are the test's own, and keep a ledger of what a device would hold, which must always agree.
 */
#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/base/settings.h"
#include "daemon/core/registry.h"
#include "daemon/core/teardown.h"
#include "daemon/device/device.h"
#include "tests/unit/suites.h"

#include <json.h>
#include <stdlib.h>

#define CLIENTS 4
#define NAMES 24
#define MAX_STEPS 4

#define NODE(X) \
    X(REF(node), left, "A dependency") \
    X(REF(node), right, "Another") \
    X(U32, weight, "Its cost", .modifiable = true) \
    X(BOOL, fails, "Its creation fails") \
    X(BOOL, sticks, "Its first destroy fails")
RD_PARAMS(node, NODE);

/* A library object. */
struct thing {
    struct thing *uses[3];
    int users;
    uint32_t weight;
    bool sticks;
};

static atomic_int things;

static int make_thing(struct rd_call *call, struct thing thing)
{
    for (size_t i = 0; i < G_N_ELEMENTS(thing.uses); i++) {
        if (thing.uses[i])
            thing.uses[i]->users++;
    }
    things++;
    return RD_CREATED(call, thing, g_memdup2(&thing, sizeof(thing)));
}

static int create_context(struct rd_call *call)
{
    return make_thing(call, (struct thing){0});
}

static int check_node(struct rd_call *call)
{
    call->cost.pinned_bytes = RD_PARAMS_OF(call, node)->weight;
    return 0;
}

static int create_node(struct rd_call *call)
{
    const struct node *p = RD_PARAMS_OF(call, node);

    g_assert(!p->left || p->left->hw);
    if (p->fails)
        return -EIO;
    return make_thing(call, (struct thing){{RD_HW_OF(p->left, thing), RD_HW_OF(p->right, thing),
                                            RD_HW_OF(call->context->object, thing)},
                                           0,
                                           p->weight,
                                           p->sticks});
}

static int modify_node(struct rd_call *call)
{
    RD_HW_OF(call->object, thing)->weight = RD_PARAMS_OF(call, node)->weight;
    return 0;
}

static int destroy(struct rd_call *call)
{
    struct thing *thing = RD_HW_OF(call->object, thing);

    g_assert(thing->users == 0);
    if (thing->sticks && !call->context->is_lost) {
        thing->sticks = false;
        return -EIO;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(thing->uses); i++) {
        if (thing->uses[i])
            thing->uses[i]->users--;
    }
    things--;
    g_free(thing);
    return 0;
}

static const struct rd_kind context_kind = {
    "context",         "A context",           rd_empty_record,
    rd_empty_record,   .opens_context = true, .create = create_context,
    .destroy = destroy};
static const struct rd_kind node_kind = {"node",
                                         "A node",
                                         node_record,
                                         rd_empty_record,
                                         .check = check_node,
                                         .create = create_node,
                                         .modify = modify_node,
                                         .destroy = destroy};

struct client {
    struct rd_user *user;
    struct rd_session *session;
    struct rd_step steps[MAX_STEPS];
    size_t step_count; /* 0 while it is idle */
};

static struct client clients[CLIENTS];
static struct rd_device *devices[2];
static size_t successes, failures;

static void set_up(void)
{
    static const struct rd_module contexts = {.kind = &context_kind}, nodes = {.kind = &node_kind};
    struct rd_error error = {0};

    rd_log_set_level(LOG_ERR);
    ck_assert_int_eq(rd_settings_load("/nonexistent", false, &error), 0);
    ck_assert_int_eq(rd_jobs_start(), 0);
    rd_registry_build((const struct rd_module *[]){&contexts, &nodes, NULL});
    for (size_t i = 0; i < G_N_ELEMENTS(devices); i++) {
        devices[i] = rd_device_add(rd_provider_for(NULL), i ? "d1" : "d0", NULL);
        devices[i]->is_usable = true;
    }
    for (size_t i = 0; i < CLIENTS; i++)
        clients[i].user = rd_user_add(1000 + i % 2, false, NULL);
}

static const char *seldom(GRand *random, int one_in)
{
    return g_rand_int_range(random, 0, one_in) ? "false" : "true";
}

static char *random_creation(GRand *random, int name)
{
    int left = g_rand_int_range(random, 0, NAMES), right = g_rand_int_range(random, 0, NAMES);
    int shape = g_rand_int_range(random, 0, 4);
    g_autofree char *place =
        shape == 0   ? g_strdup_printf("\"device\":\"d%d\"", left % 2)
        : shape == 1 ? g_strdup_printf("\"left\":\"n%d\",\"right\":\"n%d\"", left, right)
                     : g_strdup_printf("\"left\":\"n%d\"", left);
    const char *persist = seldom(random, 2), *fails = seldom(random, 8),
               *sticks = seldom(random, 8);

    return g_strdup_printf(
        "{%s,\"name\":\"n%d\",\"weight\":%d,\"persist\":%s,\"fails\":%s,\"sticks\":%s}", place,
        name, right, persist, fails, sticks);
}

static struct rd_step random_step(GRand *random)
{
    int choice = g_rand_int_range(random, 0, 10), name = g_rand_int_range(random, 0, NAMES);
    const char *method = choice < 7 ? "node.create" : choice < 9 ? "node.modify" : "node.destroy";
    g_autofree char *params =
        choice < 7   ? random_creation(random, name)
        : choice < 9 ? g_strdup_printf("{\"id\":\"n%d\",\"weight\":%d}", name,
                                       g_rand_int_range(random, 0, 99))
                     : g_strdup_printf("{\"id\":\"n%d\",\"cascade\":%s}", name, seldom(random, 2));

    return (struct rd_step){.method = rd_method_find(method, NULL),
                            .params = json_tokener_parse(params)};
}

static void on_answer(void *data, const struct rd_txn_outcome *outcome)
{
    const struct client *client = data;

    failures += outcome->error != NULL;
    successes += outcome->error == NULL;
    ck_assert(!outcome->error || (outcome->completed_steps <= outcome->failed_step &&
                                  outcome->failed_step < client->step_count));
}

static void on_finish(void *data)
{
    struct client *client = data;

    while (client->step_count)
        json_object_put(client->steps[--client->step_count].params);
}

static void act(struct client *client, GRand *random)
{
    if (client->step_count)
        return;
    if (!client->session)
        client->session = rd_session_new(client->user, RD_USER, 0);
    if (g_rand_int_range(random, 0, 60) == 0)
        return rd_session_close(g_steal_pointer(&client->session));
    client->step_count = g_rand_boolean(random) ? 1 : g_rand_int_range(random, 2, MAX_STEPS + 1);
    for (size_t i = 0; i < client->step_count; i++)
        client->steps[i] = random_step(random);
    rd_txn_start(&(struct rd_txn_order){
        .purpose = g_rand_int_range(random, 0, 10) ? RD_FOR_CLIENT : RD_FOR_DRY_RUN,
        .session = client->session,
        .steps = client->steps,
        .step_count = client->step_count,
        .answered = on_answer,
        .finished = on_finish,
        .data = client,
    });
}

static void settle(void)
{
    while (rd_txns_under_way() || rd_jobs_under_way() || rd_teardowns_under_way())
        event_base_loop(rd_loop(), EVLOOP_ONCE);
}

static bool is_open(const struct rd_session *session)
{
    for (size_t i = 0; i < CLIENTS; i++) {
        if (clients[i].session == session)
            return true;
    }
    return false;
}

static void check_object(const struct rd_object *object)
{
    const struct node *shown = object->kind == &node_kind ? RD_SHOWN_PARAMS_OF(object, node) : NULL;

    ck_assert(object->phase == RD_LIVE && !object->is_doomed && !object->lock->holder);
    ck_assert(!object->session || is_open(object->session));
    ck_assert(object->is_released == object->context->is_lost &&
              object->is_released == !object->hw);
    if (shown && object->hw)
        ck_assert(RD_HW_OF(object, thing)->weight == shown->weight &&
                  rd_object_cost(object).pinned_bytes == shown->weight);
    for (const GSList *link = object->uses; link; link = link->next) {
        const struct rd_object *used = ((struct rd_edge *)link->data)->used;

        ck_assert(used->phase == RD_LIVE && used->context == object->context);
        ck_assert(used->owner == object->owner &&
                  (!used->session || used->session == object->session));
    }
}

static void check_books(const struct rd_user *user)
{
    uint64_t nodes = 0, pinned = 0;

    for (GTreeNode *at = rd_objects_after(&node_kind, 0); at; at = g_tree_node_next(at)) {
        const struct rd_object *object = g_tree_node_value(at);

        nodes += object->owner == user;
        pinned += object->owner == user ? rd_object_cost(object).pinned_bytes : 0;
    }
    ck_assert_uint_eq(user->usage[RD_OBJECTS], nodes);
    ck_assert_uint_eq(g_hash_table_size(user->names), nodes);
    ck_assert_uint_eq(user->usage[RD_PINNED_BYTES], pinned);
}

static void check_graph(void)
{
    int held = 0;

    settle();
    for (GTreeNode *at = rd_objects_after(NULL, 0); at; at = g_tree_node_next(at)) {
        check_object(g_tree_node_value(at));
        held += !((struct rd_object *)g_tree_node_value(at))->is_released;
    }
    ck_assert_int_eq(things, held);
    for (size_t i = 0; i < CLIENTS; i++) {
        ck_assert_uint_eq(clients[i].step_count, 0);
        check_books(clients[i].user);
    }
}

static void lose(struct rd_device *device)
{
    device->is_usable = false;
    for (GList *link = device->contexts.head; link; link = link->next)
        rd_teardown_lost(link->data);
}

START_TEST(the_graph_the_quotas_and_the_device_agree)
{
    g_autoptr(GRand) random = seeded(_i);

    set_up();
    for (int round = 0; round < 3000; round++) {
        act(&clients[g_rand_int_range(random, 0, CLIENTS)], random);
        if (round == 2500)
            lose(devices[0]);
        if (g_rand_int_range(random, 0, 8) == 0)
            check_graph();
    }
    ck_assert(successes > 100 && failures > 100);
    lose(devices[1]);
    check_graph();
    ck_assert_int_eq(things, 0);
}
END_TEST

Suite *graph_suite(void)
{
    Suite *suite = suite_create("graph");

    tcase_add_loop_test(add_case(suite, "graph"), the_graph_the_quotas_and_the_device_agree, 0, 8);
    return suite;
}
