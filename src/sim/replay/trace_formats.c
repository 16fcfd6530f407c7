/* The formats of traces. Each is known by its header, and reads one row at a time. */
#include "base/suggestion.h"
#include "base/timestamp.h"
#include "format/csv.h"
#include "format/documents.h"
#include "sim/replay/trace.h"

#define MIB ((int64_t)1 << 20)
#define OWN_COLUMNS_NEEDED "submit duration gpus"
#define OWN_COLUMNS                                                                                \
    OWN_COLUMNS_NEEDED                                                                             \
    " name queue pods cpu memory class priority time_limit gpu_model namespace user"

enum {
    ITP_GPUS_PER_NODE = 8
};

/* After a fault, the readers of cells give their fallback and leave the first error alone. */
struct reader {
    struct trace *trace;
    struct csv *csv;
    const char *file, *stem;
    int64_t clock_ms; /* the last submission, where each counts from the one before */
    bool failed;
    struct error *err;
};

static const char *text_at(const struct reader *reader, const char *heading)
{
    return csv_cell(reader->csv, csv_column(reader->csv, heading));
}

/* NULL if there is nothing to read. */
static const char *number_at(struct reader *reader, const char *heading)
{
    return reader->failed ? NULL
                          : str_or(csv_number(reader->csv, csv_column(reader->csv, heading)), NULL);
}

static void blame(struct reader *reader, const char *heading)
{
    csv_blame(reader->csv, csv_column(reader->csv, heading), reader->err);
    reader->failed = true;
}

static void refuse(struct reader *reader, const char *heading, const char *expected)
{
    if (reader->failed)
        return;
    error_set(reader->err, "expected %s, got '%.64s'", expected, text_at(reader, heading));
    blame(reader, heading);
}

static int64_t amount_at(struct reader *reader, const char *heading, int64_t per_unit)
{
    const char *text = number_at(reader, heading);
    int64_t amount = 0;

    if (text && !trace_parse_amount(text, per_unit, &amount, reader->err))
        blame(reader, heading);
    return amount;
}

static int64_t whole_at(struct reader *reader, const char *heading, int64_t least, int64_t most,
                        int64_t fallback)
{
    const char *text = number_at(reader, heading);
    struct error unused;
    total nanos;

    if (!text)
        return fallback;
    if (quantity_parse(text, &nanos, &unused) && nanos % NANO == 0 && nanos / NANO >= least &&
        nanos / NANO <= most)
        return (int64_t)(nanos / NANO);

    AUTO_FREE char *expected =
        str_printf("a whole number from %lld to %lld", (long long)least, (long long)most);

    refuse(reader, heading, expected);
    return fallback;
}

/* What spreadsheets make of a duration: "36:00:00", or seconds as "1.5E+06". */
static bool parse_spreadsheet_duration(const char *text, int64_t *ms)
{
    AUTO_FREE char *copy = xstrdup(text);
    char *minutes = strchr(copy, ':'), *seconds = strrchr(copy, ':');
    struct error unused;

    if (!minutes)
        return strpbrk(text, "eE") && trace_parse_amount(text, SECOND_MS, ms, &unused) &&
               *ms <= DURATION_MAX_MS;
    if (seconds != minutes + 3)
        return false;
    *minutes = 'h';
    *seconds = 'm';

    AUTO_FREE char *spelled = str_printf("%ss", copy);

    return duration_parse(spelled, ms, &unused);
}

static int64_t duration_at(struct reader *reader, const char *heading)
{
    const char *text = number_at(reader, heading);
    int64_t ms = 0;

    if (text && !duration_parse(text, &ms, reader->err) && !parse_spreadsheet_duration(text, &ms))
        blame(reader, heading);
    return ms;
}

/* RFC 3339, or the same with a space for its T, or without a zone, or without its last parts. */
static bool parse_date(const char *text, int64_t *ms)
{
    static const char *const endings[] = {"", "Z", ":00Z", "T00:00:00Z"};
    int day = (int)LESSER(strcspn(text, " ") + 1, strlen(text));
    /* A spreadsheet writes 9:05. */
    const char *pad = text[day] && text[day + 1] == ':' ? "0" : "";
    int64_t ns;

    for (size_t i = 0; i < ARRAY_LEN(endings); i++) {
        AUTO_FREE char *date = str_printf("%.*s%s%s%s", day, text, pad, text + day, endings[i]);
        char *space = strchr(date, ' ');

        if (space)
            *space = 'T';
        if (timestamp_parse(date, &ns)) {
            *ms = ns / MS_NS;
            return true;
        }
    }
    return false;
}

