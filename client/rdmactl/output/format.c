/* SPDX-License-Identifier: MIT */
/* Turns the protocol's values into text with human units. */
#include "client/rdmactl/output/format.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "client/rdmactl/base/schema.h"
#include "protocol/format.h"

static const char *const rates[] = {"bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s", NULL};

char *format_size(uint64_t bytes)
{
    return g_strdup(rd_format_short_size(bytes).text);
}

char *format_bit_rate(double bits_per_second)
{
    return g_strdup(rd_format_scaled(bits_per_second, 1000, rates).text);
}

char *format_link_rate(uint64_t mbps)
{
    return format_bit_rate((double)mbps * 1e6);
}

char *format_duration(uint64_t seconds)
{
    unsigned minutes = seconds / 60 % 60;
    unsigned hours = seconds / 3600 % 24;

    if (seconds >= 86400)
        return g_strdup_printf("%" PRIu64 "d %uh", seconds / 86400, hours);
    if (hours > 0)
        return g_strdup_printf("%uh %umin", hours, minutes);
    if (minutes > 0)
        return g_strdup_printf("%umin %" PRIu64 "s", minutes, seconds % 60);
    return g_strdup_printf("%" PRIu64 "s", seconds);
}

char *format_label(json_object *object)
{
    const char *name = member_text(object, "name");

    return name ? g_strdup_printf("%s (%s)", member_text(object, "id"), name)
                : g_strdup(member_text(object, "id"));
}

char *format_count(size_t count, const char *noun)
{
    return g_strdup_printf("%zu %s%s", count, noun, rd_plural(count));
}

static char *format_number(json_object *field, json_object *value)
{
    const char *unit = member_text(field, "x-unit");
    const char *digits = json_object_get_string(value);

    if (*digits != '-') {
        if (member_true(field, "x-hex"))
            return g_strdup_printf("0x%" PRIx64, json_object_get_uint64(value));
        if (field_is(field, "size") || g_strcmp0(unit, "bytes") == 0)
            return format_size(json_object_get_uint64(value));
        for (const char *const *rate = rates; unit && *rate; rate++)
            if (g_ascii_strcasecmp(unit, *rate) == 0)
                return g_strdup(rd_format_scaled(json_object_get_double(value), 1000, rate).text);
    }
    return unit ? g_strdup_printf("%s %s", digits, unit) : g_strdup(digits);
}

char *format_time(const char *text)
{
    if (!text)
        return g_strdup("-");

    g_autoptr(GDateTime) utc = g_date_time_new_from_iso8601(text, NULL);
    time_t seconds = utc ? g_date_time_to_unix(utc) : 0;
    struct tm local;
    char stamp[32];

    if (!utc || !localtime_r(&seconds, &local) || !strftime(stamp, sizeof(stamp), "%F %T", &local))
        return g_strdup(text);
    return g_strdup_printf("%s.%03d", stamp, g_date_time_get_microsecond(utc) / 1000);
}

/* As the options take them back: a,b and key=value,key=value. */
static char *format_container(json_object *field, json_object *value)
{
    g_autoptr(GString) out = g_string_new(NULL);

    EACH_ITEM (item, value) {
        g_autofree char *text = format_value(member(field, "items"), item.value);

        if (out->len > 0)
            g_string_append(out, is_object(item.value) ? "; " : ",");
        g_string_append(out, text ? text : "-");
    }
    EACH_MEMBER (entry, value) {
        g_autofree char *text = format_member(field, value, entry.key);

        if (text)
            g_string_append_printf(out, "%s%s=%s", out->len > 0 ? "," : "", entry.key, text);
    }
    return out->len > 0 ? g_strdup(out->str) : NULL;
}

char *format_value(json_object *field, json_object *value)
{
    if (!value)
        return NULL;
    if (is_array(value) || is_object(value))
        return format_container(field, value);
    if (json_object_is_type(value, json_type_boolean))
        return g_strdup(json_object_get_boolean(value) ? "yes" : "no");
    if (!json_object_is_type(value, json_type_string) || field_is(field, "u64"))
        return format_number(field, value);

    const char *text = json_object_get_string(value);

    if (field_is(field, "time"))
        return format_time(text);
    return *text ? g_strdup(text) : NULL;
}

char *format_member(json_object *field, json_object *object, const char *name)
{
    return format_value(field_member(field, name), member(object, name));
}

enum style style_of_word(const char *word)
{
    static const char *const good[] = {"active",      "rts",          "success", "link_up",
                                       "port_active", "device_added", "healthy", NULL};
    static const char *const warning[] = {
        "init",           "armed",         "polling",  "gap",      "port_flapping",
        "device_removed", "port_degraded", "flapping", "degraded", NULL};
    static const char *const bad[] = {"down",        "disabled", "err", "sqe",
                                      "device_hung", "missing",  NULL};

    if (!word)
        return STYLE_PLAIN;
    if (g_strv_contains(bad, word) || g_str_has_suffix(word, "_err") ||
        g_str_has_suffix(word, "_fatal"))
        return STYLE_BAD;
    if (g_strv_contains(warning, word))
        return STYLE_WARNING;
    return g_strv_contains(good, word) ? STYLE_GOOD : STYLE_PLAIN;
}

enum style style_of_value(json_object *field, json_object *value)
{
    return field_is(field, "enum") ? style_of_word(json_object_get_string(value)) : STYLE_PLAIN;
}

static bool is_shell_word(const char *text)
{
    for (; *text; text++)
        if (!g_ascii_isalnum(*text) && !strchr("_.-+@:/=,", *text))
            return false;
    return true;
}

const char *shell_word(const char *text)
{
    g_autofree char *word = is_shell_word(text) ? g_strdup(text) : g_shell_quote(text);

    return g_intern_string(word);
}
