/* SPDX-License-Identifier: MIT */
/* Planning one step: authorize, decode, look up references, and hand it to its verb. */
#include "daemon/core/action.h"

#include "daemon/core/sweep.h"
#include "daemon/device/device.h"
#include "protocol/decode.h"
#include "protocol/value.h"

#include <string.h>

/* Cascades and other walks of the graph recurse. */
#define LONGEST_CHAIN 1000

int rd_plan_take_turn(struct rd_txn *txn, struct rd_context *context)
{
    if (context->holder == txn)
        return 0;

    int r = context->within ? rd_plan_take_turn(txn, context->within) : 0;

    if (r != 0)
        return r;
    if (rd_context_take(context, txn)) {
        g_ptr_array_add(txn->turns, context);
        return 0;
    }
    if (context->is_hung && !rd_txn_is_sweep(txn))
        return rd_fail(&txn->error, ETIMEDOUT,
                       "An earlier call still waits for its device, and holds up this context "
                       "on %s.",
                       context->device ? context->device->name : "several devices");
    txn->blocked_on = context;
    return RD_MUST_WAIT;
}

struct rd_action *rd_plan_action(struct rd_txn *txn, const struct rd_action_type *type,
                                 const struct rd_method *method, struct rd_object *object)
{
    struct rd_action *action = g_new(struct rd_action, 1);

    *action = (struct rd_action){.type = type, .txn = txn, .step = txn->step_ends->len};
    action->needs_device = object && type->run;
    action->call = (struct rd_call){
        .method = method,
        .session = txn->order.session,
        .error = &txn->error,
        .effect = method->effect,
        .reply_bytes = MAX(method->reply_bytes, RD_USUAL_REPLY_BYTES),
    };
    if (object) {
        action->call.object = rd_object_ref(object);
        action->call.context = object->context;
        action->call.device = object->context->device;
        action->call.params = object->params;
    }
    g_ptr_array_add(txn->actions, action);
    return action;
}

int rd_plan_check(struct rd_action *action, rd_call_fn check)
{
    struct rd_txn *txn = action->txn;
    struct rd_call *call = &action->call;
    int r = call->device ? rd_device_check_call(call) : 0;

    if (r == 0 && check)
        r = rd_action_explain(action, check(call));
    if (r < 0)
        return r;
    if (call->effect == RD_CHANGES_TARGET && call->object->phase != RD_PLANNED)
        call->effect = RD_FINAL;
    if (call->effect == RD_UNDOABLE && txn->has_final_step) {
        rd_fail_param(call->error, NULL, "%s comes after a step that cannot be undone.",
                      call->method->name);
        return rd_error_hint(call->error, "Put destroys, sends and changes to the state of "
                                          "existing objects last.");
    }
    txn->has_final_step |= call->effect == RD_FINAL;
    return rd_reply_size_add(txn, call);
}

int rd_plan_same_context(struct rd_txn *txn, const GArray *references,
                         const struct rd_context *context)
{
    for (guint i = 0; i < references->len; i++) {
        const struct rd_reference *reference = &g_array_index(references, struct rd_reference, i);
        const struct rd_object *object = *reference->slot;

        if (reference->field->foreign || object->context == context ||
            object->context == context->within)
            continue;
        if (!object->context->object || !context->object)
            return rd_fail_param(&txn->error, reference->path,
                                 "\"%s\" is %s, which lies in another context.", reference->path,
                                 object->id);
        return rd_fail_param(&txn->error, reference->path,
                             "\"%s\" is %s, which lies in %s on %s, and not in %s on %s.",
                             reference->path, object->id, object->context->object->id,
                             object->context->device->name, context->object->id,
                             context->device->name);
    }
    return 0;
}

int rd_plan_edge(struct rd_action *action, struct rd_object *used, const char *label,
                 const char *path)
{
    struct rd_object *user = action->call.object;

    if (used->depth >= LONGEST_CHAIN)
        return rd_fail_param(action->call.error, path,
                             "%s already ends a chain of %d dependencies, the longest allowed.",
                             used->id, LONGEST_CHAIN);
    if (used->session && used->session != user->session) {
        rd_fail_param(action->call.error, path,
                      "%s lasts only as long as its connection, and %s would outlive it.", used->id,
                      user->phase == RD_PLANNED ? "the new object" : user->id);
        return rd_error_hint(action->call.error, "Create %s with \"persist\": true.",
                             used->name ? used->name : "it");
    }
    action->added_edges = g_slist_prepend(action->added_edges, rd_edge_add(user, used, label));
    return 0;
}

static int refuse_missing(struct rd_txn *txn, const struct rd_reference *reference)
{
    const char *kind = reference->field->to;

    rd_fail(&txn->error, ENOENT, "There is no %s \"%.200s\".",
            strcmp(kind, "any") == 0 ? "object" : kind, reference->text);
    return rd_error_field(&txn->error, reference->path);
}

