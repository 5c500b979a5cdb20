/* SPDX-License-Identifier: MIT */
/* Choosing a device's provider, and refusing calls that need a feature which it lacks. */
#include "daemon/device/provider.h"

#include "daemon/core/device.h"

#define MLX5_HINT "That needs an mlx5 (ConnectX) device."

const struct rd_feature rd_kernel_verbs, rd_basic_verbs, rd_queries, rd_shared_contexts;
const struct rd_feature rd_mlx5_firmware = {MLX5_HINT}, rd_mlx5_verbs = {MLX5_HINT};

static const struct rd_provider standard = {
    .features =
        (const struct rd_feature *const[]){&rd_kernel_verbs, &rd_basic_verbs, &rd_queries, NULL},
    .driver = &rd_kernel_driver,
};

static GSList *providers;

void rd_provider_register(const struct rd_provider *provider)
{
    providers = g_slist_prepend(providers, (void *)provider);
}

const struct rd_provider *rd_provider_for(struct ibv_device *verbs)
{
    for (const GSList *link = providers; link; link = link->next) {
        const struct rd_provider *provider = link->data;

        if (provider->claims(verbs))
            return provider;
    }
    return &standard;
}

bool rd_device_has(const struct rd_device *device, const struct rd_feature *feature)
{
    const struct rd_feature *const *has = device->provider->features;

    while (*has && *has != feature)
        has++;
    return *has != NULL;
}

int rd_need(struct rd_call *call, const struct rd_feature *feature, const char *what)
{
    const char *hint = call->device->provider->hint ? call->device->provider->hint : feature->hint;

    if (rd_device_has(call->device, feature))
        return 0;
    rd_unsupported(call, what);
    return hint ? rd_error_hint(call->error, "%s", hint) : -EOPNOTSUPP;
}

int rd_provider_check_call(struct rd_call *call)
{
    const struct rd_driver_ops *driver = call->device->provider->driver;
    struct rd_need need = call->method->needs.feature || !call->object ? call->method->needs
                                                                       : call->object->kind->needs;

    /* A teardown has no session, and destroys only what passed this check when it was created. */
    if (!call->session)
        return 0;

    int r = rd_need(call, need.feature ? need.feature : &rd_kernel_verbs,
                    need.what ? need.what : call->method->name);

    return r == 0 && driver->check_call ? driver->check_call(call) : r;
}
