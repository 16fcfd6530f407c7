#include "client/defaults.h"

#include "format/documents.h"
#include "format/json.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FORMAT_VERSION = 1
};

/* NULL for a user without a home. */
static char *file_path(struct arena *arena)
{
    const char *folder = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");

    if (str_starts(folder, "/"))
        return arena_printf(arena, "%s/allot/defaults.json", folder);
    return str_empty(home) ? NULL : arena_printf(arena, "%s/.config/allot/defaults.json", home);
}

static const char *entry_key(struct client *client)
{
    return arena_printf(&client->arena, "%s at %s", str_or(kube_context(client->kube), "pod"),
                        kube_server(client->kube));
}

static struct doc *read_file(struct arena *arena, const char *path, struct error *err)
{
    if (!path || access(path, F_OK) != 0)
        return doc_new(arena, DOC_OBJECT, NULL);

    const struct doc *documents = documents_load(arena, path, err);
    struct doc *root = doc_first(documents);

    if (documents && doc_int(root, "version", 0) == FORMAT_VERSION)
        return root;
    if (documents)
        error_write(err, false, "%s: expected version %d", path, FORMAT_VERSION);
    error_write(err, true, "cannot use the saved defaults; mend or remove the file");
    return NULL;
}

bool defaults_load(struct client *client, struct defaults *defaults, struct error *err)
{
    const struct doc *root = read_file(&client->arena, file_path(&client->arena), err);
    const struct doc *entry = doc_get(doc_get(root, "contexts"), entry_key(client));

    *defaults = (struct defaults){str_or(doc_string(entry, "project"), NULL),
                                  str_or(doc_string(entry, "namespace"), NULL)};
    return root != NULL;
}

/* A folder that cannot be made shows when the file is. */
static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

static bool replace_file(const char *path, const struct text *content, struct error *err)
{
    AUTO_FREE char *draft = str_printf("%s.XXXXXX", path);
    int file = mkstemp(draft);

    if (file < 0)
        return error_set(err, "cannot write %s: %s", path, strerror(errno));

    bool written = write(file, content->bytes, content->length) == (ssize_t)content->length;

    if (close(file) == 0 && written && rename(draft, path) == 0)
        return true;
    error_write(err, false, "cannot write %s: %s", path, strerror(errno));
    unlink(draft);
    return false;
}

bool defaults_save(struct client *client, const struct defaults *defaults, struct error *err)
{
    struct arena *arena = &client->arena;
    char *path = file_path(arena);
    SCOPED(text) struct text content = {0};

    if (!path)
        return error_set(err, "cannot save a default: neither HOME nor XDG_CONFIG_HOME is set");

    struct doc *root = read_file(arena, path, err);

    if (!root)
        return false;
    doc_put_int(arena, root, "version", FORMAT_VERSION);

    struct doc *contexts = doc_put_object(arena, root, "contexts");

    doc_remove(contexts, entry_key(client));
    if (defaults->project) {
        struct doc *entry = doc_put_object(arena, contexts, entry_key(client));

        doc_put_string(arena, entry, "project", defaults->project);
        doc_put_string(arena, entry, "namespace", defaults->namespace);
    }
    json_write_indented(&content, root);
    make_folders(path);
    return replace_file(path, &content, err);
}
