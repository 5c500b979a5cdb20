/* SPDX-License-Identifier: MIT */
/* The folder objects.d. */
#include "daemon/declared/folder.h"

#include "daemon/declared/order.h"
#include "daemon/declared/queue.h"
#include "daemon/log.h"
#include "daemon/options.h"
#include "daemon/settings.h"
#include "protocol/spelling.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SUFFIX ".json"

struct file {
    char *path;
    char *stem;
    struct rd_declaration *declaration; /* NULL if there is a problem */
    char *problem;                      /* the first fault */
};

static void complain(struct file *file, const struct rd_error *error)
{
    g_autofree char *text = rd_error_text(error);

    rd_log(LOG_ERR, "%s", text);
    if (!file->problem)
        file->problem = g_steal_pointer(&text);
}

static int read_document(const char *path, struct rd_document *document, struct rd_error *error)
{
    struct stat status;

    /* Opening a pipe would stop the loop. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return rd_fail(error, EINVAL, "%s: It is not a regular file.", path);
    return rd_document_read(document, path, error);
}

static void read_file(struct file *file)
{
    g_autoptr(GArray) faults = rd_faults_new();
    struct rd_document document = {0};
    struct rd_error error = {0};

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
    rd_error_clear(&error);
}

static void complain_of_field(struct file *file, struct rd_error *error)
{
    rd_document_locate(&file->declaration->source, error);
    complain(file, error);
    rd_error_clear(error);
}

static void refuse_namesake(const GPtrArray *earlier, struct file *file)
{
    struct rd_error error = {0};

    for (guint i = 0; file->declaration && i < earlier->len; i++) {
        const struct file *other = earlier->pdata[i];

        if (!other->declaration || strcmp(other->declaration->name, file->declaration->name) != 0)
            continue;
        rd_fail_param(&error, "name", "The set's \"name\", \"%s\", is also that of %s.",
                      file->declaration->name, other->path);
        complain_of_field(file, &error);
        g_clear_pointer(&file->declaration, rd_declaration_unref);
    }
}

static void free_file(void *data)
{
    g_autofree struct file *file = data;

    rd_declaration_unref(file->declaration);
    g_free(file->problem);
    g_free(file->stem);
    g_free(file->path);
}

static int is_set_file(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && g_str_has_suffix(entry->d_name, SUFFIX);
}

/* A VFIO device's own daemon shares the folder with the main one. */
static bool is_for_another_daemon(const struct rd_declaration *declaration)
{
    if (!declaration || !rd_options()->vfio_only)
        return false;
    for (size_t i = 0; i < rd_declaration_size(declaration); i++) {
        const char *device = rd_entry_creation(declaration->entries->pdata[i])->device;
        struct rd_spelled address;

        if (device && rd_parse_pci_address(device, &address) &&
            g_strv_contains((const char *const *)rd_options()->vfio, address.text))
            return false;
    }
    return true;
}

/* In the order of their names. NULL if the folder is there but cannot be listed. */
static GPtrArray *read_files(void)
{
    g_autofree char *parent = g_path_get_dirname(rd_settings_path());
    g_autofree char *folder = g_build_filename(parent, "objects.d", NULL);
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_set_file, alphasort);

    if (count < 0 && errno != ENOENT) {
        rd_log(LOG_ERR, "%s: It cannot be listed: %s.", folder, g_strerror(errno));
        return NULL;
    }

    GPtrArray *files = g_ptr_array_new_with_free_func(free_file);

    for (int i = 0; i < count; i++) {
        struct file *file = g_new0(struct file, 1);
        const char *name = entries[i]->d_name;

        file->path = g_build_filename(folder, name, NULL);
        file->stem = g_strndup(name, strlen(name) - strlen(SUFFIX));
        read_file(file);
        refuse_namesake(files, file);
        if (is_for_another_daemon(file->declaration))
            free_file(file);
        else
            g_ptr_array_add(files, file);
        free(entries[i]);
    }
    free(entries);
    return files;
}

