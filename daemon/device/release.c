/* SPDX-License-Identifier: MIT */
/* device.release. */
#include "daemon/base/loop.h"
#include "daemon/core/request.h"
#include "daemon/device/affected.h"
#include "daemon/device/discovery.h"
#include "daemon/device/queries.h"

#define CHECK_INTERVAL_MS 10
#define MAX_NAMED 5

#define RELEASE(X) \
    RD_DEVICE_QUERY(X) \
    X(BOOL, force, "Even while it is in use: its objects are lost, and regions lose its keys")
RD_PARAMS(device_release, RELEASE);

/* A request that waits for the device's contexts to close. */
struct release {
    struct rd_request *request;
    struct rd_device *device;
    struct event *timer;
    int64_t deadline; /* monotonic */
};

static int refuse_if_used(const struct rd_device *device, struct rd_error *error)
{
    g_autoptr(GPtrArray) users = rd_device_users(device);
    g_autoptr(GString) names = g_string_new(NULL);

    if (users->len == 0)
        return 0;
    for (guint i = 0; i < MIN(users->len, MAX_NAMED); i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "",
                               ((const struct rd_object *)users->pdata[i])->id);
    if (users->len > MAX_NAMED)
        g_string_append_printf(names, " and %u more", users->len - MAX_NAMED);
    rd_fail(error, EBUSY, "%s is in use by %s.", device->name, names->str);
    return rd_error_hint(error, "With \"force\" its objects are lost. Regions keep their bytes, "
                                "and lose their keys for this device.");
}

static int check(const struct rd_device *device, bool is_forced, struct rd_error *error)
{
    if (rd_device_has(device, &rd_kernel_verbs))
        return is_forced ? 0 : refuse_if_used(device, error);
    rd_fail(error, EOPNOTSUPP, "%s is bound to vfio-pci, and cannot be released.", device->name);
    return rd_error_hint(error, "Stop the daemon that serves it.");
}

/* While a lock is held, a worker may be opening or closing the context. */
static bool is_closed(const struct rd_device *device)
{
    for (const GList *link = device->contexts.head; link; link = link->next) {
        const struct rd_context *context = link->data;
        const struct rd_lock *lock = context->lock;

        if (lock->holder || (lock->outer && lock->outer->holder) || context->verbs)
            return false;
    }
    return true;
}

static void answer(struct rd_request *request)
{
    if (!request->error.code)
        g_string_assign(request->result, "{}");
    rd_request_answer(request);
    rd_request_finish(request);
}

static void on_timer(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    struct release *release = data;

    if (!is_closed(release->device)) {
        if (g_get_monotonic_time() < release->deadline)
            return rd_timer_start(release->timer, CHECK_INTERVAL_MS);
        rd_fail(&release->request->error, ETIMEDOUT,
                "%s is released, but stays open until it answers the calls under way.",
                release->device->name);
    }
    answer(release->request);
    event_free(release->timer);
    rd_device_unref(release->device);
    g_free(release);
}

static void start(struct rd_request *request, const void *params)
{
    const struct device_release *asked = params;
    struct rd_device *device = rd_device_find(asked->device, &request->error);

    if (!device || check(device, asked->force, &request->error) < 0)
        return answer(request);

    struct release *release = g_new(struct release, 1);

    *release = (struct release){
        .request = request,
        .device = rd_discovery_release(device),
        .timer = rd_event_new(-1, 0, on_timer, release),
        .deadline = g_get_monotonic_time() + (int64_t)rd_settings()->job_timeout_ms * 1000,
    };
    rd_timer_start(release->timer, 0);
}

static const struct rd_method methods[] = {
    {"device.release", "Close a device, so that its driver can be unloaded", device_release_record,
     .role = RD_ADMIN, .start = start},
    {0},
};

RD_MODULE(release, .methods = methods);