static int64_t submission_at(struct reader *reader, const char *heading)
{
    const char *text = number_at(reader, heading);
    struct trace *trace = reader->trace;
    struct error unused;
    int64_t ms = 0;

    if (!text)
        return 0;
    if (duration_parse(text, &ms, &unused) || parse_spreadsheet_duration(text, &ms))
        trace->undated = true;
    else if (parse_date(text, &ms))
        trace->dated = true;
    else
        refuse(reader, heading,
               "seconds, a duration of up to 100 years or a time such as 2026-01-31T09:00:00Z");
    if (trace->dated && trace->undated)
        refuse(reader, heading, "all submissions to be dates, or none");
    return ms;
}

static int64_t divide_up(int64_t amount, int64_t parts)
{
    return (amount + parts - 1) / parts;
}

static void add_job(struct reader *reader, struct trace_job job, const char *queue)
{
    job.file = reader->file;
    job.line = csv_line(reader->csv);
    if (!reader->failed &&
        !trace_add_job(reader->trace, job, str_or(queue, reader->stem), reader->err))
        reader->failed = !csv_blame(reader->csv, CSV_NO_COLUMN, reader->err);
}

static void read_own(struct reader *reader)
{
    struct trace_job job = {.name = text_at(reader, "name"),
                            .namespace = text_at(reader, "namespace"),
                            .class = text_at(reader, "class"),
                            .model = text_at(reader, "gpu_model")};

    job.submit_ms = submission_at(reader, "submit");
    job.run_ms = duration_at(reader, "duration");
    job.gpus = amount_at(reader, "gpus", GPU_UNIT);
    if (job.gpus > GPU_UNIT && (job.gpus % GPU_UNIT || job.gpus / GPU_UNIT > TRACE_MAX_GPUS))
        refuse(reader, "gpus", "a fraction below 1 or a whole number up to 1024");
    job.pods = whole_at(reader, "pods", 1, TRACE_MAX_GANG, 1);
    job.millicores = amount_at(reader, "cpu", CPU_UNIT);
    job.memory_bytes = amount_at(reader, "memory", 1);
    job.priority = whole_at(reader, "priority", INT32_MIN, INT32_MAX, NO_PRIORITY);
    job.limit_ms = duration_at(reader, "time_limit");
    if (strchr(job.namespace, '/'))
        refuse(reader, "namespace", "a name without '/'");
    add_job(reader, job, str_or(text_at(reader, "queue"), text_at(reader, "user")));
}

static void read_itp(struct reader *reader)
{
    struct trace_job job = {.name = text_at(reader, "job_id"), .priority = NO_PRIORITY};
    int64_t gpus = whole_at(reader, "num_gpu", 0, TRACE_MAX_GANG, 0);

    job.submit_ms = submission_at(reader, "submission_time");
    job.run_ms = duration_at(reader, "duration");
    job.pods = GREATER(divide_up(gpus, ITP_GPUS_PER_NODE), 1);
    job.gpus = divide_up(gpus, job.pods) * GPU_UNIT;
    add_job(reader, job, NULL);
}

static void read_helios(struct reader *reader)
{
    struct trace_job job = {.name = text_at(reader, "u_id"), .priority = NO_PRIORITY};
    AUTO_FREE char *queue = str_printf("user-%s", text_at(reader, "user"));

    job.pods = whole_at(reader, "node_num", 0, TRACE_MAX_GANG, 1);
    job.pods = GREATER(job.pods, 1);
    job.gpus = whole_at(reader, "gpu_num", 0, job.pods * TRACE_MAX_GPUS, 0);
    job.gpus = divide_up(job.gpus, job.pods) * GPU_UNIT;
    job.millicores = divide_up(amount_at(reader, "cpu_num", CPU_UNIT), job.pods);
    job.submit_ms = reader->clock_ms += duration_at(reader, "interval");
    if (job.submit_ms > DURATION_MAX_MS)
        refuse(reader, "interval", "intervals that add up to at most 100 years");
    job.run_ms = duration_at(reader, "run_time");
    add_job(reader, job, queue);
}

static void read_alibaba_pod(struct reader *reader)
{
    struct trace_job job = {.name = text_at(reader, "name"),
                            .model = text_at(reader, "gpu_spec"),
                            .pods = 1,
                            .priority = NO_PRIORITY,
                            .run_ms = HOUR_MS};

    job.millicores = amount_at(reader, "cpu_milli", 1);
    job.memory_bytes = amount_at(reader, "memory_mib", MIB);
    job.gpus = whole_at(reader, "num_gpu", 0, TRACE_MAX_GPUS, 0);
    job.gpus *= whole_at(reader, "gpu_milli", job.gpus > 1 ? 1000 : 0, 1000, 0) * (GPU_UNIT / 1000);
    if (csv_column(reader->csv, "creation_time") != CSV_NO_COLUMN) {
        bool scheduled = *text_at(reader, "scheduled_time");

        job.submit_ms = submission_at(reader, "creation_time");
        job.run_ms = duration_at(reader, "deletion_time");
        job.run_ms -= scheduled ? duration_at(reader, "scheduled_time") : job.submit_ms;
        if (job.run_ms < 0)
            refuse(reader, "deletion_time", "a time after its start");
    }
    add_job(reader, job, NULL);
}

