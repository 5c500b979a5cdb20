/* SPDX-License-Identifier: MIT */
/* Quotas, pools and charges. */
#include "daemon/base/quota.h"

#include "daemon/base/settings.h"
#include "daemon/base/thread.h"
#include "protocol/format.h"
#include "protocol/value.h"

#include <inttypes.h>
#include <sys/resource.h>

#define MODEST_FRACTION 16

static struct rd_pool connections = {.name = "the daemon's connections",
                                     .limit = "total_connections"};
static struct rd_pool memory = {
    .name = "the memory for messages", .limit = "total_message_memory", .is_bytes = true};
static struct rd_pool files = {.name = "the daemon's descriptors", .limit = "LimitNOFILE"};

static const struct {
    const char *quota; /* its row in the table of limits */
    const char *noun;  /* where that row bounds more than one thing */
    struct rd_pool *pool;
} resources[RD_RESOURCE_COUNT] = {
    [RD_CONNECTIONS] = {"connections", "", &connections},
    [RD_INPUT_BYTES] = {"input_bytes", "", &memory},
    [RD_MESSAGE_MEMORY] = {"message_memory", "", &memory},
    [RD_REPLY_BYTES] = {"message_memory", " for replies not yet read", &memory},
    [RD_OBJECTS] = {"objects", "", NULL},
    [RD_DESCRIPTORS] = {"descriptors", "", &files},
    [RD_PINNED_BYTES] = {"pinned_bytes", "", NULL},
};

static uint64_t totals[RD_RESOURCE_COUNT];

static uint64_t three_quarters(uint64_t amount)
{
    return amount - amount / 4;
}

void rd_pool_divide(struct rd_pool *pool, uint64_t capacity, uint64_t user_size)
{
    pool->user_size = user_size ? user_size : MAX(capacity / 4, 1);
    pool->size = MAX(three_quarters(capacity), pool->user_size);
}

/* Reads the settings each time, since a reload can change them. */
static void size_own_pool(struct rd_pool *pool)
{
    static struct rlimit open_files;

    if (!open_files.rlim_cur)
        getrlimit(RLIMIT_NOFILE, &open_files);
    if (pool == &files)
        pool->size = three_quarters(open_files.rlim_cur);
    else if (pool == &connections)
        pool->size = rd_settings()->limits.total_connections;
    else if (pool == &memory)
        pool->size = rd_settings()->limits.total_message_memory;
}

struct rd_charge rd_charge_for(struct rd_user *user, enum rd_resource resource)
{
    return (struct rd_charge){.user = user, .resource = resource, .pool = resources[resource].pool};
}

struct rd_charge rd_charge_in(struct rd_user *user, struct rd_pool *pool)
{
    return (struct rd_charge){.user = user, .resource = RD_NO_QUOTA, .pool = pool};
}

static bool fits(uint64_t used, uint64_t more, uint64_t limit)
{
    return used <= limit && more <= limit - used;
}

static struct rd_formatted format_amount(bool is_bytes, uint64_t amount)
{
    struct rd_formatted formatted;

    if (is_bytes)
        return rd_format_size(amount);
    g_snprintf(formatted.text, sizeof(formatted.text), "%" PRIu64, amount);
    return formatted;
}

static const struct rd_field *quota_field(enum rd_resource resource)
{
    static const struct rd_field *fields[RD_RESOURCE_COUNT];

    if (!fields[resource])
        fields[resource] = rd_record_find(rd_limits_record(), resources[resource].quota);
    return fields[resource];
}

static int check_quota(const struct rd_charge *charge, uint64_t more, struct rd_error *error)
{
    const struct rd_field *field = quota_field(charge->resource);
    uint64_t limit = rd_load_uint(rd_field_slot(field, &rd_settings()->limits), field->size);
    uint64_t used = charge->user->usage[charge->resource];
    bool is_bytes = field->type == RD_TYPE_SIZE;

    if (fits(used, more, limit))
        return 0;
    if (!error)
        return -EDQUOT;
    rd_fail(error, EDQUOT, "User %s would pass the %s quota of %s%s: %s in use, %s more asked for.",
            charge->user->name, field->name, format_amount(is_bytes, limit).text,
            resources[charge->resource].noun, format_amount(is_bytes, used).text,
            format_amount(is_bytes, more).text);
    rd_error_hint(error, "Free some, or have limits.%s raised in the daemon's settings.",
                  field->name);
    return rd_error_limit(error, field->name);
}

