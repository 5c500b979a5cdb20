/* SPDX-License-Identifier: MIT */
/* Ordering applies by the names that they claim, and starting them. */
#include "daemon/declared/queue.h"

#include "daemon/base/loop.h"
#include "daemon/declared/apply.h"
#include "daemon/declared/claims.h"
#include "daemon/declared/pending_destroy.h"

/* While other applies run, unsettled sets are retried at most this often. */
#define NEWS_DELAY_MS 200

struct ticket {
    struct rd_apply apply;
    struct rd_claims claims;
    struct rd_declaration *wanted; /* a reference to what the file said when it was queued */
    GQueue *stage;
    GList stage_link, set_link;
};

/* The stages. A ticket that is ready or at the gate has all its claims. */
static GQueue blocked, ready, at_gate, running;
static enum rd_gate current_gate;
static bool is_stopped, has_news;

#define DECLARATIONS_OF(apply) \
    { \
        (apply)->declaration, (apply)->set->declaration, (apply)->set->wanted \
    }

static void move(struct ticket *ticket, GQueue *stage)
{
    if (ticket->stage)
        g_queue_unlink(ticket->stage, &ticket->stage_link);
    ticket->stage = stage;
    if (stage)
        g_queue_push_tail_link(stage, &ticket->stage_link);
}

/* Claims the declared names exclusively, and the names that they refer to as shared. */
static void claim_names(struct rd_claims *claims, const struct rd_declaration *declaration)
{
    RD_EACH_ENTRY (entry, declaration) {
        rd_claims_add(claims, entry->name, true);
        RD_EACH_OF (rd_reference, reference, entry->references)
            rd_claims_add(claims, reference->text, false);
    }
}

static void claim_all(struct ticket *ticket)
{
    struct rd_set *set = ticket->apply.set;
    const struct rd_declaration *declarations[] = DECLARATIONS_OF(&ticket->apply);
    const struct ticket *previous = g_queue_peek_tail(&set->applies);
    /* No object's name starts with a slash. */
    g_autofree char *set_name = g_strconcat("/", set->name, NULL);

    rd_claims_add(&ticket->claims, set_name, true);
    for (size_t i = 0; i < G_N_ELEMENTS(declarations); i++)
        claim_names(&ticket->claims, declarations[i]);
    /* What the set's earlier applies declare may be in force by the time this one runs. */
    if (previous)
        rd_claims_add_all(&ticket->claims, &previous->claims);
}

static bool passes_gate(const struct rd_apply *apply)
{
    const struct rd_declaration *declarations[] = DECLARATIONS_OF(apply);

    for (size_t i = 0; current_gate == RD_GATE_AJAR && i < G_N_ELEMENTS(declarations); i++) {
        RD_EACH_ENTRY (entry, declarations[i]) {
            if (entry->kind->lender)
                return false;
        }
    }
    return current_gate != RD_GATE_SHUT;
}

static void retire(struct ticket *ticket)
{
    struct rd_request *request = ticket->apply.request;
    struct rd_set *set = ticket->apply.set;

    move(ticket, NULL);
    g_queue_unlink(&set->applies, &ticket->set_link);
    rd_claims_release(&ticket->claims);
    rd_apply_clear(&ticket->apply);
    rd_declaration_unref(ticket->wanted);
    g_free(ticket);
    rd_set_drop_if_empty(set);
    if (request)
        rd_request_finish(request);
}

static void refuse(struct ticket *ticket, int number, const char *message)
{
    struct rd_request *request = ticket->apply.request;

    if (request) {
        rd_fail(&request->error, number, "%s", message);
        rd_request_answer(request);
    }
    retire(ticket);
}

static bool is_stuck(const struct ticket *ticket)
{
    return ticket->apply.request && rd_claims_are_stuck(&ticket->claims);
}

static void refuse_stuck(struct ticket *ticket)
{
    refuse(ticket, ETIMEDOUT, "An earlier apply of these objects still waits for its device.");
}

static void on_overdue_changed(struct rd_apply *apply)
{
    RD_CONTAINER(apply, struct ticket, apply)->claims.is_overdue = apply->is_overdue;
    for (const GList *link = blocked.head; link && apply->is_overdue;) {
        if (!is_stuck(link->data)) {
            link = link->next;
            continue;
        }
        refuse_stuck(link->data);
        link = blocked.head;
    }
}

/* The set's file and declaration may both have gone while it waited. */
static bool has_nothing_to_apply(const struct rd_apply *apply)
{
    return !apply->request && !apply->set->declaration && !apply->set->wanted;
}

