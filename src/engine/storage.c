#include "engine/storage.h"

#include "engine/engine.h"

static void add_key(struct text *key, const struct storage_spec *spec)
{
    key_add_number(key, (int64_t)spec->mount_count);
    for (size_t i = 0; i < spec->mount_count; i++) {
        key_add_string(key, spec->mounts[i].driver);
        key_add_number(key, (int64_t)spec->mounts[i].id);
    }
    for (size_t i = 0; i < spec->want_count; i++) {
        const struct want *want = &spec->wants[i];
        const int64_t numbers[] = {(int64_t)want->id,   want->bytes,     want->takes_disk,
                                   (int64_t)want->form, want->abilities, want->making};

        text_add_bytes(key, numbers, sizeof(numbers));
        key_add_string(key, want->pool);
        selector_add_key(key, &want->labels);
        node_choice_add_key(key, &want->made_on);
    }
}

static struct storage_spec copy_spec(struct engine *engine, struct arena *arena,
                                     const struct storage_spec *spec)
{
    struct mount *mounts = ARENA_NEW(arena, struct mount, spec->mount_count);
    struct want *wants = ARENA_NEW(arena, struct want, spec->want_count);

    for (size_t i = 0; i < spec->mount_count; i++)
        mounts[i] =
            (struct mount){intern(&engine->names, spec->mounts[i].driver), spec->mounts[i].id};
    for (size_t i = 0; i < spec->want_count; i++) {
        wants[i] = spec->wants[i];
        wants[i].pool = intern(&engine->names, wants[i].pool);
        wants[i].labels = selector_copy(arena, &wants[i].labels);
        wants[i].made_on = node_choice_copy(arena, &wants[i].made_on);
    }
    return (struct storage_spec){mounts, wants, spec->mount_count, spec->want_count};
}

struct storage *storage_hold(struct engine *engine, const struct storage_spec *spec)
{
    SCOPED(text) struct text key = {0};

    if (!spec->mount_count && !spec->want_count)
        return NULL;
    add_key(&key, spec);

    struct storage *storage = map_get_bytes(&engine->storages, key.bytes, key.length);

    if (!storage) {
        storage = NEW(struct storage);
        storage->spec = copy_spec(engine, &storage->arena, spec);
        storage->disks = &engine->disks;
        storage->key = arena_strndup(&storage->arena, key.bytes, key.length);
        storage->key_length = key.length;
        map_put_bytes(&engine->storages, storage->key, storage->key_length, storage);
    }
    storage->users++;
    return storage;
}

void storage_drop(struct engine *engine, struct storage *storage)
{
    if (!storage || --storage->users)
        return;
    map_remove_bytes(&engine->storages, storage->key, storage->key_length);
    for (size_t i = 0; i < storage->spec.mount_count; i++)
        intern_drop(&engine->names, storage->spec.mounts[i].driver);
    for (size_t i = 0; i < storage->spec.want_count; i++)
        intern_drop(&engine->names, storage->spec.wants[i].pool);
    arena_release(&storage->arena);
    free(storage);
}
