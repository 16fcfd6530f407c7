/* An answer for a person. */
#include "base/duration.h"
#include "format/json.h"
#include "format/table.h"
#include "sim/explain/explain.h"

enum {
    MOST_NAMED = 5,
    LONGEST_PATCH_BYTES = 400
};

static const char *at(const struct doc *record, const char *path)
{
    return str_or(doc_scalar(record, path), "");
}

PRINTF_LIKE(3, 4) static void say(struct text *out, int indent, const char *format, ...)
{
    SCOPED(text) struct text raw = {0};
    va_list values;

    va_start(values, format);
    text_vprintf(&raw, format, values);
    va_end(values);
    paragraph_write(out, text_string(&raw), indent);
}

static void add_delay(struct text *out, int64_t seconds)
{
    text_add(out, seconds ? "in " : "at once");
    if (seconds)
        duration_add(out, seconds * SECOND_MS);
}

static void add_rest(struct text *out, size_t count)
{
    if (count > MOST_NAMED)
        text_printf(out, " and %zu more", count - MOST_NAMED);
}

static void add_nodes(struct text *out, const struct doc *placement)
{
    SCOPED(map) struct map seen = {0};
    size_t pods = doc_count(placement);

    if (pods > 1)
        text_printf(out, ", with %zu pods", pods);
    DOC_EACH(entry, placement) {
        const char *node = at(entry, "node");

        if (!map_get(&seen, node) && seen.count < MOST_NAMED)
            text_printf(out, "%s%s", seen.count ? ", " : " on ", node);
        map_put(&seen, node, entry);
    }
    add_rest(out, seen.count);
}

/* " on NODES, and evicts WHOM". */
static void add_effects(struct text *out, const struct doc *record)
{
    size_t count = 0;

    add_nodes(out, doc_get(record, "placement"));
    if (doc_int(record, "podsLeftWaiting", 0))
        text_printf(out, " (%s more would wait)", at(record, "podsLeftWaiting"));
    text_add(out, doc_first(doc_get(record, "evicts")) ? ", and evicts " : ", and evicts nothing");
    DOC_EACH(victim, doc_get(record, "evicts")) {
        if (count++ < MOST_NAMED)
            text_printf(out, "%s%s/%s (%s pod%s)", count > 1 ? ", " : "", at(victim, "namespace"),
                        at(victim, "name"), at(victim, "pods"), plural(doc_int(victim, "pods", 0)));
    }
    add_rest(out, count);
}

/* `last` is the key of a last column, or NULL. */
static void write_works(struct text *out, const char *title, const struct doc *list, int64_t count,
                        const char *last)
{
    SCOPED(table) struct table table = {last ? "lllrrl" : "lllrr"};

    if (!doc_first(list))
        return;
    text_printf(out, "\n%s:\n", title);
    table_headings(&table,
                   last ? "\tWORK\tQUEUE\tPRIORITY\tGPUs\tWHY" : "\tWORK\tQUEUE\tPRIORITY\tGPUs");
    DOC_EACH(entry, list) {
        table_cell(&table, "%s", "");
        table_cell(&table, "%s/%s", at(entry, "namespace"), at(entry, "name"));
        table_cell(&table, "%s", at(entry, "queue"));
        table_cell(&table, "%s", at(entry, "priority"));
        table_cell(&table, "%s", at(entry, "gpus"));
        if (last)
            table_cell(&table, "%s", at(entry, last));
    }
    table_write(out, &table);
    if (count > (int64_t)doc_count(list))
        text_printf(out, "  and %lld more\n", (long long)count - (long long)doc_count(list));
}

/* Left out where it is too long to read, or would need more than plain quoting. */
static void write_command(struct text *out, const struct doc *change)
{
    SCOPED(text) struct text patch = {0}, line = {0};
    const char *version = at(change, "apiVersion"), *slash = strchr(version, '/');
    const char *namespace = doc_string(change, "namespace");

    if (!str_equal(at(change, "action"), "patch"))
        return;
    json_write(&patch, doc_get(change, "patch"));
    if (patch.length > LONGEST_PATCH_BYTES || strchr(patch.bytes, '\''))
        return;
    text_printf(&line, "     kubectl patch %s%s%.*s %s%s%s --type json -p '%s'", at(change, "kind"),
                slash ? "." : "", slash ? (int)(slash - version) : 0, version, at(change, "name"),
                namespace ? " -n " : "", str_or(namespace, ""), patch.bytes);
    text_add_printable(out, line.bytes);
    text_add_char(out, '\n');
}