static struct rd_set *set_of_path(const GPtrArray *sets, const char *path)
{
    for (guint i = 0; i < sets->len; i++) {
        if (g_strcmp0(((struct rd_set *)sets->pdata[i])->file, path) == 0)
            return sets->pdata[i];
    }
    return NULL;
}

/* A file with a fault cannot name its set: take the one it had, or else one of the file's name. */
static struct rd_set *set_of_faulty(const struct file *file, const GPtrArray *known,
                                    GHashTable *claimed)
{
    struct rd_set *set = set_of_path(known, file->path);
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
    rd_declaration_unref(set->wanted);
    set->wanted = file ? rd_declaration_ref(file->declaration) : NULL;
    g_clear_pointer(&set->problem, g_free);
}

/* A file with a fault may be the old one of such a set under a new name, so then it stays. */
static void let_go(struct rd_set *set, bool has_faulty_file)
{
    if (has_faulty_file && set->declaration && set->is_from_file)
        return;
    assign(set, NULL);
    if (rd_set_is_abandoned(set))
        rd_queue_upkeep(set);
    rd_set_drop_if_empty(set);
}

static bool is_sound;

void rd_folder_load(void)
{
    g_autoptr(GPtrArray) files = read_files();
    g_autoptr(GPtrArray) known = rd_sets();
    g_autoptr(GHashTable) claimed = g_hash_table_new(NULL, NULL);
    bool has_faulty_file = false;

    is_sound = false;
    if (!files)
        return;
    for (guint i = 0; i < files->len; i++) {
        const struct file *file = files->pdata[i];
        struct rd_set *set = file->declaration ? rd_set_named(file->declaration->name) : NULL;

        if (set) {
            g_hash_table_add(claimed, set);
            assign(set, file);
            rd_queue_upkeep(set);
        }
    }
    for (guint i = 0; i < files->len; i++) {
        const struct file *file = files->pdata[i];
        struct rd_set *set = file->declaration ? NULL : set_of_faulty(file, known, claimed);

        if (set && g_hash_table_add(claimed, set))
            assign(set, file);
        has_faulty_file |= !file->declaration;
    }
    for (guint i = 0; i < known->len; i++) {
        struct rd_set *set = known->pdata[i];

        if (set->file && !g_hash_table_contains(claimed, set))
            let_go(set, has_faulty_file);
    }
    is_sound = !has_faulty_file;
}

bool rd_folder_is_sound(void)
{
    return is_sound;
}

/* The first file that declares the name, or NULL. */
static const struct file *file_declaring(const GPtrArray *files, const char *name)
{
    for (guint i = 0; i < files->len; i++) {
        if (rd_declaration_find(((struct file *)files->pdata[i])->declaration, name))
            return files->pdata[i];
    }
    return NULL;
}

static int check_among_files(const GPtrArray *files, const struct file *file,
                             const struct rd_entry *entry, struct rd_error *error)
{
    const struct file *first = file_declaring(files, entry->name);

    if (!rd_declares_alike(first->declaration, entry)) {
        rd_fail_param(error, "name", "%s declares this \"name\" differently.", first->path);
        return rd_entry_blame(entry, error);
    }
    for (guint i = 0; i < entry->references->len; i++) {
        const struct rd_reference *reference = rd_entry_reference(entry, i);

        if (!strpbrk(reference->text, "/:") && !file_declaring(files, reference->text))
            return rd_refuse_dangling(file->declaration, entry, reference, error);
    }
    return 0;
}

static bool are_sound(const GPtrArray *files)
{
    for (guint i = 0; i < files->len; i++) {
        if (((struct file *)files->pdata[i])->problem)
            return false;
    }
    return true;
}

bool rd_folder_check(void)
{
    g_autoptr(GPtrArray) files = read_files();
    struct rd_error error = {0};

    if (!files || !are_sound(files))
        return false;
    for (guint i = 0; i < files->len; i++) {
        struct file *file = files->pdata[i];

        for (size_t k = 0; k < rd_declaration_size(file->declaration); k++) {
            if (check_among_files(files, file, file->declaration->entries->pdata[k], &error) < 0)
                complain_of_field(file, &error);
        }
    }
    return are_sound(files);
}
