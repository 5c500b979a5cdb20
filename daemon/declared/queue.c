/* SPDX-License-Identifier: MIT */
/* The queue of applies. */
#include "daemon/declared/queue.h"

#include "daemon/declared/apply.h"
#include "daemon/declared/leftovers.h"
#include "daemon/loop.h"

static GQueue waiting, running;
static enum rd_gate current_gate;
static bool is_stopped;

#define DECLARATIONS_OF(apply) \
    { \
        (apply)->declaration, (apply)->set->declaration, (apply)->set->wanted \
    }

/* Whether `a` declares or refers to a name that `b` declares. */
static bool reaches(const struct rd_declaration *a, const struct rd_declaration *b)
{
    for (size_t i = 0; b && i < rd_declaration_size(a); i++) {
        const struct rd_entry *entry = a->entries->pdata[i];

        if (rd_declaration_find(b, entry->name))
            return true;
        for (guint k = 0; k < entry->references->len; k++) {
            if (rd_declaration_find(b, rd_entry_reference(entry, k)->text))
                return true;
        }
    }
    return false;
}

static bool overlap(const struct rd_apply *first, const struct rd_apply *second)
{
    const struct rd_declaration *a[] = DECLARATIONS_OF(first), *b[] = DECLARATIONS_OF(second);
    bool do_overlap = first->set == second->set;

    for (size_t i = 0; i < G_N_ELEMENTS(a); i++) {
        for (size_t k = 0; k < G_N_ELEMENTS(b); k++)
            do_overlap = do_overlap || reaches(a[i], b[k]) || reaches(b[k], a[i]);
    }
    return do_overlap;
}

static bool passes_gate(const struct rd_apply *apply)
{
    const struct rd_declaration *declarations[] = DECLARATIONS_OF(apply);

    for (size_t i = 0; current_gate == RD_GATE_AJAR && i < G_N_ELEMENTS(declarations); i++) {
        for (size_t k = 0; k < rd_declaration_size(declarations[i]); k++) {
            if (((struct rd_entry *)declarations[i]->entries->pdata[k])->kind->holds_data)
                return false;
        }
    }
    return current_gate != RD_GATE_SHUT;
}

/* The first from `link` on, and before `apply` itself, that it must wait for. */
static const struct rd_apply *find_blocker(const GList *link, const struct rd_apply *apply)
{
    for (; link && link->data != apply; link = link->next) {
        if (overlap(link->data, apply))
            return link->data;
    }
    return NULL;
}

static void retire(struct rd_apply *apply)
{
    struct rd_request *request = apply->request;
    struct rd_set *set = apply->set;

    rd_apply_free(apply);
    set->applies--;
    rd_set_drop_if_empty(set);
    if (request)
        rd_request_finish(request);
}

static void turn_away(struct rd_apply *apply, int number, const char *message)
{
    if (apply->request) {
        rd_fail(&apply->request->error, number, "%s", message);
        rd_request_answer(apply->request);
    }
    retire(apply);
}

/* Its target may have gone while it waited. */
static bool is_pointless(const struct rd_apply *apply)
{
    return !apply->request && !apply->set->declaration && !apply->set->wanted;
}

/* False if it must stay in the queue. */
static bool try_to_start(GList *link)
{
    struct rd_apply *apply = link->data;
    const struct rd_apply *blocker = find_blocker(running.head, apply);
    bool is_hopeless = blocker && blocker->is_overdue && apply->request;

    if (!is_hopeless && (blocker || !passes_gate(apply) || find_blocker(waiting.head, apply)))
        return false;
    g_queue_delete_link(&waiting, link);
    if (is_hopeless) {
        turn_away(apply, ETIMEDOUT,
                  "An earlier apply of these objects still waits for its device.");
    } else if (is_pointless(apply)) {
        retire(apply);
    } else {
        g_queue_push_tail(&running, apply);
        rd_apply_start(apply);
    }
    return true;
}

static void look_soon(void);

/* One at a time, so that the loop's other work gets its turn. */
static void look(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    for (GList *link = waiting.head; link; link = link->next) {
        if (try_to_start(link))
            return look_soon();
    }
    if (current_gate == RD_GATE_OPEN && !is_stopped && rd_queue_is_empty())
        rd_leftovers_add_forgotten();
}

static void look_soon(void)
{
    static struct event *timer;

    if (!timer)
        timer = rd_event_new(-1, 0, look, NULL);
    rd_timer_start(timer, 0);
}

static void on_done(struct rd_apply *apply)
{
    g_queue_remove(&running, apply);
    if (!is_stopped)
        rd_leftovers_collect();
    if (apply->has_news)
        rd_queue_unsettled();
    look_soon();
    retire(apply);
}

static void enqueue(struct rd_apply template)
{
    struct rd_apply *apply = g_memdup2(&template, sizeof(template));

    apply->done = on_done;
    apply->stalled = look_soon;
    apply->set->applies++;
    if (is_stopped)
        return turn_away(apply, ECANCELED, "The daemon is stopping.");
    g_queue_push_tail(&waiting, apply);
    look_soon();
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

void rd_queue_upkeep(struct rd_set *set)
{
    for (const GList *link = waiting.head; link; link = link->next) {
        const struct rd_apply *apply = link->data;

        if (apply->set == set && !apply->request)
            return;
    }
    enqueue((struct rd_apply){.set = set});
}

static bool is_settled(const struct rd_set *set)
{
    return !set->wanted && !set->problem && set->waiting_for->len == 0 && rd_set_is_whole(set);
}

void rd_queue_unsettled(void)
{
    g_autoptr(GPtrArray) sets = rd_sets();

    for (guint i = 0; i < sets->len; i++) {
        if (!is_settled(sets->pdata[i]))
            rd_queue_upkeep(sets->pdata[i]);
    }
    look_soon();
}

void rd_queue_set_gate(enum rd_gate gate)
{
    current_gate = gate;
    look_soon();
}

bool rd_queue_is_empty(void)
{
    return waiting.length + running.length == 0;
}

void rd_queue_stop(void)
{
    is_stopped = true;
    while (waiting.length > 0)
        turn_away(g_queue_pop_head(&waiting), ECANCELED, "The daemon is stopping.");
}
