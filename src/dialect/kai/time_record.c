#include "dialect/kai/time_record.h"

#include "dialect/core/conditions.h"
#include "dialect/kai/records.h"
#include "dialect/runai/classes.h"
#include "format/json.h"

static const char *const sources[] = {
    [LIMIT_OF_OWNER] = "owner", [LIMIT_OF_POD] = "pod", [LIMIT_OF_PROJECT] = "project"};

const char *time_record_write(struct arena *arena, const struct time_record *record)
{
    if (!record->at_ms)
        return NULL;

    SCOPED(text) struct text text = {0};
    struct doc *doc = doc_new(arena, DOC_OBJECT, NULL);

    doc_put_int(arena, doc, "version", RECORD_VERSION);
    doc_put_int(arena, doc, "limitMs", record->limit_ms);
    doc_put_string(arena, doc, "limitOf", sources[record->source]);

    struct doc *classes = doc_put_array(arena, doc, "classes");

    for (unsigned class = 0; record->classes >> class; class ++) {
        if (record->classes >> class & 1)
            doc_put_string(arena, classes, NULL, work_class_name(class));
    }
    doc_put_int(arena, doc, "usedMs", record->used_ms);
    doc_put_string(arena, doc, record->running ? "runningSince" : "stoppedAt",
                   write_time(arena, record->at_ms, 3));
    if (record->ends_ms)
        doc_put_int(arena, doc, "endsAtMs", record->ends_ms);
    if (record->resume_with)
        doc_put_int(arena, doc, "resumeWith", record->resume_with);
    json_write(&text, doc);
    return arena_strdup(arena, text.bytes);
}

static int64_t bounded(const struct doc *doc, const char *key, int64_t most)
{
    int64_t number = doc_int(doc, key, 0);

    return GREATER(0, LESSER(number, most));
}

bool time_record_read(const char *text, struct time_record *record)
{
    SCOPED(arena) struct arena arena = {0};
    struct error unused;
    const struct doc *doc = text ? record_parse(&arena, text, &unused) : NULL;
    bool running = doc_get(doc, "runningSince") != NULL;
    enum work_class class;

    *record = (struct time_record){
        .limit_ms = bounded(doc, "limitMs", DURATION_MAX_MS),
        .running = running,
        .used_ms = bounded(doc, "usedMs", DURATION_MAX_MS),
        .at_ms = time_at(doc, running ? "runningSince" : "stoppedAt"),
        .ends_ms = bounded(doc, "endsAtMs", DURATION_MAX_MS),
        .resume_with = bounded(doc, "resumeWith", INT32_MAX),
    };
    for (size_t i = 0; i < ARRAY_LEN(sources); i++) {
        if (str_equal(sources[i], doc_string(doc, "limitOf")))
            record->source = (enum limit_source)i;
    }
    DOC_EACH(name, doc_get(doc, "classes")) {
        if (work_class_parse(doc_string(name, ""), &class))
            record->classes |= 1U << class;
    }
    return record->at_ms > 0;
}

const char *time_limit_words(struct arena *arena, int64_t limit_ms, enum limit_source source)
{
    SCOPED(text) struct text text = {0};

    text_printf(&text, "its %stime limit of ", source == LIMIT_OF_PROJECT ? "Project's " : "");
    duration_add(&text, limit_ms);
    return arena_strdup(arena, text.bytes);
}

const char *time_limit_warning(struct arena *arena, int64_t limit_ms, enum limit_source source,
                               int64_t left_ms)
{
    SCOPED(text) struct text left = {0};

    duration_add(&left, (left_ms + SECOND_MS - 1) / SECOND_MS * SECOND_MS);
    return arena_printf(arena, "it will be stopped in %s, by %s; save your work", left.bytes,
                        time_limit_words(arena, limit_ms, source));
}
