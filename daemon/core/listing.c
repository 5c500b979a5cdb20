/* SPDX-License-Identifier: MIT */
/* Objects as clients see them. */
#include "daemon/core/listing.h"

#include "daemon/core/registry.h"
#include "daemon/device/device.h"
#include "daemon/settings.h"
#include "protocol/encode.h"
#include "protocol/spelling.h"
#include "protocol/writer.h"

#include <inttypes.h>

#define PAGE_REQUEST(X) \
    X(DEVICE, device, "Only those on this device") \
    X(STRING, cursor, "Where to go on: the \"next\" of the page before") \
    X(U32, limit, "Most objects on the page", .initial = 1000, .min = 1, .max = 10000)
RD_PARAMS(page_request, PAGE_REQUEST);

#define PAGE(X) \
    X(LIST(RAW), items, "The objects, oldest first") \
    X(STRING, next, "Cursor of the next page; null on the last", .nullable = true)
RD_RESULT(page, PAGE);

static void encode_header(const struct rd_encoder *encoder, const struct rd_object *object)
{
    g_autoptr(GPtrArray) uses = g_ptr_array_new();

    for (const GSList *link = object->uses; link; link = link->next) {
        struct rd_object *used = ((struct rd_edge *)link->data)->used;

        if (used->phase == RD_LIVE && !g_ptr_array_find(uses, used, NULL))
            g_ptr_array_insert(uses, 0, used);
    }

    struct rd_object_header header = {
        .id = (char *)object->id,
        .kind = (char *)object->kind->name,
        .name = object->name,
        .owner = object->owner->name,
        .device = object->context->device ? (char *)object->context->device->name : NULL,
        .context = object->kind->opens_context ? NULL : object->context->object,
        .persist = !object->session,
        .lost = rd_object_is_lost(object),
        .uses = {(struct rd_object **)uses->pdata, uses->len},
    };

    rd_encode_members(encoder, rd_object_header_record(), &header);
}

static void describe(const struct rd_object *object, const void *params, const void *state,
                     GString *out)
{
    struct rd_encoder encoder = {.out = out, .spell = rd_object_id};

    rd_write_open(out, '{');
    encode_header(&encoder, object);
    rd_encode_members(&encoder, rd_kind_layout(object->kind)->shown_params, params);
    rd_encode_members(&encoder, object->kind->state(), state);
    rd_write_close(out, '}');
}

void rd_object_describe(const struct rd_object *object, GString *out)
{
    describe(object, object->shown_params, object->shown_state, out);
}

size_t rd_object_measure(const struct rd_object *object)
{
    g_autoptr(GString) text = g_string_new(NULL);

    describe(object, object->params, object->state, text);
    return text->len;
}

static GString *describe_item(const struct rd_object *object, bool in_full)
{
    GString *text = g_string_new(NULL);

    if (in_full) {
        rd_object_describe(object, text);
        return text;
    }
    rd_write_open(text, '{');
    encode_header(&(struct rd_encoder){.out = text, .spell = rd_object_id}, object);
    rd_write_close(text, '}');
    return text;
}

static bool lies_on(const struct rd_object *object, const struct rd_device *device)
{
    return object->kind->uses_device ? object->kind->uses_device(object, device)
                                     : object->context->device == device;
}

uint64_t rd_page_room(void)
{
    return MIN(RD_PAGE_BYTES, rd_settings()->limits.message_memory);
}

static int list(struct rd_call *call)
{
    const struct page_request *request = call->params;
    const struct rd_kind *kind = call->method->kind;
    struct rd_device *device = NULL;
    struct page *page = call->result;
    uint64_t last = 0;

    if (request->cursor && !rd_parse_u64(request->cursor, &last))
        return rd_fail_param(call->error, "cursor", "\"cursor\" must be the \"next\" of a page.");
    if (request->device && !(device = rd_device_find(request->device, call->error)))
        return -call->error->number;

    GPtrArray *items = g_ptr_array_new();
    uint64_t room = rd_page_room();

    for (GTreeNode *node = rd_objects_after(kind, last); node; node = g_tree_node_next(node)) {
        const struct rd_object *object = g_tree_node_value(node);

        if (object->phase != RD_LIVE || !rd_object_is_visible(object, call->session) ||
            (device && !lies_on(object, device)))
            continue;
        if (items->len == request->limit || room == 0) {
            page->next = g_strdup_printf("%" PRIu64, last);
            break;
        }

        GString *item = describe_item(object, kind != NULL);

        room -= MIN(room, item->len);
        g_ptr_array_add(items, g_string_free(item, FALSE));
        last = object->number;
    }
    page->items.count = items->len;
    page->items.items = (char **)g_ptr_array_free(items, FALSE);
    return 0;
}

/* An observer may ask, and sees none. */
#define LISTING \
    .params = page_request_record, .result = page_record, .item = rd_object_header_record, \
    .role = RD_OBSERVER, .effect = RD_READS, .reply_bytes = RD_PAGE_BYTES, .answer = list, \
    .verb = RD_VERB_LIST

const struct rd_method rd_list_method = {LISTING};

static const struct rd_method methods[] = {
    {.name = "object.list", .doc = "List the objects of every kind, by what they share", LISTING},
    {0},
};

static const struct rd_group groups[] = {{"object", "Objects of any kind"}, {0}};

RD_MODULE(listing, .groups = groups, .methods = methods);
