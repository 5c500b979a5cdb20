/* SPDX-License-Identifier: MIT */
/* Lays named fields out as the device wants them, and holds a rule's against its matcher's. */
#include "daemon/mlx5/steering/match.h"

#include "protocol/value.h"

#include <arpa/inet.h>
#include <string.h>

enum need {
    NEEDS_NOTHING,
    NEEDS_VLAN,
    NEEDS_TCP,
    NEEDS_UDP
};

struct place {
    prm_field field;
    enum need need;
};

#define PLACE(X, type, name, doc, place, needs) {place, NEEDS_##needs},
static const struct place header_places[] = {RD_HEADER_FIELDS(PLACE, )};
static const struct place misc_places[] = {RD_MISC_FIELDS(PLACE, )};

#define TERM_COUNT (2 * G_N_ELEMENTS(header_places) + G_N_ELEMENTS(misc_places))

/* One field of a match, be it given or not. */
struct term {
    const struct rd_field *row;
    const void *values; /* the struct that the row describes */
    unsigned base;
    prm_field field;
    enum need need;
    bool has_prefix;
};

struct layout {
    const char *parameter;
    bool is_rule; /* a matcher's values do not count, and so cannot contradict each other */
    struct rd_error *error;

    struct term terms[TERM_COUNT];
    uint8_t value[PRM_MATCH_BYTES];
    uint8_t given[PRM_MATCH_BYTES];   /* the bits that a field was written for */
    uint8_t implied[PRM_MATCH_BYTES]; /* and those that follow from them */
};

int rd_parse_ip(const char *text, const char *field, struct rd_ip *ip, struct rd_error *error)
{
    const char *slash = strchr(text, '/');
    g_autofree char *address = g_strndup(text, slash ? (size_t)(slash - text) : strlen(text));
    bool is_v6 = strchr(address, ':');
    guint64 prefix = is_v6 ? 128 : 32;

    *ip = (struct rd_ip){.version = is_v6 ? 6 : 4, .bits = prefix, .has_prefix = slash};
    if (inet_pton(is_v6 ? AF_INET6 : AF_INET, address, ip->bytes + 16 - ip->bits / 8) != 1)
        return rd_fail_param(error, field, "\"%s\" must be an IPv4 or IPv6 address.", field);
    if (slash && !g_ascii_string_to_unsigned(slash + 1, 10, 0, ip->bits, &prefix, NULL))
        return rd_fail_param(error, field, "The prefix length of \"%s\" must be 0 to %u.", field,
                             ip->bits);
    ip->prefix = prefix;
    return 0;
}

/* Those bits of a byte that lie from bit `start` of the layout up to bit `end`. */
static uint8_t bits_within(unsigned byte, unsigned start, unsigned end)
{
    return 0xff >> (MAX(start, 8 * byte) - 8 * byte) & ~(0xff >> MIN(end - 8 * byte, 8));
}

static void fill(uint8_t *bits, unsigned offset, unsigned width)
{
    for (unsigned byte = offset / 8; 8 * byte < offset + width; byte++)
        bits[byte] |= bits_within(byte, offset, offset + width);
}

/* Whether `bits` has a one within the field that `except`, which may be NULL, lacks. */
static bool has_bits(const uint8_t *bits, const uint8_t *except, prm_field field)
{
    unsigned start = prm_offset(field), end = start + prm_width(field);

    for (unsigned byte = start / 8; 8 * byte < end; byte++) {
        if (bits[byte] &&
            (bits[byte] & ~(except ? except[byte] : 0) & bits_within(byte, start, end)))
            return true;
    }
    return false;
}

static bool is_given(const struct term *term)
{
    return rd_field_given(term->row, term->values);
}

static char *path_of(const struct layout *layout, const struct term *term)
{
    return g_strconcat(layout->parameter, term->base == PRM_MATCH_INNER ? ".inner." : ".",
                       term->row->name, NULL);
}

static int refuse(const struct layout *layout, const struct term *term, const char *fault)
{
    g_autofree char *path = path_of(layout, term);

    return rd_fail_param(layout->error, path, "\"%s\" %s.", path, fault);
}

static struct term *list_terms(struct term *term, const struct rd_record *record,
                               const void *values, const struct place *place, unsigned base)
{
    RD_EACH_FIELD (row, record) {
        *term++ = (struct term){row, values, base, PRM_AT(base, place->field), place->need, false};
        place++;
    }
    return term;
}

static int lay_address(struct layout *layout, struct term *term, struct rd_ip *ip)
{
    g_autofree char *path = path_of(layout, term);
    int r = rd_parse_ip(*(char **)rd_field_slot(term->row, term->values), path, ip, layout->error);

    if (r < 0)
        return r;
    memcpy(layout->value + prm_byte(term->field), ip->bytes, sizeof(ip->bytes));
    fill(layout->given, prm_offset(term->field) + prm_width(term->field) - ip->bits, ip->prefix);
    term->has_prefix = ip->has_prefix;
    return 0;
}