static uint64_t held_in(const struct rd_pool *pool, const struct rd_user *user)
{
    const uint64_t *held = pool->held ? g_hash_table_lookup(pool->held, user) : NULL;

    return held ? *held : 0;
}

static int refuse_share(const struct rd_charge *charge, uint64_t more, struct rd_error *error)
{
    const struct rd_pool *pool = charge->pool;

    rd_fail(error, EDQUOT,
            "User %s would pass one user's share of %s, which is %s: %s in use, %s more asked for.",
            charge->user->name, pool->name, format_amount(pool->is_bytes, pool->user_size).text,
            format_amount(pool->is_bytes, held_in(pool, charge->user)).text,
            format_amount(pool->is_bytes, more).text);
    rd_error_hint(error, "Free some, or ask an admin about the limit %s.", pool->limit);
    return rd_error_limit(error, pool->limit);
}

static int refuse_pool(const struct rd_charge *charge, uint64_t more, struct rd_error *error)
{
    const struct rd_pool *pool = charge->pool;

    rd_fail(error, EDQUOT,
            "Too little of %s is left for user %s: all users hold %s, of which %s is yours, and %s "
            "more is asked for.",
            pool->name, charge->user->name, format_amount(pool->is_bytes, pool->used).text,
            format_amount(pool->is_bytes, held_in(pool, charge->user)).text,
            format_amount(pool->is_bytes, more).text);
    rd_error_hint(error, "Try again later, or ask an admin about the limit %s.", pool->limit);
    return rd_error_limit(error, pool->limit);
}

static int check_pool(const struct rd_charge *charge, uint64_t more, struct rd_error *error)
{
    struct rd_pool *pool = charge->pool;

    size_own_pool(pool);

    uint64_t held = held_in(pool, charge->user);
    bool is_modest = fits(held, more, pool->size / MODEST_FRACTION);
    uint64_t room = is_modest ? pool->size : MAX(three_quarters(pool->size), pool->user_size);

    if (pool->user_size && !fits(held, more, pool->user_size))
        return error ? refuse_share(charge, more, error) : -EDQUOT;
    if (pool->size && !fits(pool->used, more, room))
        return error ? refuse_pool(charge, more, error) : -EDQUOT;
    return 0;
}

int rd_charge_check(const struct rd_charge *charge, enum rd_role role, uint64_t more,
                    struct rd_error *error)
{
    rd_assert_on_loop();
    if (role == RD_ADMIN || more == 0)
        return 0;

    int r = charge->resource == RD_NO_QUOTA ? 0 : check_quota(charge, more, error);

    return r == 0 && charge->pool ? check_pool(charge, more, error) : r;
}

int rd_charge_set(struct rd_charge *charge, enum rd_role role, uint64_t amount,
                  struct rd_error *error)
{
    int r = rd_charge_check(charge, role, amount - MIN(amount, charge->amount), error);

    if (r == 0)
        rd_charge_force(charge, amount);
    return r;
}

static void adjust(uint64_t *sum, uint64_t before, uint64_t after)
{
    g_assert(*sum >= before);
    *sum += after - before;
}

static void adjust_pool(const struct rd_charge *charge, uint64_t amount)
{
    struct rd_pool *pool = charge->pool;

    if (!pool->held)
        pool->held = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    uint64_t *held = g_hash_table_lookup(pool->held, charge->user);

    if (!held) {
        held = g_new0(uint64_t, 1);
        g_hash_table_insert(pool->held, charge->user, held);
    }
    adjust(held, charge->amount, amount);
    adjust(&pool->used, charge->amount, amount);
    if (pool->used == 0)
        g_clear_pointer(&pool->held, g_hash_table_unref);
}

void rd_charge_force(struct rd_charge *charge, uint64_t amount)
{
    rd_assert_on_loop();
    if (amount == charge->amount)
        return;
    if (charge->resource != RD_NO_QUOTA) {
        adjust(&charge->user->usage[charge->resource], charge->amount, amount);
        adjust(&totals[charge->resource], charge->amount, amount);
    }
    if (charge->pool)
        adjust_pool(charge, amount);
    charge->amount = amount;
}

void rd_charge_release(struct rd_charge *charge)
{
    rd_charge_force(charge, 0);
}

uint64_t rd_resource_total(enum rd_resource resource)
{
    return totals[resource];
}
