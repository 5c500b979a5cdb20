/* SPDX-License-Identifier: MIT */
/*
 * Lists the RDMA devices and, with -f, prints events as they happen, across daemon restarts.
 *
 *     cc watch.c -o watch $(pkg-config --cflags --libs librdmad)
 */
#include <errno.h>
#include <rdmad.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *text(struct json_object *object, const char *key)
{
    return json_object_get_string(json_object_object_get(object, key));
}

static int list_devices(struct rdmad *client)
{
    struct rdmad_reply *reply;
    int status = rdmad_call(client, "device.list", NULL, &reply);

    if (status == 0) {
        struct json_object *items = json_object_object_get(rdmad_reply_result(reply), "items");

        printf("%zu device(s)\n", json_object_array_length(items));
        for (size_t i = 0; i < json_object_array_length(items); i++) {
            struct json_object *device = json_object_array_get_idx(items, i);

            printf("%s %s\n", text(device, "name"), text(device, "node_guid"));
        }
    } else {
        fprintf(stderr, "device.list: %s\n", rdmad_strerror(status, reply));
    }
    rdmad_reply_free(reply);
    return status;
}

static void print_event(struct rdmad *client, const char *method, struct json_object *event,
                        void *stream)
{
    (void)client;
    if (strcmp(method, "event") == 0)
        fprintf(stream, "%s: %s\n", text(event, "type"), text(event, "message"));
}

static int follow_events(struct rdmad *client)
{
    rdmad_set_notify(client, print_event, stdout);

    int status = rdmad_call(client, "event.subscribe", NULL, NULL);

    if (status < 0) {
        fprintf(stderr, "event.subscribe: %s\n", rdmad_strerror(status, NULL));
        return status;
    }
    puts("Waiting for events");
    for (;;) {
        fflush(stdout);
        status = rdmad_wait(client, -1);
        if (status < 0 && status != -EINTR)
            while (rdmad_reconnect(client) < 0)
                sleep(1);
    }
}

int main(int argc, char **argv)
{
    struct rdmad *client;
    int status = rdmad_connect(NULL, &client);

    if (status < 0) {
        fprintf(stderr, "%s: %s\n", rdmad_default_socket(), rdmad_strerror(status, NULL));
        return 1;
    }
    status = list_devices(client);
    if (status == 0 && argc > 1 && strcmp(argv[1], "-f") == 0)
        status = follow_events(client);
    rdmad_close(client);
    return status < 0;
}
