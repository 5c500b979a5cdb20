/* SPDX-License-Identifier: MIT */
/* Gathers the hosts' rails, makes paths of them, and deals the paths into trials. */
#include "client/rdmactl/ping/survey.h"

#include "client/rdmactl/doctor/wanted.h"
#include "client/rdmactl/fabric/match.h"
#include "client/rdmactl/ping/conflicts.h"
#include "client/rdmactl/ping/trial.h"
#include "client/rdmactl/session/remote.h"
#include "protocol/value.h"

#define DEFAULT_TIMEOUT_MS 30000

static int read_devices(json_object *list, struct rail_choice *choice)
{
    if (list && (length_of(list) == 0 || length_of(list) > MAX_RAILS))
        return usage_error("Name from 1 to %d devices.", MAX_RAILS);
    EACH_ITEM (item, list) {
        const char *text = item.value ? json_object_get_string(item.value) : "";
        struct named_port named;

        if (!parse_named_port(text, &named))
            return usage_error("'%s' is not DEVICE or DEVICE/PORT.", text);
        g_free(named.device);
        *RD_LIST_APPEND(choice->devices) = g_strdup(text);
    }
    return EXIT_OK;
}

/* The device gets half of a host's time, so that a host can still say that it has stalled. */
static int read_plan(struct survey *survey, const struct session *session, json_object *options)
{
    int64_t tos = member_number(options, "tos");
    int64_t flows = member(options, "flows") ? member_number(options, "flows") : DEFAULT_FLOWS;

    if (tos < 0 || tos > UINT8_MAX)
        return usage_error("--tos must be from 0 to %d.", UINT8_MAX);
    if (flows < 1 || flows > MAX_FLOWS)
        return usage_error("--flows must be from 1 to %d.", MAX_FLOWS);
    survey->timeout_ms = session->has_timeout ? session->timeout_ms : DEFAULT_TIMEOUT_MS;
    survey->tries_all_pairs = member_true(options, "all_pairs");
    survey->plan = (struct trial_plan){
        .flows = flows,
        .probes = PROBES_PER_QP,
        .round_trips = ROUND_TRIPS,
        .tos = tos,
        .has_tos = member(options, "tos") != NULL,
        .has_bandwidth_step = member_true(options, "bandwidth"),
        .timeout_ms = (survey->timeout_ms < 0 ? DEFAULT_TIMEOUT_MS : survey->timeout_ms) / 2,
    };
    return EXIT_OK;
}

static void ask_for_rails(struct survey *survey, const GPtrArray *hosts, struct rail_choice *near,
                          struct rail_choice *far)
{
    near->timeout_ms = far->timeout_ms = survey->plan.timeout_ms;
    for (unsigned int i = 0; i < hosts->len; i++) {
        struct member *host = &survey->hosts[i];

        host->name = hosts->pdata[i] ?: g_get_host_name();
        host->peer = peers_get(survey->peers, i);
        peer_send(host->peer, rail_choice_record(), i && far->devices.count ? far : near);
        peer_expect(host->peer, survey->timeout_ms);
    }
}

void survey_wait_for_rails(struct survey *survey)
{
    for (struct peer *peer; (peer = peers_next(survey->peers, PEER_FOREVER));)
        peer_receive(peer, rails_record(), &survey->hosts[peer->index].rails, 0);
}

int survey_begin(struct survey *survey, const struct session *session, const GPtrArray *hosts,
                 json_object *options)
{
    struct rail_choice near = {0}, far = {0};
    unsigned int logins = hosts->len - !hosts->pdata[0];
    struct peer_options how = remote_peer_options(session, logins);

    *survey = (struct survey){.host_count = hosts->len};

    int status = read_plan(survey, session, options)
                     ?: read_devices(member(options, "device"), &near)
                     ?: read_devices(member(options, "far_device"), &far);

    if (status == EXIT_OK) {
        survey->hosts = g_new0(struct member, hosts->len);
        survey->paths = g_ptr_array_new_with_free_func((GDestroyNotify)path_free);
        survey->peers = peers_start(hosts, PING_ROLE, &how);
        ask_for_rails(survey, hosts, &near, &far);
    }
    rd_value_clear(rail_choice_record(), &near);
    rd_value_clear(rail_choice_record(), &far);
    return status;
}

void survey_end(struct survey *survey)
{
    peers_free(survey->peers);
    g_ptr_array_unref(survey->paths);
    for (unsigned int i = 0; i < survey->host_count; i++)
        rd_value_clear(rails_record(), &survey->hosts[i].rails);
    g_free(survey->hosts);
}

bool takes_part(const struct member *host)
{
    if (host->peer->fault != PEER_OK)
        return false;
    RD_EACH (rail, host->rails.rails)
        if (rail_is_wanted(rail))
            return true;
    return false;
}