static void write_suggestion(struct text *out, const struct doc *suggestion, int number,
                             bool exists)
{
    const char *who = at(suggestion, "who");
    const struct doc *changes = doc_get(suggestion, "changes");
    SCOPED(text) struct text effect = {0};

    say(out, 2, "%d. %s%s (%s)", number, at(suggestion, "summary"),
        exists && doc_find(changes, "action", "resubmit") ? "; delete it and submit it anew" : "",
        str_equal(who, "researcher") ? "the researcher can"
        : str_equal(who, "both")     ? "takes the researcher and an administrator"
                                     : "takes an administrator");
    add_delay(&effect, doc_int(suggestion, "startsInSeconds", 0));
    add_effects(&effect, suggestion);
    say(out, 5, "Then it starts %s.", effect.bytes);
    DOC_EACH(change, doc_count(changes) <= MOST_NAMED ? changes : NULL)
        write_command(out, change);
}

static void write_suggestions(struct text *out, const struct doc *answer)
{
    const struct doc *suggestions = doc_get(answer, "suggestions");
    int64_t trials = doc_int(answer, "trials", 0);
    int number = 0;

    if (doc_first(suggestions))
        text_add(out, "\nWhat would start it, the smallest change first; each was tried:\n");
    else if (suggestions && trials)
        text_printf(out, "\nNo change that allot tried would start it%s (%lld trial%s).\n",
                    doc_get(answer, "expectedStart") ? " sooner" : "", (long long)trials,
                    plural(trials));
    else if (suggestions)
        text_add(out, "\nallot has no change to try for this cause.\n");
    DOC_EACH(suggestion, suggestions)
        write_suggestion(out, suggestion, ++number, doc_bool(answer, "submitted", true));
}

static void write_start(struct text *out, const struct doc *answer)
{
    const struct doc *start = doc_get(answer, "expectedStart");
    SCOPED(text) struct text words = {0};

    if (!start) {
        text_add(out, "\nExpected start: unknown; no time limit in sight ends its wait.\n");
        return;
    }
    add_delay(&words, doc_int(start, "inSeconds", 0));
    if (doc_get(start, "time"))
        text_printf(&words, " (%s)", at(start, "time"));
    add_effects(&words, answer);
    text_add_char(out, '\n');
    say(out, 0, "Expected start: if no other work comes or goes early, it starts %s.", words.bytes);
}

static void add_title(struct text *out, const struct doc *answer)
{
    text_printf(out, "%s %s%s%s", at(answer, "kind"), at(answer, "namespace"),
                doc_get(answer, "namespace") ? "/" : "", at(answer, "name"));
}

static void add_status(struct text *out, const struct doc *answer)
{
    static const char *const phrases[][3] = {
        {"Waiting", "waits", "would wait"},
        {"PartlyRunning", "runs in part", "would start in part"},
        {"Running", "runs", "would run"},
        {"WouldStart", "has no node yet, though there is room for it", "would start at once"},
        {"Admitted", "is admitted", "would be admitted"},
        {"Suspended", "is suspended", "would be suspended"},
        {"Terminating", "is leaving its nodes"},
        {"Succeeded", "has succeeded"},
        {"Failed", "has failed"},
        {"Gone", "is gone"},
        {"NoPods", "has no pods; its controller has yet to make them, or has no more to make",
         "would have no pods for now"},
    };
    const char *status = at(answer, "status");

    for (size_t i = 0; i < ARRAY_LEN(phrases); i++) {
        if (str_equal(status, phrases[i][0])) {
            text_add(out, str_or(phrases[i][doc_bool(answer, "submitted", true) ? 1 : 2],
                                 phrases[i][1]));
            return;
        }
    }
    text_printf(out, "is %s", status);
}

