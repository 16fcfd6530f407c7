#include "dialect/runai/shell_words.h"

#define BLANKS " \t"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* `c` is past the opening quote. Returns the closing one, or NULL. */
static const char *read_quoted(const char *c, char quote, struct text *word, bool *needs_shell)
{
    for (; *c && *c != quote; c++) {
        if (quote == '"' && *c == '\\' && c[1] && strchr("$`\"\\\n", c[1])) {
            if (*++c == '\n')
                continue;
        } else if (quote == '"' && strchr("$`", *c)) {
            *needs_shell = true;
        }
        text_add_char(word, *c);
    }
    return *c ? c : NULL;
}

/* Returns where the word ends, or NULL if a quote is left open. */
static const char *read_word(const char *c, struct text *word, bool *needs_shell)
{
    *needs_shell |= *c == '#' || *c == '~';
    for (; *c && !strchr(BLANKS, *c); c++) {
        if (*c == '\'' || *c == '"') {
            c = read_quoted(c + 1, *c, word, needs_shell);
            if (!c)
                return NULL;
        } else if (*c == '\\' && c[1]) {
            *needs_shell |= *++c == '\n';
            text_add_char(word, *c);
        } else {
            *needs_shell |= strchr("|&;<>()$`*?\n", *c) != NULL;
            text_add_char(word, *c);
        }
    }
    return c;
}

bool shell_split(struct arena *arena, const char *line, struct doc *words, bool *needs_shell,
                 struct error *err)
{
    const char *c = line + strspn(line, BLANKS);
    size_t name_length = strspn(c, NAME_LETTERS);

    *needs_shell = name_length && c[name_length] == '=';
    while (*c) {
        SCOPED(text) struct text word = {0};

        c = read_word(c, &word, needs_shell);
        /* In a script it may be an apostrophe in a comment; the shell is the judge of that. */
        if (!c)
            return *needs_shell || error_set(err, "a quote is not closed");
        doc_put_string(arena, words, NULL, arena_strdup(arena, text_string(&word)));
        c += strspn(c, BLANKS);
    }
    return true;
}

void shell_add_word(struct text *out, const char *word)
{
    if (*word && !word[strspn(word, NAME_LETTERS "@%+=:,./-")]) {
        text_add(out, word);
        return;
    }
    text_add_char(out, '\'');
    for (const char *c = word; *c; c++) {
        if (*c == '\'')
            text_add(out, "'\\''");
        else
            text_add_char(out, *c);
    }
    text_add_char(out, '\'');
}

const char *container_literal(struct arena *arena, const char *text)
{
    SCOPED(text) struct text out = {0};

    for (const char *c = text; *c; c++) {
        if (*c == '$' && (c[1] == '$' || c[1] == '('))
            text_add_char(&out, '$');
        text_add_char(&out, *c);
    }
    return arena_strdup(arena, text_string(&out));
}
