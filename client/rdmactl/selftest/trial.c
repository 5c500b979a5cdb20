/* SPDX-License-Identifier: MIT */
/* Makes a check's calls, and keeps its outcome. */
#include "client/rdmactl/selftest/trial.h"

#include <errno.h>
#include <string.h>

#define POLL_MICROSECONDS 2000

static void free_reply(void *reply)
{
    rdmad_reply_free(reply);
}

static void on_event(struct rdmad *client G_GNUC_UNUSED, const char *method G_GNUC_UNUSED,
                     json_object *event, void *events)
{
    json_object_array_add(events, json_object_get(event));
}

void trial_init(struct trial *trial, struct target *target, bool is_probe)
{
    *trial = (struct trial){
        .target = target,
        .is_probe = is_probe,
        .context = "",
        .events = json_object_new_array(),
        .replies = g_ptr_array_new_with_free_func(free_reply),
        .blocks = g_ptr_array_new_with_free_func(g_free),
    };
    rdmad_set_notify(target->session->client, on_event, trial->events);
}

void trial_clear(struct trial *trial)
{
    rdmad_set_notify(trial->target->session->client, NULL, NULL);
    json_object_put(trial->events);
    g_ptr_array_unref(trial->replies);
    g_ptr_array_unref(trial->blocks);
}

static void *keep(struct trial *trial, void *block)
{
    g_ptr_array_add(trial->blocks, block);
    return block;
}

const char *text(struct trial *trial, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    char *result = g_strdup_vprintf(format, arguments);

    va_end(arguments);
    return keep(trial, result);
}

static void conclude(struct trial *trial, enum outcome outcome, const char *detail)
{
    if (!trial_is_ok(trial))
        return;
    trial->outcome = outcome;
    trial->detail = detail;
}

void expect(struct trial *trial, bool condition, const char *format, ...)
{
    va_list arguments;

    if (condition)
        return;
    va_start(arguments, format);
    conclude(trial, OUTCOME_FAILED, keep(trial, g_strdup_vprintf(format, arguments)));
    va_end(arguments);
}

void skip_unless(struct trial *trial, bool condition, const char *reason)
{
    if (!condition)
        conclude(trial, OUTCOME_SKIPPED, reason);
}

void unsupported_unless(struct trial *trial, bool condition)
{
    if (!condition)
        conclude(trial, OUTCOME_UNSUPPORTED, NULL);
}

static const char *explain(struct trial *trial, const char *method, int status,
                           const struct rdmad_reply *reply)
{
    json_object *data = member(rdmad_reply_error(reply), "data");
    const char *name = member_text(data, "errno"), *advice = member_text(data, "hint");

    return text(trial, "%s: %s%s%s", method, rdmad_strerror(status, reply),
                name ? text(trial, " (%s)", name) : "", advice ? text(trial, " %s", advice) : "");
}

/* Takes over params. */
static json_object *send_request(struct trial *trial, const char *method, json_object *params)
{
    struct rdmad_reply *reply;
    int r = rdmad_call(trial->target->session->client, method, params, &reply);

    g_ptr_array_add(trial->replies, reply);
    if (r == -EOPNOTSUPP && trial->is_probe)
        conclude(trial, OUTCOME_UNSUPPORTED, text(trial, "%s", rdmad_strerror(r, reply)));
    else if (r < 0)
        conclude(trial, OUTCOME_FAILED, explain(trial, method, r, reply));
    if (!reply)
        trial->target->is_daemon_lost = true;
    return rdmad_reply_result(reply);
}

/* NULL once the trial has ended. */
G_GNUC_PRINTF(2, 0)
static json_object *parse_members(struct trial *trial, const char *format, va_list arguments)
{
    if (!trial_is_ok(trial))
        return NULL;

    g_autofree char *members = g_strdup_vprintf(format, arguments);
    g_autofree char *whole = g_strconcat("{", g_strdelimit(members, "'", '"'), "}", NULL);
    json_object *params = json_tokener_parse(whole);

    expect(trial, params, "A reply held a value that cannot be passed on: %s", whole);
    return params;
}

json_object *trial_call(struct trial *trial, const char *method, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    json_object *params = parse_members(trial, format, arguments);

    va_end(arguments);
    return params ? send_request(trial, method, params) : NULL;
}

const char *trial_create(struct trial *trial, const char *kind, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    json_object *params = parse_members(trial, format, arguments);

    va_end(arguments);
    return params ? text_of(send_request(trial, text(trial, "%s.create", kind), params), "id") : "";
}

/* A ' in the name must not be taken for a quote. */
const char *device_name(struct trial *trial)
{
    g_auto(GStrv) parts = g_strsplit(json_text(member(trial->target->device, "name")), "'", -1);

    return keep(trial, g_strjoinv("\\u0027", parts));
}