static void write_work(struct text *out, const struct doc *answer)
{
    SCOPED(text) struct text line = {0};

    add_title(&line, answer);
    if (doc_get(answer, "queue"))
        text_printf(&line, " of %s '%s'", str_or(at(answer, "queueKind"), "queue"),
                    at(answer, "queue"));
    text_add_char(&line, ' ');
    add_status(&line, answer);
    if (str_equal(at(answer, "status"), "WouldStart"))
        add_effects(&line, answer);
    if (str_equal(at(answer, "status"), "PartlyRunning"))
        text_printf(&line, " (pods: %s running, %s waiting)", at(answer, "podsRunning"),
                    at(answer, "podsWaiting"));
    say(out, 0, "%s.", line.bytes);
    if (doc_get(answer, "cause"))
        say(out, 2, "%s: %s", str_or(at(answer, "cause.reason"), "Cause"),
            at(answer, "cause.message"));
    if (doc_get(answer, "evictions"))
        text_add(out, "\nIt has been evicted:\n");
    DOC_EACH(eviction, doc_get(answer, "evictions"))
        say(out, 2, "%.19s%s%s", at(eviction, "time"), doc_get(eviction, "time") ? "Z: " : "",
            at(eviction, "message"));
    write_works(out, "Ahead of it", doc_get(answer, "ahead"), doc_int(answer, "aheadCount", 0),
                "why");
    write_works(out, "The most GPUs are held by", doc_get(answer, "heldBy"), 0, NULL);
    if (doc_get(answer, "ahead") && !str_equal(at(answer, "status"), "Suspended"))
        write_start(out, answer);
    write_suggestions(out, answer);
}

static void write_queue(struct text *out, const struct doc *answer)
{
    static const char *const amounts[][2] = {{"allocated", "allocated"},  {"borrowed", "borrowed"},
                                             {"requested", "requested"},  {"quota", "quota"},
                                             {"fairShare", "fair share"}, {"limit", "limit"}};
    SCOPED(text) struct text title = {0}, gpus = {0};

    add_title(&title, answer);
    if (doc_get(answer, "clusterQueue"))
        text_printf(&title, " of ClusterQueue '%s'", at(answer, "clusterQueue"));
    if (doc_int(answer, "waitingCount", 0))
        say(out, 0, "%s has %s waiting.", title.bytes, at(answer, "waitingCount"));
    else
        say(out, 0, "%s%s", title.bytes,
            doc_get(answer, "waitingCount") ? " has nothing waiting." : "");
    for (size_t i = 0; i < ARRAY_LEN(amounts); i++) {
        const char *amount = doc_scalar(doc_get(answer, "gpus"), amounts[i][0]);

        if (amount)
            text_printf(&gpus, "%s%s %s", gpus.length ? ", " : "", amounts[i][1], amount);
    }
    if (gpus.length)
        say(out, 2, "GPUs: %s", gpus.bytes);
    if (doc_get(answer, "trouble"))
        say(out, 2, "It starts no work: %s", at(answer, "trouble"));
    write_works(out, "Waiting, in order", doc_get(answer, "waiting"),
                doc_int(answer, "waitingCount", 0), "reason");
    if (doc_get(answer, "next")) {
        text_add(out, "\nThe first of them: ");
        write_work(out, doc_get(answer, "next"));
    }
}

void explain_write(struct text *out, const struct doc *answer)
{
    DOC_EACH(item, doc_get(answer, "items")) {
        explain_write(out, item);
        text_add(out, item->next ? "\n---\n\n" : "");
    }
    if (doc_get(answer, "status"))
        write_work(out, answer);
    else if (!doc_get(answer, "items"))
        write_queue(out, answer);
    if (doc_get(answer, "leftOut")) {
        text_add_char(out, '\n');
        say(out, 0,
            "This is what the scheduler wrote. To see who is ahead and to try changes, allot "
            "must read the whole cluster, but %s",
            at(answer, "leftOut"));
    }
}