static void read_alibaba_node(struct reader *reader)
{
    struct trace_nodes node = {text_at(reader, "sn"), text_at(reader, "model"), .count = 1};

    node.millicores = amount_at(reader, "cpu_milli", 1);
    node.memory_bytes = amount_at(reader, "memory_mib", MIB);
    node.gpus = whole_at(reader, "gpu", 0, TRACE_MAX_GPUS, 0) * GPU_UNIT;
    if (!reader->failed && !trace_add_nodes(reader->trace, node, reader->err))
        blame(reader, "sn");
}

/* The first whose needed columns are all there is taken. */
static const struct format {
    const char *needed; /* separated by spaces; no row may leave them empty */
    void (*read)(struct reader *reader);
    const char *note; /* or NULL */
} formats[] = {
    {OWN_COLUMNS_NEEDED, read_own},
    {"submission_time duration num_gpu", read_itp},
    {"user gpu_num node_num interval run_time", read_helios},
    {"cpu_milli memory_mib num_gpu gpu_milli creation_time deletion_time", read_alibaba_pod},
    {"cpu_milli memory_mib num_gpu gpu_milli", read_alibaba_pod,
     "it has no times, so its pods all come at once and run for an hour"},
    {"sn cpu_milli memory_mib gpu", read_alibaba_node},
};

/* `word` is each of the words that spaces separate in `list`. */
#define WORDS_EACH(word, arena, list)                                                              \
    for (char *word##_rest = arena_strdup(arena, list), *word; (word = strsep(&word##_rest, " "));)

static const struct format *recognise(const struct csv *csv, struct error *err)
{
    SCOPED(arena) struct arena arena = {0};
    const struct format *nearest = formats;
    const char *lacking = NULL;
    int most_found = 0;

    for (const struct format *format = formats; format < formats + ARRAY_LEN(formats); format++) {
        const char *missing = NULL;
        int found = 0;

        WORDS_EACH(heading, &arena, format->needed) {
            if (csv_column(csv, heading) == CSV_NO_COLUMN)
                missing = str_or(missing, heading);
            else
                found++;
        }
        if (!missing)
            return format;
        if (!lacking || found > most_found) {
            nearest = format;
            lacking = missing;
            most_found = found;
        }
    }
    error_set(err, "the header lacks the column '%s'; the first row must name at least: %s",
              lacking, nearest->needed);
    csv_blame(csv, CSV_NO_COLUMN, err);
    return NULL;
}

static void add_note(struct reader *reader, const char *note)
{
    VEC_PUSH(&reader->trace->notes,
             arena_printf(&reader->trace->arena, "%s: %s", reader->file, note));
}

/* A misspelt column would otherwise change the result in silence. */
static void note_skipped_columns(struct reader *reader)
{
    SCOPED(arena) struct arena arena = {0};

    for (int column = 0; column < csv_column_count(reader->csv); column++) {
        struct suggestion suggestion = {csv_heading(reader->csv, column)};
        bool known = !*suggestion.typed;
        struct error note;

        WORDS_EACH(heading, &arena, OWN_COLUMNS) {
            known |= str_equal(heading, suggestion.typed);
            suggestion_offer(&suggestion, heading);
        }
        if (known)
            continue;
        error_set(&note, "the column '%.64s' is skipped", suggestion.typed);
        suggestion_add(&suggestion, &note);
        add_note(reader, note.message);
    }
}

static const char *stem_of(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');

    if (str_equal(path, "-"))
        return "trace";
    return arena_strndup(arena, name, dot && dot > name ? (size_t)(dot - name) : strlen(name));
}

static void read_rows(struct reader *reader, const struct format *format)
{
    SCOPED(arena) struct arena arena = {0};
    VEC(const char *) needed = {0};

    WORDS_EACH(heading, &arena, format->needed)
        VEC_PUSH(&needed, heading);
    while (!reader->failed && csv_next(reader->csv)) {
        VEC_EACH(heading, &needed) {
            if (!*text_at(reader, *heading))
                refuse(reader, *heading, "a value");
        }
        format->read(reader);
    }
    VEC_RELEASE(&needed);
}

bool trace_load(struct trace *trace, const char *path, struct error *err)
{
    AUTO(csv) struct csv *csv = csv_open(path, err);
    const struct format *format = csv ? recognise(csv, err) : NULL;
    struct reader reader = {trace, csv, arena_strdup(&trace->arena, file_display_name(path)),
                            stem_of(&trace->arena, path), .err = err};

    if (!format)
        return false;
    VEC_PUSH(&trace->files, reader.file);
    if (format->read == read_own)
        note_skipped_columns(&reader);
    if (format->note)
        add_note(&reader, format->note);
    read_rows(&reader, format);
    return !reader.failed && csv_finish(csv, err);
}
