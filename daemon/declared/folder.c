/* SPDX-License-Identifier: MIT */
/* Reading the files in objects.d, and assigning them to sets. */
#include "daemon/declared/folder.h"

#include "daemon/base/log.h"
#include "daemon/base/options.h"
#include "daemon/base/settings.h"
#include "daemon/declared/listing.h"
#include "daemon/declared/order.h"
#include "daemon/declared/queue.h"
#include "daemon/declared/reading.h"
#include "protocol/format.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define FOLDER "objects.d"

/* Each suggestion scans every entry of its file. */
#define MAX_SUGGESTIONS_PER_FILE 16

struct file {
    char *path;
    char *stem;
    struct rd_declaration *declaration; /* NULL if there is a problem */
    char *problem;                      /* the first fault */
    size_t fault_count;
};

static void complain(struct file *file, const struct rd_error *error)
{
    g_autofree char *text = rd_error_text(error);

    /* The daemon logs the first when it announces that the set has failed. */
    if (file->fault_count++ > 0 || rd_options()->check)
        rd_log(LOG_ERR, "%s", text);
    if (!file->problem)
        file->problem = g_steal_pointer(&text);
}

static int read_document(const char *path, struct rd_document *document, struct rd_error *error)
{
    struct stat status;

    /* Opening a pipe would block the loop. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return rd_fail(error, EINVAL, "%s: It is not a regular file.", path);
    return rd_document_read(document, path, error);
}

static void read_file(struct file *file)
{
    g_autoptr(GArray) faults = rd_faults_new();
    struct rd_document document = {0};
    g_auto(rd_error) error = {0};

    if (read_document(file->path, &document, &error) < 0)
        complain(file, &error);
    else
        file->declaration = rd_declaration_decode(document.json, file->stem, faults);
    for (guint i = 0; i < faults->len; i++) {
        rd_document_locate(&document, &g_array_index(faults, struct rd_error, i));
        complain(file, &g_array_index(faults, struct rd_error, i));
    }
    if (file->declaration)
        file->declaration->source = document;
    else
        rd_document_clear(&document);
}

static void complain_of_field(struct file *file, struct rd_error *error)
{
    rd_document_locate(&file->declaration->source, error);
    complain(file, error);
    rd_error_clear(error);
}

/* `earlier` has the files so far by the names of their sets. */
static void refuse_namesake(GHashTable *earlier, struct file *file)
{
    const char *name = file->declaration->name;
    const struct file *other = g_hash_table_lookup(earlier, name);
    struct rd_error error = {0};

    if (!other)
        return (void)g_hash_table_insert(earlier, (char *)name, file);
    rd_fail_param(&error, "name", "The set's \"name\", \"%s\", is also that of %s.", name,
                  other->path);
    complain_of_field(file, &error);
    g_clear_pointer(&file->declaration, rd_declaration_unref);
}

static void free_file(void *data)
{
    g_autofree struct file *file = data;

    rd_declaration_unref(file->declaration);
    g_free(file->problem);
    g_free(file->stem);
    g_free(file->path);
}

/* A VFIO device's own daemon shares the folder with the main one. */
static bool is_for_another_daemon(const struct rd_declaration *declaration)
{
    if (!declaration || !rd_options()->vfio_only)
        return false;
    RD_EACH_ENTRY (entry, declaration) {
        const char *device = rd_entry_creation(entry)->device;
        struct rd_formatted address;

        if (device && rd_parse_pci_address(device, &address) &&
            g_strv_contains((const char *const *)rd_options()->vfio.items, address.text))
            return false;
    }
    return true;
}

static void refuse_misnamed(struct file *file)
{
    g_auto(rd_error) error = {0};

    rd_fail(&error, EINVAL, "%s: It is not applied, since only files named *%s are read.",
            file->path, RD_SET_SUFFIX);
    rd_error_hint(&error,
                  "Write it as JSON, which may have comments, and rename it; or move it away.");
    complain(file, &error);
}

/* NULL if the file is not a set, or is one for another daemon. */
static struct file *read_entry(const char *folder, const char *name)
{
    enum rd_file_sort sort = rd_file_sort_of(folder, name);

    if (sort == RD_FILE_OTHER)
        rd_log(LOG_WARNING, "%s/%s: It is skipped, since only files named *%s are read.", folder,
               name, RD_SET_SUFFIX);
    if (sort == RD_FILE_OTHER || sort == RD_FILE_BACKUP)
        return NULL;

    struct file *file = g_new0(struct file, 1);

    file->path = g_build_filename(folder, name, NULL);
    file->stem = rd_file_stem(name);
    if (sort == RD_FILE_SET)
        read_file(file);
    else
        refuse_misnamed(file);
    if (is_for_another_daemon(file->declaration))
        g_clear_pointer(&file, free_file);
    return file;
}

/* The folder as a file with a fault, which keeps every set as it is and shows as failed. */
static struct file *unlisted_folder(const char *folder, int number)
{
    struct file *file = g_new0(struct file, 1);
    g_auto(rd_error) error = {0};

    file->path = g_strdup(folder);
    file->stem = g_strdup(FOLDER);
    rd_fail(&error, number, "%s: It cannot be listed: %s.", folder, g_strerror(number));
    complain(file, &error);
    return file;
}

/* In the order of their names. */
static GPtrArray *read_files(void)
{
    GPtrArray *files = g_ptr_array_new_with_free_func(free_file);
    g_autoptr(GHashTable) by_set = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *parent = g_path_get_dirname(rd_settings_path());
    g_autofree char *folder = g_build_filename(parent, FOLDER, NULL);
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);

    if (count < 0 && errno != ENOENT)
        g_ptr_array_add(files, unlisted_folder(folder, errno));
    for (int i = 0; i < count; i++) {
        struct file *file = read_entry(folder, entries[i]->d_name);

        if (file && file->declaration)
            refuse_namesake(by_set, file);
        if (file)
            g_ptr_array_add(files, file);
        free(entries[i]);
    }
    free(entries);
    return files;
}

