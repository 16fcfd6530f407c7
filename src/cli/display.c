#include "cli/display.h"

#include "dialect/units.h"
#include "format/table.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum {
    WATCH_INTERVAL_MS = 1000
};

static bool add_value(struct text *out, const struct doc *record, const char *path)
{
    const struct doc *value = doc_at(record, path);
    int64_t bytes = doc_int(value, "", -1);

    if (doc_is(value, DOC_NUMBER) && bytes >= 0 && strcasestr(path, "memory") &&
        !str_ends(path, "percent"))
        amount_add_rounded_bytes(out, bytes);
    else
        text_add(out, str_or(doc_scalar(value, ""), ""));
    DOC_EACH(item, value)
        text_printf(out, "%s%s", str_or(doc_scalar(item, ""), ""), item->next ? "," : "");
    return value != NULL;
}

/* NULL if the record has nothing for it. */
static const char *cell_text(struct arena *arena, const struct column *column,
                             const struct doc *record)
{
    SCOPED(text) struct text cell = {0};
    char *rest = arena_strdup(arena, column->format);

    if (column->indents)
        text_printf(&cell, "%*s", 2 * (int)doc_int(record, "depth", 0), "");
    for (bool first = true;; first = false) {
        text_add(&cell, strsep(&rest, "{"));
        if (!rest)
            return arena_strdup(arena, text_string(&cell));

        char *paths = strsep(&rest, "}");
        bool found = false;

        while (paths && !found)
            found = add_value(&cell, record, strsep(&paths, "|"));
        if (!found && first)
            return NULL;
        if (!found)
            text_add_char(&cell, '-');
    }
}

static enum tint tint_of(const char *status)
{
    if (word_is_among(status, "Running Succeeded Ready"))
        return TINT_GREEN;
    return word_is_among(status,
                         "Pending ContainerCreating Terminating Suspended Preempted OverQuota")
               ? TINT_YELLOW
               : TINT_RED;
}

static void add_cell(const struct display *display, struct table *table,
                     const struct column *column, const char *text)
{
    table_cell(table, "%s", str_or(text, "-"));
    if (display->colour && text && str_equal(column->format, "{status}"))
        table_tint(table, tint_of(text));
}

void display_add_table(struct display *display, const struct column *columns,
                       const struct doc *records)
{
    SCOPED(table) struct table table = {0};
    SCOPED(text) struct text alignment = {0};

    for (const struct column *column = columns; column->heading; column++) {
        if (column->wide && !display->wide)
            continue;
        text_add_char(&alignment, 'l');
        table_cell(&table, "%s", column->heading);
        if (display->colour)
            table_tint(&table, TINT_BOLD);
    }
    DOC_EACH(record, records) {
        for (const struct column *column = columns; column->heading; column++) {
            if (!column->wide || display->wide)
                add_cell(display, &table, column, cell_text(&table.arena, column, record));
        }
    }
    table.alignment = alignment.bytes;
    table_write(&display->text, &table);
}

void display_add_fields(struct display *display, const struct column *columns,
                        const struct doc *record)
{
    SCOPED(table) struct table table = {.alignment = "ll"};

    for (const struct column *column = columns; column->heading; column++) {
        const char *text = cell_text(&table.arena, column, record);

        if (!text)
            continue;
        table_cell(&table, "%s:", column->heading);
        add_cell(display, &table, column, text);
    }
    table_write(&display->text, &table);
}

void display_add_section(struct display *display, const char *title, const struct column *columns,
                         const struct doc *records)
{
    if (!doc_first(records))
        return;
    text_printf(&display->text, "\n%s:\n", title);
    display_add_table(display, columns, records);
}

const struct doc *display_select(const struct arguments *arguments, struct arena *arena,
                                 const struct doc *records, const char *noun, struct error *err)
{
    struct doc *chosen = doc_new(arena, DOC_ARRAY, NULL);

    for (size_t i = 1; records && i < arguments->words.count; i++) {
        struct suggestion suggestion = {arguments->words.items[i]};
        const struct doc *last = chosen->last;

        DOC_EACH(record, records) {
            suggestion_offer(&suggestion, doc_string(record, "name"));
            if (str_equal(doc_string(record, "name"), suggestion.typed))
                doc_append(chosen, NULL, doc_copy(arena, record));
        }
        if (chosen->last == last) {
            error_write(err, false, "there is no %s '%.64s'", noun, suggestion.typed);
            suggestion_add(&suggestion, err);
            return NULL;
        }
    }
    return doc_first(chosen) ? chosen : records;
}

static bool is_terminal(void)
{
    return isatty(STDOUT_FILENO) && !str_equal(getenv("TERM"), "dumb");
}

static bool is_for_machines(const char *format)
{
    return word_is_among(format, "json yaml");
}

static bool show(struct arena *arena, const struct display *display, const char *format,
                 struct error *err)
{
    if (!is_for_machines(format))
        return print_text(&display->text, err);
    if (!doc_is(display->data, DOC_ARRAY))
        return print_document(display->data, format, err);

    struct doc *list = doc_new(arena, DOC_OBJECT, NULL);

    doc_set(list, "items", doc_copy(arena, display->data));
    return print_document(list, format, err);
}

static void display_release(struct display *display)
{
    text_release(&display->text);
}

/* In a log, that time has passed is no news. */
static uint64_t news_hash(struct arena *arena, const struct doc *data)
{
    if (!doc_is(data, DOC_OBJECT))
        return doc_hash(data, "age");

    struct doc *record = doc_copy_top(arena, data);

    doc_remove(record, "timeRun");
    return doc_hash(record, "age");
}

/* What goes before each showing of a watch. */
static const char *separator(const char *format, bool redraws, bool first)
{
    if (redraws)
        return "\033[H\033[2J";
    return first || str_equal(format, "json") ? "" : str_equal(format, "yaml") ? "---\n" : "\n";
}

int display_run(const struct arguments *arguments, look_fn look, struct error *err)
{
    AUTO(client) struct client *client = arguments_open_client(arguments, err);
    const char *format = arguments_value(arguments, "output");
    bool watches = arguments_has(arguments, "watch");
    bool redraws = watches && is_terminal() && !is_for_machines(format);
    uint64_t shown = 0;

    for (bool first = true; client; first = false) {
        SCOPED(display)
        struct display display = {.wide = str_equal(format, "wide"),
                                  .colour = is_terminal() && str_empty(getenv("NO_COLOR"))};

        if (!look(arguments, client, &display, err))
            return EXIT_FAILURE;

        uint64_t hash = redraws ? hash_string(0, text_string(&display.text))
                                : news_hash(&client->arena, display.data);

        if (first || hash != shown) {
            fputs(separator(format, redraws, first), stdout);
            if (!show(&client->arena, &display, format, err))
                return EXIT_FAILURE;
            if (display.remark && (first || redraws))
                print_remark(arguments, "%s", display.remark);
        }
        /* A pipe whose reader has gone ends the watch, though nothing changes. */
        if (!watches || poll(&(struct pollfd){STDOUT_FILENO}, 1, WATCH_INTERVAL_MS) > 0)
            return EXIT_SUCCESS;
        shown = hash;
        client_forget(client);
    }
    return EXIT_FAILURE;
}
