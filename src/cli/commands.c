#include "cli/command.h"

/* EACH_COMMAND comes from the list in meson.build. */
#define DECLARE(name) extern const struct command name##_command;
#define ADDRESS(name) &name##_command,

EACH_COMMAND(DECLARE)

const struct command *const commands[] = {EACH_COMMAND(ADDRESS) NULL};

bool command_is_named(const struct command *command, const char *word)
{
    return str_equal(command->name, word) || word_is_among(word, command->aliases);
}

const struct command *command_find(const char *word, struct error *err)
{
    struct suggestion suggestion = {word};

    for (const struct command *const *command = commands; *command; command++) {
        if (command_is_named(*command, word))
            return *command;
        suggestion_offer(&suggestion, (*command)->name);
    }
    error_write(err, false, "unknown command '%.64s'", word);
    suggestion_add(&suggestion, err);
    return NULL;
}

const struct noun *command_find_noun(const struct command *command, const char *word,
                                     struct error *err)
{
    struct suggestion suggestion = {word};
    SCOPED(text) struct text names = {0}, choice = {0};

    for (const struct noun *noun = command->nouns; noun->name; noun++) {
        if (word && (str_equal(noun->name, word) || word_is_among(word, noun->aliases)))
            return noun;
        if (word)
            suggestion_offer(&suggestion, noun->name);
        text_printf(&names, "%s%s", names.length ? " " : "", noun->name);
    }
    words_add_choice(&choice, text_string(&names));
    if (word)
        error_write(err, false, "%s takes %s, not '%.64s'", command->name, choice.bytes, word);
    else
        error_write(err, false, "%s needs one of %s", command->name, choice.bytes);
    suggestion_add(&suggestion, err);
    return NULL;
}
