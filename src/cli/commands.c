#include "cli/command.h"

extern const struct command completion_command, config_command, describe_command, list_command,
    manual_command, top_command;
extern const struct command lint_command, reserve_gpu_command, scheduler_command, simulate_command,
    snapshot_command;
extern const struct command explain_command, usage_command;
extern const struct command attach_command, delete_command, exec_command, logs_command,
    port_forward_command, resume_command, submit_command, submit_jupyter_command, suspend_command;

const struct command *const commands[] = {
    &submit_command,
    &submit_jupyter_command,
    &list_command,
    &describe_command,
    &explain_command,
    &logs_command,
    &suspend_command,
    &resume_command,
    &delete_command,
    &exec_command,
    &attach_command,
    &port_forward_command,
    &top_command,
    &config_command,
    &completion_command,
    &manual_command,
    &scheduler_command,
    &simulate_command,
    &snapshot_command,
    &lint_command,
    &usage_command,
    &reserve_gpu_command,
    NULL,
};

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
