#include "cli/usage_report.h"

#include "format/csv.h"
#include "format/table.h"

#include <ctype.h>

static const struct amount_column {
    const char *key, *heading, *csv_heading;
    int decimals;
} amounts[] = {
    {"gpuHours", "GPU-HOURS", "gpu_hours", 2},
    {"guaranteedGpuHours", "GUARANTEED", "guaranteed_gpu_hours", 2},
    {"borrowedGpuHours", "BORROWED", "borrowed_gpu_hours", 2},
    {"cpuHours", "CPU-HOURS", "cpu_hours", 2},
    {"jobs", "JOBS", "jobs"},
    {"runs", "RUNS", "runs"},
    {"evictions", "EVICTIONS", "evictions"},
};

static const char *text_at(const struct doc *row, const char *key)
{
    return str_or(doc_string(row, key), "");
}

/* Whatever a server sends in place of a number is not passed on. */
static const char *digits_at(const struct doc *row, const char *key)
{
    const struct doc *value = doc_get(row, key);

    return doc_is(value, DOC_NUMBER) ? value->text : "0";
}

/* The keys of the columns that say whose row it is. */
static struct doc *key_columns(struct arena *arena, const struct doc *answer)
{
    struct doc *keys = doc_new(arena, DOC_ARRAY, NULL);

    DOC_EACH(key, doc_get(answer, "by")) {
        doc_put_string(arena, keys, NULL, text_at(key, ""));
        if (str_equal(text_at(key, ""), "queue"))
            doc_put_string(arena, keys, NULL, "queueKind");
    }
    return keys;
}

static void add_amount_cells(struct table *table, const struct doc *row)
{
    for (size_t i = 0; i < ARRAY_LEN(amounts); i++)
        table_cell(table, "%.*f", amounts[i].decimals,
                   strtod(digits_at(row, amounts[i].key), NULL));
}

static void add_headings(struct table *table, const struct doc *keys)
{
    SCOPED(text) struct text alignment = {0};

    DOC_EACH(key, keys)
        text_add_char(&alignment, 'l');
    for (size_t i = 0; i < ARRAY_LEN(amounts); i++)
        text_add_char(&alignment, 'r');
    table->alignment = arena_strdup(&table->arena, alignment.bytes);
    DOC_EACH(key, keys) {
        char *heading =
            arena_strdup(&table->arena, str_equal(key->text, "queueKind") ? "kind" : key->text);

        for (char *letter = heading; *letter; letter++)
            *letter = (char)toupper((unsigned char)*letter);
        table_cell(table, "%s", heading);
    }
    for (size_t i = 0; i < ARRAY_LEN(amounts); i++)
        table_cell(table, "%s", amounts[i].heading);
}

void usage_write_table(struct text *out, const struct doc *answer)
{
    SCOPED(table) struct table table = {0};
    const struct doc *keys = key_columns(&table.arena, answer), *rows = doc_get(answer, "rows");

    if (!doc_first(rows)) {
        text_add(out, "nothing ran in that period\n");
        return;
    }
    add_headings(&table, keys);
    DOC_EACH(row, rows) {
        DOC_EACH(key, keys)
            table_cell(&table, "%s", str_or(text_at(row, key->text), "-"));
        add_amount_cells(&table, row);
    }
    if (doc_count(rows) > 1) {
        DOC_EACH(key, keys)
            table_cell(&table, "%s", key == doc_first(keys) ? "TOTAL" : "");
        add_amount_cells(&table, doc_get(answer, "total"));
    }
    table_write(out, &table);
}

void usage_write_csv(struct text *out, const struct doc *answer)
{
    SCOPED(arena) struct arena arena = {0};
    const struct doc *keys = key_columns(&arena, answer);
    struct csv_writer csv = {out};

    DOC_EACH(key, keys)
        csv_put_text(&csv, str_equal(key->text, "queueKind") ? "queue_kind" : key->text);
    for (size_t i = 0; i < ARRAY_LEN(amounts); i++)
        csv_put_text(&csv, amounts[i].csv_heading);
    csv_end_row(&csv);
    DOC_EACH(row, doc_get(answer, "rows")) {
        DOC_EACH(key, keys)
            csv_put_text(&csv, text_at(row, key->text));
        for (size_t i = 0; i < ARRAY_LEN(amounts); i++)
            csv_put_plain(&csv, "%s", digits_at(row, amounts[i].key));
        csv_end_row(&csv);
    }
}

static void put_amount_if_any(struct csv_writer *csv, const struct doc *job, const char *key)
{
    const char *digits = digits_at(job, key);

    csv_put_plain(csv, "%s", str_equal(digits, "0") ? "" : digits);
}

void usage_write_trace(struct text *out, const struct doc *answer)
{
    static const char *const headings[] = {"name",   "namespace", "queue",   "user",
                                           "submit", "duration",  "gpus",    "pods",
                                           "cpu",    "memory",    "priority"};
    struct csv_writer csv = {out};

    for (size_t i = 0; i < ARRAY_LEN(headings); i++)
        csv_put_text(&csv, headings[i]);
    csv_end_row(&csv);
    DOC_EACH(job, doc_get(answer, "jobs")) {
        csv_put_text(&csv, text_at(job, "name"));
        csv_put_text(&csv, text_at(job, "namespace"));
        csv_put_text(&csv, text_at(job, "queue"));
        csv_put_text(&csv, text_at(job, "user"));
        csv_put_text(&csv, text_at(job, "submit"));
        csv_put_plain(&csv, "%s", digits_at(job, "duration"));
        csv_put_plain(&csv, "%s", digits_at(job, "gpus"));
        csv_put_plain(&csv, "%s", digits_at(job, "pods"));
        put_amount_if_any(&csv, job, "cpu");
        put_amount_if_any(&csv, job, "memory");
        csv_put_plain(&csv, "%s", digits_at(job, "priority"));
        csv_end_row(&csv);
    }
}