/* Without this, a rule for UDP port 0 or VLAN 0 would also take packets that have neither. */
static int imply(struct layout *layout, const struct term *cause, prm_field in_section,
                 unsigned value)
{
    prm_field field = PRM_AT(cause->base, in_section);
    bool is_known = has_bits(layout->given, NULL, field) || has_bits(layout->implied, NULL, field);

    if (is_known && prm_get(layout->value, field) != value) {
        if (in_section == PRM_MATCH_IP_VERSION)
            return refuse(layout, cause, "is of another IP version than the rest of the match");
        if (layout->is_rule)
            return refuse(layout, cause, "belongs to another protocol than the rest of the match");
    }
    prm_set(layout->value, field, value);
    fill(layout->implied, prm_offset(field), prm_width(field));
    return 0;
}

static int meet_need(struct layout *layout, const struct term *term)
{
    const struct rd_match_headers *headers = term->values;

    switch (term->need) {
    case NEEDS_TCP:
        return imply(layout, term, PRM_MATCH_IP_PROTOCOL, IPPROTO_TCP);
    case NEEDS_UDP:
        return imply(layout, term, PRM_MATCH_IP_PROTOCOL, IPPROTO_UDP);
    case NEEDS_VLAN:
        return headers->has_cvlan_tag || headers->has_svlan_tag
                   ? 0
                   : imply(layout, term, PRM_MATCH_CVLAN_TAG, 1);
    default:
        return 0;
    }
}

/* The tables list a field before those that imply it. */
static int lay_term(struct layout *layout, struct term *term)
{
    const void *slot = rd_field_slot(term->row, term->values);

    if (term->row->type == RD_TYPE_STRING) {
        struct rd_ip ip;
        int r = lay_address(layout, term, &ip);

        return r < 0 ? r : imply(layout, term, PRM_MATCH_IP_VERSION, ip.version);
    }
    if (term->row->type == RD_TYPE_MAC)
        memcpy(layout->value + prm_byte(term->field), slot, sizeof(struct rd_mac));
    else
        prm_set(layout->value, term->field, rd_load_uint(slot, term->row->size));
    fill(layout->given, prm_offset(term->field), prm_width(term->field));
    return 0;
}

static bool is_version(const struct term *term)
{
    return term->field == PRM_AT(term->base, PRM_MATCH_IP_VERSION);
}

static int lay_out(struct layout *layout, const struct rd_match *match)
{
    struct term *end = layout->terms;
    int r = 0;

    end = list_terms(end, rd_match_headers_record(), &match->outer, header_places, PRM_MATCH_OUTER);
    end = list_terms(end, rd_match_headers_record(), &match->inner, header_places, PRM_MATCH_INNER);
    end = list_terms(end, rd_match_misc_record(), &match->misc, misc_places, 0);
    for (struct term *term = layout->terms; r == 0 && term < end; term++) {
        if (!is_given(term))
            continue;
        r = lay_term(layout, term);
        if (r == 0 && is_version(term) && prm_get(layout->value, term->field) != 4 &&
            prm_get(layout->value, term->field) != 6)
            r = refuse(layout, term, "must be 4 or 6");
    }
    return r;
}

static int lay_out_match(struct layout *layout, const struct rd_match *match)
{
    int r = lay_out(layout, match);

    for (size_t i = 0; r == 0 && i < TERM_COUNT; i++) {
        if (is_given(&layout->terms[i]))
            r = meet_need(layout, &layout->terms[i]);
    }
    return r;
}

static int add_raw(uint8_t *bits, const struct rd_bytes *raw, const char *field,
                   struct rd_error *error)
{
    if (raw->length % sizeof(uint32_t))
        return rd_fail_param(error, field, "\"%s\" must be a multiple of 4 bytes long.", field);
    for (size_t i = 0; i < raw->length; i++)
        bits[i] |= raw->data[i];
    return 0;
}

static int narrow(uint8_t *mask, const struct layout *named, const struct rd_match *bits)
{
    struct layout parts = {.parameter = "mask", .error = named->error};
    int r = lay_out(&parts, bits);

    for (size_t i = 0; r == 0 && i < TERM_COUNT; i++) {
        const struct term *term = &parts.terms[i];

        if (!is_given(term))
            continue;
        if (!is_given(&named->terms[i]))
            r = refuse(&parts, term, "narrows a field that \"match\" does not have");
        else if (is_version(term) || term->has_prefix)
            r = refuse(&parts, term, "cannot be a version or a prefix: those go in \"match\"");
        else
            r = has_bits(parts.value, named->given, term->field)
                    ? refuse(&parts, term, "has bits outside the prefix in \"match\"")
                    : 0;
    }
    for (size_t i = 0; i < PRM_MATCH_BYTES; i++)
        mask[i] &= parts.value[i] | ~parts.given[i];
    return r;
}