static void start(struct ticket *ticket)
{
    if (!passes_gate(&ticket->apply))
        return move(ticket, &at_gate);
    if (has_nothing_to_apply(&ticket->apply))
        return retire(ticket);
    move(ticket, &running);
    rd_apply_start(&ticket->apply);
}

static void look_soon(void);

/* Starts one apply in each iteration, so that the loop's other work is not held up. */
static void look(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    if (ready.length > 0 && current_gate != RD_GATE_SHUT) {
        start(ready.head->data);
        return look_soon();
    }
    if (current_gate == RD_GATE_OPEN && !is_stopped && rd_queue_is_empty())
        rd_pending_destroy_add_forgotten();
}

static void look_soon(void)
{
    static struct event *timer;

    if (!timer)
        timer = rd_event_new(-1, 0, look, NULL);
    rd_timer_start(timer, 0);
}

static void on_granted(struct rd_claims *claims)
{
    move(RD_CONTAINER(claims, struct ticket, claims), &ready);
    look_soon();
}

static size_t ticket_count(void)
{
    return blocked.length + ready.length + at_gate.length + running.length;
}

static void spread_news(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    if (has_news)
        rd_queue_unsettled();
}

static void note_news(void)
{
    static struct event *timer;

    if (!timer)
        timer = rd_event_new(-1, 0, spread_news, NULL);
    if (!has_news)
        rd_timer_start(timer, NEWS_DELAY_MS);
    has_news = true;
}

static void on_done(struct rd_apply *apply)
{
    if (!is_stopped)
        rd_pending_destroy_collect();
    if (apply->has_news)
        note_news();
    if (has_news && ticket_count() == 1)
        rd_queue_unsettled();
    look_soon();
    retire(RD_CONTAINER(apply, struct ticket, apply));
}

static void enqueue(struct rd_apply apply)
{
    struct ticket *ticket = g_new(struct ticket, 1);

    *ticket = (struct ticket){
        .apply = apply,
        .claims.granted = on_granted,
        .wanted = rd_declaration_ref(apply.set->wanted),
        .stage_link.data = ticket,
        .set_link.data = ticket,
    };
    ticket->apply.done = on_done;
    ticket->apply.overdue_changed = on_overdue_changed;
    claim_all(ticket);
    g_queue_push_tail_link(&apply.set->applies, &ticket->set_link);
    move(ticket, &blocked);
    rd_claims_ask(&ticket->claims);
    if (is_stopped)
        refuse(ticket, ECANCELED, "The daemon is stopping.");
    else if (is_stuck(ticket))
        refuse_stuck(ticket);
}

void rd_queue_request(struct rd_request *request, struct rd_set *set,
                      struct rd_declaration *declaration, bool dry_run, bool force)
{
    enqueue((struct rd_apply){.set = set,
                              .request = request,
                              .declaration = declaration,
                              .dry_run = dry_run,
                              .force = force});
}

static struct ticket *queued_reconcile(const struct rd_set *set)
{
    for (const GList *link = set->applies.tail; link; link = link->prev) {
        struct ticket *ticket = link->data;

        if (!ticket->apply.request && ticket->stage != &running)
            return ticket;
    }
    return NULL;
}

void rd_queue_reconcile(struct rd_set *set)
{
    struct ticket *queued = queued_reconcile(set);

    if (queued && queued->wanted == set->wanted && current_gate != RD_GATE_SHUT)
        return;
    enqueue((struct rd_apply){.set = set});
    /* The older one lacks the claims for what the file says now, or for what is now in force. */
    if (queued)
        retire(queued);
}

static bool is_settled(const struct rd_set *set)
{
    return !set->wanted && !set->problem && set->waiting_for->len == 0 && rd_set_is_whole(set);
}

void rd_queue_unsettled(void)
{
    g_autoptr(GPtrArray) sets = rd_sets();

    has_news = false;
    for (guint i = 0; i < sets->len; i++) {
        if (!is_settled(sets->pdata[i]))
            rd_queue_reconcile(sets->pdata[i]);
    }
    look_soon();
}

void rd_queue_set_gate(enum rd_gate gate)
{
    current_gate = gate;
    while (at_gate.length > 0)
        move(at_gate.head->data, &ready);
    look_soon();
}

bool rd_queue_is_empty(void)
{
    return ticket_count() == 0 && !has_news;
}

void rd_queue_stop(void)
{
    is_stopped = true;
    while (ticket_count() > running.length) {
        const GQueue *stage = blocked.length ? &blocked : ready.length ? &ready : &at_gate;

        refuse(stage->tail->data, ECANCELED, "The daemon is stopping.");
    }
}