static GHashTable *sets_by_path(const GPtrArray *sets)
{
    GHashTable *by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    RD_EACH_IN (rd_set, set, sets) {
        if (set->file)
            g_hash_table_insert(by_path, g_strdup(set->file), set);
    }
    return by_path;
}

/* A file with a fault cannot name its set: take the one it had, or else one of the file's name. */
static struct rd_set *set_of_faulty(const struct file *file, GHashTable *by_path,
                                    GHashTable *claimed)
{
    struct rd_set *set = g_hash_table_lookup(by_path, file->path);
    g_autofree char *base = g_path_get_basename(file->path);

    if (!set || g_hash_table_contains(claimed, set))
        set = rd_set_named(file->stem);
    return g_hash_table_contains(claimed, set) ? rd_set_named(base) : set;
}

/* With `file` NULL, the set has none any more. */
static void assign(struct rd_set *set, const struct file *file)
{
    g_free(set->file);
    set->file = file ? g_strdup(file->path) : NULL;
    g_free(set->file_problem);
    set->file_problem = file ? g_strdup(file->problem) : NULL;
    rd_set_want(set, file ? file->declaration : NULL);
    g_clear_pointer(&set->problem, g_free);
    if (set->file_problem)
        rd_set_announce_failure(set, set->file_problem);
}

/* For a set whose file has gone. It stays while a faulty file may be that one, renamed. */
static void let_go(struct rd_set *set, bool has_faulty_file)
{
    if (has_faulty_file && set->declaration && set->is_from_file)
        return;
    assign(set, NULL);
    if (rd_set_is_abandoned(set))
        rd_queue_reconcile(set);
    rd_set_drop_if_empty(set);
}

void rd_folder_load(void)
{
    g_autoptr(GPtrArray) files = read_files();
    g_autoptr(GPtrArray) known = rd_sets();
    g_autoptr(GHashTable) by_path = sets_by_path(known);
    g_autoptr(GHashTable) claimed = g_hash_table_new(NULL, NULL);
    bool has_faulty_file = false;

    RD_EACH_IN (file, file, files) {
        struct rd_set *set = file->declaration ? rd_set_named(file->declaration->name) : NULL;

        if (set) {
            g_hash_table_add(claimed, set);
            assign(set, file);
            rd_queue_reconcile(set);
        }
    }
    RD_EACH_IN (file, file, files) {
        struct rd_set *set = file->declaration ? NULL : set_of_faulty(file, by_path, claimed);

        if (set && g_hash_table_add(claimed, set))
            assign(set, file);
        else if (set)
            rd_log(LOG_ERR, "%s", file->problem);
        has_faulty_file |= !file->declaration;
    }
    RD_EACH_IN (rd_set, set, known) {
        if (set->file && !g_hash_table_contains(claimed, set))
            let_go(set, has_faulty_file);
    }
    rd_sets_note_folder(!has_faulty_file);
}

/* An object's name -> the first file that declares it. */
static GHashTable *files_by_object(const GPtrArray *files)
{
    GHashTable *by_object = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = files->len; i-- > 0;) {
        struct file *file = files->pdata[i];

        RD_EACH_ENTRY (entry, file->declaration) {
            g_hash_table_insert(by_object, (char *)entry->name, file);
        }
    }
    return by_object;
}

static int check_among_files(GHashTable *by_object, const struct file *file,
                             const struct rd_entry *entry, struct rd_error *error)
{
    const struct file *first = g_hash_table_lookup(by_object, entry->name);
    const struct rd_declaration *candidates =
        file->fault_count < MAX_SUGGESTIONS_PER_FILE ? file->declaration : NULL;

    if (!rd_declares_alike(first->declaration, entry)) {
        rd_fail_param(error, "name", "%s declares this \"name\" differently.", first->path);
        return rd_entry_blame(entry, error);
    }
    RD_EACH_OF (rd_reference, reference, entry->references) {
        if (!strpbrk(reference->text, "/:") && !g_hash_table_contains(by_object, reference->text))
            return rd_refuse_dangling(candidates, entry, reference, error);
    }
    return 0;
}

static bool are_sound(const GPtrArray *files)
{
    RD_EACH_IN (file, file, files) {
        if (file->problem)
            return false;
    }
    return true;
}

bool rd_folder_check(void)
{
    g_autoptr(GPtrArray) files = read_files();
    g_autoptr(GHashTable) by_object = files_by_object(files);
    struct rd_error error = {0};

    if (!are_sound(files))
        return false;
    RD_EACH_IN (file, file, files) {
        RD_EACH_ENTRY (entry, file->declaration) {
            if (check_among_files(by_object, file, entry, &error) < 0)
                complain_of_field(file, &error);
        }
    }
    return are_sound(files);
}
