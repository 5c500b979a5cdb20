/* SPDX-License-Identifier: MIT */
/* Reading the usual request. The framer has checked the text, so it ends with its own brace. */
#include "protocol/skim.h"

#include "protocol/parse.h"

#include <json.h>
#include <string.h>

struct skimmer {
    struct rd_json_text text;
    struct rd_skimmed *request;
    bool has_version;
};

static inline bool take(struct skimmer *skimmer, const char *token)
{
    struct rd_json_text *text = &skimmer->text;
    size_t length = strlen(token);

    if ((size_t)(text->end - text->at) < length || memcmp(text->at, token, length) != 0)
        return false;
    text->at += length;
    rd_skip_separators(text);
    return true;
}

static bool take_value(struct skimmer *skimmer, struct json_object **json)
{
    struct rd_error error = {0};
    int r = rd_parse_value(&skimmer->text, json, &error);

    rd_error_clear(&error);
    rd_skip_separators(&skimmer->text);
    return r == 0;
}

static bool take_version(struct skimmer *skimmer)
{
    if (skimmer->has_version)
        return false;
    skimmer->has_version = true;
    return take(skimmer, "\"2.0\"");
}

static bool take_id(struct skimmer *skimmer, struct rd_envelope *envelope)
{
    if (envelope->has_id)
        return false;
    envelope->has_id = true;
    return take_value(skimmer, &envelope->id) && rd_is_usable_id(envelope->id);
}

static bool take_method(struct skimmer *skimmer, struct rd_skimmed *request)
{
    const char *at = skimmer->text.at;
    size_t length = 0;

    if (request->envelope.method || *at++ != '"')
        return false;
    for (; *at != '"'; at++) {
        if (*at == '\\' || length == sizeof(request->method) - 1)
            return false;
        request->method[length++] = *at;
    }
    request->method[length] = '\0';
    request->envelope.method = request->method;
    skimmer->text.at = at + 1;
    rd_skip_separators(&skimmer->text);
    return true;
}

static bool take_member(struct skimmer *skimmer)
{
    struct rd_envelope *envelope = &skimmer->request->envelope;

    if (take(skimmer, "\"jsonrpc\""))
        return take_version(skimmer);
    if (take(skimmer, "\"id\""))
        return take_id(skimmer, envelope);
    if (take(skimmer, "\"method\""))
        return take_method(skimmer, skimmer->request);
    return take(skimmer, "\"params\"") && !envelope->params && *skimmer->text.at == '{' &&
           take_value(skimmer, &envelope->params);
}

bool rd_skim_request(const char *text, const struct rd_frame *frame, struct rd_skimmed *request)
{
    struct skimmer skimmer = {{text, text + frame->length}, request, false};

    request->envelope = (struct rd_envelope){0};

    bool is_usual = take(&skimmer, "{");

    while (is_usual && *skimmer.text.at != '}')
        is_usual = take_member(&skimmer);
    if (is_usual && skimmer.has_version && request->envelope.method)
        return true;
    rd_skimmed_clear(request);
    return false;
}

void rd_skimmed_clear(struct rd_skimmed *request)
{
    json_object_put(request->envelope.id);
    json_object_put(request->envelope.params);
    request->envelope = (struct rd_envelope){0};
}
