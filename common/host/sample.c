/* SPDX-License-Identifier: MIT */
/* One reading of a port's files. */
#include "common/host/sample.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define BYTES_PER_WORD 4
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS

/* A counter that fails is left alone for 1 s, then four times as long each time, up to an hour. */
#define FIRST_RETRY_US ((int64_t)G_USEC_PER_SEC)
#define RETRY_FACTOR 4
#define MAX_RETRY_US (3600 * FIRST_RETRY_US)

struct failure {
    char *problem;
    int64_t delay_us, retry_time;
};

/*
 * By enum rd_traffic; the first row that a port has counts. A second name is added to the first if
 * the port has it.
 */
/* clang-format off */
static const char *const traffic_names[][4][2] = {
    {{"port_rcv_data_64"}, {"port_xmit_data_64"}, {"port_rcv_packets_64"}, {"port_xmit_packets_64"}},
    {{"port_rcv_data"}, {"port_xmit_data"}, {"port_rcv_packets"}, {"port_xmit_packets"}},
    /* bnxt_re and efa */
    {{"rx_bytes"}, {"tx_bytes"}, {"rx_pkts"}, {"tx_pkts"}},
    /* rxe */
    {{"rcvd_bytes"}, {"sent_bytes"}, {"rcvd_pkts"}, {"sent_pkts"}},
    /* erdma, in Linux and in the vendor's own driver */
    {{"rx_bytes_cnt"}, {"tx_bytes_cnt"}, {"rx_packets_cnt"}, {"tx_packets_cnt"}},
    {{"hw_rx_bytes_cnt"}, {"hw_tx_bytes_cnt"}, {"hw_rx_packets_cnt"}, {"hw_tx_packets_cnt"}},
    /* ionic */
    {{"rx_rdma_ucast_bytes", "rx_rdma_mcast_bytes"}, {"tx_rdma_ucast_bytes", "tx_rdma_mcast_bytes"},
     {"rx_rdma_ucast_pkts", "rx_rdma_mcast_pkts"}, {"tx_rdma_ucast_pkts", "tx_rdma_mcast_pkts"}},
    /* irdma */
    {{"ip4InOctets", "ip6InOctets"}, {"ip4OutOctets", "ip6OutOctets"},
     {"ip4InPkts", "ip6InPkts"}, {"ip4OutPkts", "ip6OutPkts"}},
};
/* clang-format on */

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

static void free_failure(void *data)
{
    struct failure *failure = data;

    g_free(failure->problem);
    g_free(failure);
}

GHashTable *rd_counter_failures_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, free_failure);
}

static void note_failure(GHashTable *failures, const struct rd_reading *reading)
{
    const struct failure *last = g_hash_table_lookup(failures, reading->name);
    int64_t delay = last ? MIN(last->delay_us * RETRY_FACTOR, MAX_RETRY_US) : FIRST_RETRY_US;
    struct failure next = {g_strdup(reading->problem), delay, g_get_monotonic_time() + delay};

    g_hash_table_insert(failures, (char *)reading->name, g_memdup2(&next, sizeof(next)));
}

/* Text such as "N/A (no PMA)" is a failure too: older kernels print it for a refused command. */
static void read_value(const char *folder, const char *file, GHashTable *failures,
                       struct rd_reading *reading)
{
    const struct failure *failure = g_hash_table_lookup(failures, reading->name);

    if (failure && g_get_monotonic_time() < failure->retry_time) {
        reading->problem = g_strdup(failure->problem);
        return;
    }

    g_autofree char *text = rd_file_text(folder, file);

    if (!text)
        reading->problem = g_strdup_printf("It cannot be read: %s.", g_strerror(errno));
    else if (!parse_number(text, &reading->value))
        reading->problem = g_strdup_printf("It reads \"%.40s\".", text);
    if (reading->problem)
        note_failure(failures, reading);
    else
        g_hash_table_remove(failures, reading->name);
}

static void read_counter(const char *folder, const char *file, bool is_standard,
                         GHashTable *failures, GArray *readings)
{
    struct rd_reading reading = {.name = name_for(readings, file)};

    read_value(folder, file, failures, &reading);
    reading.known = rd_counter_name_find(reading.name);

    unsigned int bits = is_standard ? reading.known->bits : 0;

    reading.is_saturated =
        reading.value == UINT64_MAX || (bits && reading.value == (UINT64_C(1) << bits) - 1);
    g_array_append_val(readings, reading);
}

static void read_folder(const char *port_path, const char *name, GHashTable *failures,
                        GArray *readings)
{
    g_autofree char *folder = g_build_filename(port_path, name, NULL);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    GSList *files = NULL;

    for (const char *file; listing && (file = g_dir_read_name(listing));) {
        if (!g_str_equal(file, "lifespan"))
            files = g_slist_insert_sorted(files, g_strdup(file), (GCompareFunc)g_strcmp0);
    }
    for (const GSList *file = files; file; file = file->next)
        read_counter(folder, file->data, g_str_equal(name, "counters"), failures, readings);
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

static void read_counters(const char *port_path, GHashTable *failures, struct rd_sample *sample)
{
    g_autoptr(GArray) readings = g_array_new(FALSE, FALSE, sizeof(struct rd_reading));

    read_folder(port_path, "counters", failures, readings);
    read_folder(port_path, "counters_ext", failures, readings);
    read_folder(port_path, "hw_counters", failures, readings);
    sample->readings = g_array_steal(readings, &sample->count);
    sample->lifespan_ms = leading_number(port_path, "hw_counters/lifespan");
}

void rd_sample_poll(const char *port_path, GHashTable *failures, struct rd_sample *sample)
{
    g_autofree char *link_layer = rd_file_text(port_path, "link_layer");

    *sample = (struct rd_sample){
        .time = g_get_real_time(),
        .monotonic_time = g_get_monotonic_time(),
        .is_ethernet = g_strcmp0(link_layer, "Ethernet") == 0,
    };
    if (failures)
        read_counters(port_path, failures, sample);
    sample->phys_state = leading_number(port_path, "phys_state");

    /* A link that is down reports a made-up rate, so the rate counts only if the state held. */
    sample->state = leading_number(port_path, "state");
    read_rate(port_path, sample);
    if (leading_number(port_path, "state") != sample->state)
        sample->rate_mbps = sample->lanes = 0;
}

void rd_sample_read(const char *port_path, struct rd_sample *sample)
{
    g_autoptr(GHashTable) failures = rd_counter_failures_new();

    rd_sample_poll(port_path, failures, sample);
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
    for (size_t i = 0; i < G_N_ELEMENTS(traffic_names); i++) {
        const char *const *names = traffic_names[i][traffic];
        const struct rd_reading *first = rd_sample_find(sample, names[0]);
        const struct rd_reading *second = names[1] ? rd_sample_find(sample, names[1]) : NULL;

        if (first && !first->is_saturated && !(second && second->is_saturated)) {
            *value = rd_reading_in_units(first) + (second ? second->value : 0);
            return true;
        }
    }
    return false;
}