static int lay_out_mask(const struct rd_pattern *pattern, bool in_software, uint8_t *mask,
                        struct rd_error *error)
{
    struct layout named = {.parameter = "match", .error = error};
    int r = lay_out_match(&named, &pattern->match);

    if (r < 0)
        return r;
    for (size_t i = 0; i < PRM_MATCH_BYTES; i++)
        mask[i] = named.given[i] | named.implied[i];
    /* Software steering picks its lookups by the IP version, and wants that in place of a mask. */
    for (size_t i = 0; in_software && i < TERM_COUNT; i++) {
        if (is_version(&named.terms[i]))
            prm_set(mask, named.terms[i].field, prm_get(named.value, named.terms[i].field));
    }
    r = narrow(mask, &named, &pattern->mask);
    return r < 0 ? r : add_raw(mask, &pattern->raw_mask, "raw_mask", error);
}

static uint8_t sections_of(const uint8_t *mask, size_t size)
{
    static const uint8_t empty[PRM_MATCH_SECTION_BYTES];
    uint8_t sections = 0;

    for (size_t i = 0; i < size / sizeof(empty); i++)
        sections |= (memcmp(mask + i * sizeof(empty), empty, sizeof(empty)) != 0) << i;
    return sections;
}

/* Only as long as the mask needs, since a kernel refuses more sections than it knows. */
static void hand_over(const uint8_t *bits, const uint8_t *mask,
                      struct mlx5dv_flow_match_parameters **result)
{
    size_t size =
        (size_t)g_bit_storage(sections_of(mask, PRM_MATCH_BYTES)) * PRM_MATCH_SECTION_BYTES;

    if (!result)
        return;
    *result = g_malloc0(sizeof(**result) + PRM_MATCH_BYTES);
    (*result)->match_sz = size;
    memcpy((*result)->match_buf, bits, size);
}

uint8_t rd_match_criteria(const struct mlx5dv_flow_match_parameters *mask)
{
    return sections_of((const uint8_t *)mask->match_buf, mask->match_sz);
}

int rd_build_mask(const struct rd_pattern *pattern, bool in_software,
                  struct mlx5dv_flow_match_parameters **mask, struct rd_error *error)
{
    uint8_t bits[PRM_MATCH_BYTES];
    int r = lay_out_mask(pattern, in_software, bits, error);

    if (r == 0)
        hand_over(bits, bits, mask);
    return r;
}

/* The device would take each of these without a word, and match something else. */
static const char *find_fault(const struct layout *rule, const struct term *term,
                              const uint8_t *mask, bool in_software, bool has_raw)
{
    bool is_compared = has_bits(mask, NULL, term->field);
    bool is_known = is_given(term) || has_bits(rule->implied, NULL, term->field);

    if (is_compared && !is_known && !has_raw)
        return "is compared by its matcher, and needs a value";
    if (in_software && is_compared && is_known && is_version(term) &&
        prm_get(rule->value, term->field) != prm_get(mask, term->field))
        return "must be that of its matcher, in a table above level 0";
    if (!is_given(term) ||
        (term->has_prefix && !is_compared && !has_bits(rule->given, NULL, term->field) &&
         !has_bits(rule->value, NULL, term->field)))
        return NULL;
    if (!is_compared)
        return "is not compared by its matcher";
    if (term->has_prefix &&
        (has_bits(rule->given, mask, term->field) || has_bits(mask, rule->given, term->field)))
        return "must have the prefix length of its matcher";
    return has_bits(rule->value, mask, term->field) ? "has bits that its matcher does not compare"
                                                    : NULL;
}

int rd_build_value(const struct rd_match_values *values, const struct rd_pattern *pattern,
                   bool in_software, struct mlx5dv_flow_match_parameters **value,
                   struct rd_error *error)
{
    struct layout rule = {.parameter = "match", .is_rule = true, .error = error};
    uint8_t mask[PRM_MATCH_BYTES] = {0}, bits[PRM_MATCH_BYTES] = {0};
    int r = lay_out_mask(pattern, in_software, mask, error);

    if (r == 0)
        r = lay_out_match(&rule, &values->match);
    for (size_t i = 0; r == 0 && i < TERM_COUNT; i++) {
        const char *fault =
            find_fault(&rule, &rule.terms[i], mask, in_software, values->has_raw_value);

        r = fault ? refuse(&rule, &rule.terms[i], fault) : 0;
    }
    if (r == 0)
        r = add_raw(bits, &values->raw_value, "raw_value", error);
    for (size_t i = 0; r == 0 && i < values->raw_value.length; i++) {
        if (bits[i] & ~mask[i])
            r = rd_fail_param(
                error, "raw_value",
                "Byte %zu of \"raw_value\" has bits that its matcher does not compare.", i);
    }
    for (size_t i = 0; i < PRM_MATCH_BYTES; i++)
        bits[i] |= rule.value[i] & mask[i];
    if (r == 0)
        hand_over(bits, mask, value);
    return r;
}