/* A plain get shows what was last published, and need not wait for the device. */
static bool needs_turn(const struct rd_txn *txn, const struct rd_method *method,
                       const struct rd_object *object)
{
    if (method->verb != RD_VERB_GET || txn->order.step_count > 1)
        return true;
    return object->kind->refresh && !object->context->is_hung && !rd_object_is_lost(object);
}

static bool is_target(const struct rd_reference *reference)
{
    return strcmp(reference->path, "id") == 0;
}

static int resolve(struct rd_txn *txn, const struct rd_method *method,
                   const struct rd_reference *reference)
{
    struct rd_object *object = rd_object_find(txn->order.session, reference->text);
    const char *kind = reference->field->to;

    if (!object)
        return refuse_missing(txn, reference);
    if (strcmp(kind, object->kind->name) != 0 && strcmp(kind, "any") != 0)
        return rd_fail_param(&txn->error, reference->path,
                             "\"%s\" must be of kind %s, and \"%s\" is of kind %s.",
                             reference->path, kind, reference->text, object->kind->name);
    if (is_target(reference) && !method->for_guests &&
        !rd_session_sees(txn->order.session, object->owner))
        return rd_fail(&txn->error, EPERM, "%s belongs to %s, and %s is for its owner and admins.",
                       object->id, object->owner->name, method->name);

    int r = needs_turn(txn, method, object) ? rd_plan_take_turn(txn, object->context) : 0;

    if (r != 0)
        return r;
    if (object->context->holder == txn ? object->is_doomed : object->phase != RD_LIVE)
        return refuse_missing(txn, reference);
    if (rd_object_is_lost(object) && method->verb != RD_VERB_GET &&
        method->verb != RD_VERB_DESTROY) {
        rd_fail(&txn->error, ENODEV, "%s was lost with %s, and can only be destroyed.", object->id,
                object->context->device->name);
        return rd_error_field(&txn->error, reference->path);
    }
    *reference->slot = object;
    return 0;
}

static int decode_and_resolve(struct rd_txn *txn, struct json_object *json,
                              struct rd_planned_step *step)
{
    struct rd_decoder decoder = {
        .fds = txn->order.fds,
        .fd_count = txn->order.fd_count,
        .any_case = txn->order.any_case,
        .references = step->references,
        .error = &txn->error,
    };
    int r = rd_decode(&decoder, rd_method_params(step->method), json, step->params);

    for (guint i = 0; r == 0 && i < step->references->len; i++) {
        const struct rd_reference *reference =
            &g_array_index(step->references, struct rd_reference, i);

        r = resolve(txn, step->method, reference);
        if (r == 0 && is_target(reference))
            step->target = *reference->slot;
    }
    return r;
}

static int plan_destruction(struct rd_txn *txn, const struct rd_planned_step *step)
{
    g_assert(step->target); /* "id" is required */

    const struct rd_destruction *destruction = step->params;
    const struct rd_kind *kind = step->target->kind;

    if (kind->check_unused && !destruction->force &&
        kind->check_unused(step->target, &txn->error) < 0)
        return -txn->error.number;
    return rd_plan_destroy(txn, step->target, destruction->cascade);
}

static int plan_verb(struct rd_txn *txn, struct rd_planned_step *step)
{
    switch (step->method->verb) {
    case RD_VERB_CREATE:
        return rd_plan_create(txn, step);
    case RD_VERB_GET:
        return rd_plan_get(txn, step);
    case RD_VERB_MODIFY:
        return rd_plan_modify(txn, step);
    case RD_VERB_DESTROY:
        return plan_destruction(txn, step);
    default:
        return rd_plan_call(txn, step);
    }
}

static int plan_sweep(struct rd_txn *txn, struct rd_object *object)
{
    int r = rd_plan_take_turn(txn, object->context);

    if (r != 0 || !rd_sweep_still_applies(txn->order.purpose, object))
        return r;
    return rd_plan_destroy(txn, object, true);
}

int rd_plan_step(struct rd_txn *txn, const struct rd_step *step)
{
    if (rd_txn_is_sweep(txn))
        return plan_sweep(txn, step->object);

    const struct rd_method *method = step->method;
    int r = rd_session_require(txn->order.session, method->role, method->name, &txn->error);

    if (r < 0)
        return r;
    if (method->start)
        return rd_fail_param(&txn->error, NULL, "%s cannot be a step of a transaction.",
                             method->name);

    const struct rd_record *record = rd_method_params(method);
    g_autoptr(GArray) references = rd_references_new();
    struct rd_planned_step planned = {method, rd_value_new(record), references, NULL};

    r = decode_and_resolve(txn, step->params, &planned);
    if (r == 0)
        r = plan_verb(txn, &planned);
    rd_value_free(record, planned.params);
    return r;
}