void trial_open(struct trial *trial)
{
    trial->context = trial_create(trial, "context", "'device': %s", device_name(trial));
}

void trial_destroy(struct trial *trial, const char *id)
{
    struct trial before = *trial;

    if (!*id || trial->target->is_daemon_lost)
        return;
    trial->outcome = OUTCOME_PASSED;
    trial->is_probe = false;
    trial_call(trial, method_of(trial, id, "destroy"), "'id': '%s', 'cascade': true%s", id,
               g_str_has_prefix(id, "region:") ? ", 'force': true" : "");
    if (trial_is_ok(trial))
        trial->outcome = before.outcome;
    else if (before.outcome == OUTCOME_FAILED)
        trial->detail = text(trial, "%s Then %s", before.detail, trial->detail);
}

bool keep_waiting(struct trial *trial, int64_t since, const char *what)
{
    int seconds = trial->target->wait_seconds;

    expect(trial, g_get_monotonic_time() - since < seconds * G_TIME_SPAN_SECOND,
           "No %s came within %d s.", what, seconds);
    if (trial_is_ok(trial))
        g_usleep(POLL_MICROSECONDS);
    return trial_is_ok(trial);
}

json_object *await_event(struct trial *trial, const char *type, const char *object)
{
    const char *what = text(trial, "%s event", type);
    int64_t start = g_get_monotonic_time();

    do {
        /* Events are read along with any reply. */
        trial_call(trial, "daemon.ping", " ");
        EACH_ITEM (event, trial->events)
            if (member_is(event.value, "type", type) && member_is(event.value, "object", object))
                return event.value;
    } while (keep_waiting(trial, start, what));
    return NULL;
}

const char *text_of(json_object *object, const char *key)
{
    return member(object, key) ? member_text(object, key) : "";
}

uint64_t number_of(json_object *object, const char *key)
{
    return g_ascii_strtoull(text_of(object, key), NULL, 0);
}

struct bytes zeroes(struct trial *trial, size_t length)
{
    return (struct bytes){keep(trial, g_malloc0(length)), length};
}

struct bytes random_bytes(struct trial *trial, size_t length)
{
    struct bytes bytes = zeroes(trial, length);

    /* Never zero, which is what memory holds where nothing has arrived. */
    for (size_t i = 0; i < length; i++)
        bytes.data[i] = (uint8_t)g_random_int_range(1, UINT8_MAX + 1);
    return bytes;
}

const char *base64(struct trial *trial, struct bytes bytes)
{
    return keep(trial, g_base64_encode(bytes.data, bytes.length));
}

struct bytes bytes_of(struct trial *trial, json_object *object, const char *key, size_t length)
{
    struct bytes bytes;

    bytes.data = keep(trial, g_base64_decode(text_of(object, key), &bytes.length));
    expect(trial, bytes.length == length, "A reply had %zu bytes, not %zu.", bytes.length, length);
    return bytes.length == length ? bytes : zeroes(trial, length);
}

const char *method_of(struct trial *trial, const char *id, const char *verb)
{
    return text(trial, "%.*s.%s", (int)strcspn(id, ":"), id, verb);
}

struct bytes read_memory(struct trial *trial, const char *id, size_t offset, size_t length)
{
    json_object *result =
        trial_call(trial, method_of(trial, id, "read"), "'id': '%s', 'offset': %zu, 'length': %zu",
                   id, offset, length);

    return bytes_of(trial, result, "data", length);
}

void write_memory(struct trial *trial, const char *id, size_t offset, struct bytes bytes)
{
    trial_call(trial, method_of(trial, id, "write"), "'id': '%s', 'offset': %zu, 'data': '%s'", id,
               offset, base64(trial, bytes));
}

void expect_bytes(struct trial *trial, struct bytes found, struct bytes expected)
{
    expect(trial, found.length == expected.length, "%zu bytes arrived, not %zu.", found.length,
           expected.length);
    for (size_t i = 0; trial_is_ok(trial) && i < expected.length; i++)
        expect(trial, found.data[i] == expected.data[i], "Byte %zu of %zu is 0x%02x, not 0x%02x.",
               i, expected.length, found.data[i], expected.data[i]);
    if (trial_is_ok(trial))
        trial->bytes += expected.length;
}

void expect_stored(struct trial *trial, const char *id, size_t offset, struct bytes expected)
{
    expect_bytes(trial, read_memory(trial, id, offset, expected.length), expected);
}

int take_descriptor(struct trial *trial, size_t index)
{
    if (!trial_is_ok(trial))
        return -EBADF;

    int fd = rdmad_reply_take_fd(trial->replies->pdata[trial->replies->len - 1], index);

    expect(trial, fd >= 0, "A reply lacked its descriptor.");
    return fd;
}
