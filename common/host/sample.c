/* SPDX-License-Identifier: MIT */
/* One reading of a port's files. */
#include "common/host/sample.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define BYTES_PER_WORD 4
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS

/* The first of each row that a port has. Those after the standard ones are drivers' own. */
static const char *const traffic_names[][4] = {
    [RD_RCV_BYTES] = {"port_rcv_data_64", "port_rcv_data", "rx_bytes", "rcvd_bytes"},
    [RD_XMIT_BYTES] = {"port_xmit_data_64", "port_xmit_data", "tx_bytes", "sent_bytes"},
    [RD_RCV_PACKETS] = {"port_rcv_packets_64", "port_rcv_packets", "rx_pkts", "rcvd_pkts"},
    [RD_XMIT_PACKETS] = {"port_xmit_packets_64", "port_xmit_packets", "tx_pkts", "sent_pkts"},
};

char *rd_file_text(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    char text[256];
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return NULL;

    ssize_t length = read(fd, text, sizeof(text) - 1);
    int number = errno;

    close(fd);
    errno = number;
    return length < 0 ? NULL : g_strstrip(g_utf8_make_valid(text, length));
}

static bool parse_number(const char *text, uint64_t *number)
{
    return text && g_ascii_string_to_unsigned(text, 10, 0, UINT64_MAX, number, NULL);
}

bool rd_file_number(const char *folder, const char *name, uint64_t *number)
{
    g_autofree char *text = rd_file_text(folder, name);

    return parse_number(text, number);
}

static bool has_reading(const GArray *readings, const char *name)
{
    for (guint i = 0; i < readings->len; i++) {
        if (g_str_equal(g_array_index(readings, struct rd_reading, i).name, name))
            return true;
    }
    return false;
}

/* A driver may repeat a standard counter's name, and may use any character. */
static const char *name_for(const GArray *readings, const char *file)
{
    g_autofree char *name = g_strcanon(g_strconcat("hw_", file, NULL), NAME_CHARACTERS, '_');
    const char *plain = name + strlen("hw_");

    return g_intern_string(has_reading(readings, plain) ? name : plain);
}

static void read_counter(const char *folder, const char *file, bool is_standard, GArray *readings)
{
    struct rd_reading reading = {.name = name_for(readings, file)};
    g_autofree char *text = rd_file_text(folder, file);

    if (!text)
        reading.problem = g_strdup_printf("It cannot be read: %s.", g_strerror(errno));
    else if (!parse_number(text, &reading.value))
        reading.problem = g_strdup_printf("It reads \"%.40s\".", text);
    reading.known = rd_counter_name_find(reading.name);

    unsigned int bits = is_standard ? reading.known->bits : 0;

    reading.is_saturated =
        reading.value == UINT64_MAX || (bits && reading.value == (UINT64_C(1) << bits) - 1);
    g_array_append_val(readings, reading);
}

static void read_folder(const char *port_path, const char *name, GArray *readings)
{
    g_autofree char *folder = g_build_filename(port_path, name, NULL);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    GSList *files = NULL;

    for (const char *file; listing && (file = g_dir_read_name(listing));) {
        if (!g_str_equal(file, "lifespan"))
            files = g_slist_insert_sorted(files, g_strdup(file), (GCompareFunc)g_strcmp0);
    }
    for (const GSList *file = files; file; file = file->next)
        read_counter(folder, file->data, g_str_equal(name, "counters"), readings);
    g_slist_free_full(files, g_free);
}

/* Of a file such as "4: ACTIVE". */
static uint32_t leading_number(const char *folder, const char *name)
{
    g_autofree char *text = rd_file_text(folder, name);

    return text ? g_ascii_strtoull(text, NULL, 10) : 0;
}

/* The file reads "2.5 Gb/sec (1X SDR)". */
static void read_rate(const char *port_path, struct rd_sample *sample)
{
    g_autofree char *text = rd_file_text(port_path, "rate");
    const char *width = text ? strchr(text, '(') : NULL;
    double mbps = text ? g_ascii_strtod(text, NULL) * 1000 : 0;

    sample->rate_mbps = mbps > 0 && mbps < UINT32_MAX ? (uint32_t)mbps : 0;
    sample->lanes = width ? g_ascii_strtoull(width + 1, NULL, 10) : 0;
}

void rd_sample_read(const char *port_path, struct rd_sample *sample)
{
    g_autoptr(GArray) readings = g_array_new(FALSE, FALSE, sizeof(struct rd_reading));
    g_autofree char *link_layer = rd_file_text(port_path, "link_layer");

    *sample = (struct rd_sample){
        .time = g_get_real_time(),
        .monotonic_time = g_get_monotonic_time(),
        .is_ethernet = g_strcmp0(link_layer, "Ethernet") == 0,
    };
    read_folder(port_path, "counters", readings);
    read_folder(port_path, "counters_ext", readings);
    read_folder(port_path, "hw_counters", readings);
    sample->readings = g_array_steal(readings, &sample->count);
    sample->lifespan_ms = leading_number(port_path, "hw_counters/lifespan");
    sample->phys_state = leading_number(port_path, "phys_state");

    /* A link that is down reports a made-up rate, so the rate counts only if the state held. */
    sample->state = leading_number(port_path, "state");
    read_rate(port_path, sample);
    if (leading_number(port_path, "state") != sample->state)
        sample->rate_mbps = sample->lanes = 0;
}

void rd_sample_clear(struct rd_sample *sample)
{
    for (size_t i = 0; i < sample->count; i++)
        g_free(sample->readings[i].problem);
    g_free(sample->readings);
    *sample = (struct rd_sample){0};
}

const struct rd_reading *rd_sample_find(const struct rd_sample *sample, const char *name)
{
    for (size_t i = 0; i < sample->count; i++) {
        if (!sample->readings[i].problem && g_str_equal(sample->readings[i].name, name))
            return &sample->readings[i];
    }
    return NULL;
}

uint64_t rd_reading_in_units(const struct rd_reading *reading)
{
    if (!reading->known->counts_words)
        return reading->value;
    return reading->value > UINT64_MAX / BYTES_PER_WORD ? UINT64_MAX
                                                        : reading->value * BYTES_PER_WORD;
}

bool rd_sample_traffic(const struct rd_sample *sample, enum rd_traffic traffic, uint64_t *value)
{
    for (size_t i = 0; i < G_N_ELEMENTS(traffic_names[traffic]); i++) {
        const struct rd_reading *reading = rd_sample_find(sample, traffic_names[traffic][i]);

        if (reading && !reading->is_saturated) {
            *value = rd_reading_in_units(reading);
            return true;
        }
    }
    return false;
}