static void add_path(struct survey *survey, struct path_end from, struct path_end to)
{
    struct path *path = g_new(struct path, 1);

    *path = (struct path){.number = survey->paths->len, .ends = {from, to}};
    find_conflict(path);
    g_ptr_array_add(survey->paths, path);
}

/* Each turn of the outer loop gives paths that share no port. */
static void add_all_pairs(struct survey *survey, struct member *near, struct member *far,
                          const GArray *counterparts)
{
    const struct rail_pair *pairs = (const void *)counterparts->data;

    for (guint shift = 1; shift < counterparts->len; shift++)
        for (guint i = 0; i < counterparts->len; i++) {
            const struct rail *from = pairs[i].near;
            const struct rail *to = pairs[(i + shift) % counterparts->len].far;

            if (from && to)
                add_path(survey, (struct path_end){near, from}, (struct path_end){far, to});
        }
}

void survey_pair_hosts(struct survey *survey, struct member *near, struct member *far)
{
    if (!takes_part(near) || !takes_part(far))
        return;

    g_autoptr(GArray) pairs = rails_match(&near->rails, &far->rails);

    RD_EACH_OF (rail_pair, pair, pairs)
        add_path(survey, (struct path_end){near, pair->near}, (struct path_end){far, pair->far});
    if (survey->tries_all_pairs)
        add_all_pairs(survey, near, far, pairs);
}

/* The next one, round the ring, that no known reason keeps apart from it; or else itself. */
static size_t neighbour_of(const struct rails *rails, size_t index)
{
    const struct rail *rail = &rails->rails.items[index];

    for (size_t step = 1; step < rails->rails.count; step++) {
        size_t next = (index + step) % rails->rails.count;
        const struct rail *other = &rails->rails.items[next];

        if (rail_is_wanted(other) && rail_pair_is_usable(&(struct rail_pair){rail, other}) &&
            (rail->protocol == RD_PROTOCOL_ROCE || !rails_subnets_differ(rail, other)))
            return next;
    }
    return index;
}

void survey_pair_ports(struct survey *survey, struct member *host)
{
    const struct rail *rails = host->rails.rails.items;
    size_t count = takes_part(host) ? host->rails.rails.count : 0;

    for (size_t i = 0; i < count; i++)
        for (size_t j = i; j < count; j++)
            if (rail_is_wanted(&rails[i]) && rail_is_wanted(&rails[j]) &&
                (survey->tries_all_pairs || neighbour_of(&host->rails, i) == j ||
                 neighbour_of(&host->rails, j) == i))
                add_path(survey, (struct path_end){host, &rails[i]},
                         (struct path_end){host, &rails[j]});
}

/* A port that carries one path at a time has counters and a rate that are that path's. */
static bool claim_ports(GHashTable *busy, const struct path *path)
{
    for (int side = 0; side < 2; side++)
        if (g_hash_table_contains(busy, path->ends[side].rail) ||
            GPOINTER_TO_UINT(g_hash_table_lookup(busy, path->ends[side].host)) + 2 > MAX_SIDES)
            return false;
    for (int side = 0; side < 2; side++) {
        struct member *host = path->ends[side].host;
        unsigned int sides = GPOINTER_TO_UINT(g_hash_table_lookup(busy, host)) + 1;

        g_hash_table_add(busy, (void *)path->ends[side].rail);
        g_hash_table_insert(busy, host, GUINT_TO_POINTER(sides));
    }
    return true;
}

/* Moves as many as can go together from `waiting` into a new array. */
static GPtrArray *take_batch(GPtrArray *waiting)
{
    g_autoptr(GHashTable) busy = g_hash_table_new(NULL, NULL);
    GPtrArray *batch = g_ptr_array_new();
    guint left = 0;

    for (guint i = 0; i < waiting->len; i++) {
        if (claim_ports(busy, waiting->pdata[i]))
            g_ptr_array_add(batch, waiting->pdata[i]);
        else
            waiting->pdata[left++] = waiting->pdata[i];
    }
    g_ptr_array_set_size(waiting, (int)left);
    return batch;
}

static void try_unjudged(const struct survey *survey, const struct trial_plan *plan)
{
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();

    for (guint i = survey->tried; i < survey->paths->len; i++)
        if (!((struct path *)survey->paths->pdata[i])->is_judged)
            g_ptr_array_add(waiting, survey->paths->pdata[i]);
    while (waiting->len) {
        g_autoptr(GPtrArray) batch = take_batch(waiting);

        trial_run(survey->peers, batch, plan, survey->timeout_ms);
    }
}

void survey_run(struct survey *survey)
{
    struct trial_plan thorough = survey->plan;

    thorough.is_thorough = true;
    thorough.probes = PROBES_PER_QP;
    thorough.flows = MAX(thorough.flows, DEFAULT_FLOWS);
    try_unjudged(survey, &survey->plan);
    try_unjudged(survey, &thorough);
    thorough.waits_longer = true;
    try_unjudged(survey, &thorough);
    survey->tried = survey->paths->len;
}
