/* Run:ai's newer command line puts the noun first. Its forms are rewritten into allot's. */
#include "cli/command.h"

#define KINDS "training workspace inference workload"

static const struct {
    const char *nouns, *verbs;
    const char *command; /* NULL: the verb itself */
    const char *extras[2];
} spellings[] = {
    {"workspace", "submit", NULL, {"--interactive"}},
    {"inference", "submit", NULL, {"--inference"}},
    {"training", "list", NULL, {"jobs", "--type=training"}},
    {"workspace", "list", NULL, {"jobs", "--type=interactive"}},
    {"inference", "list", NULL, {"jobs", "--type=inference"}},
    {"workload", "list", NULL, {"jobs"}},
    {KINDS, "describe", NULL, {"job"}},
    {KINDS, "submit logs suspend resume delete exec attach port-forward"},
    {"project", "set", "config", {"project"}},
    {"project", "list describe", NULL, {"project"}},
    {"department", "list describe", NULL, {"department"}},
    {"node", "list", NULL, {"node"}},
};

struct words spellings_rewrite(struct arena *arena, struct words typed)
{
    size_t noun = arguments_first_word(typed.count, typed.items);
    size_t verb =
        noun + 1 + (noun + 1 < typed.count && str_equal(typed.items[noun + 1], "standard"));

    for (size_t i = 0; verb < typed.count && i < ARRAY_LEN(spellings); i++) {
        if (!word_is_among(typed.items[noun], spellings[i].nouns) ||
            !word_is_among(typed.items[verb], spellings[i].verbs))
            continue;

        const char **words = ARENA_NEW(arena, const char *, typed.count + 1);
        size_t count = 0;

        for (size_t at = 0; at < typed.count; at++) {
            if (at < noun || at > verb)
                words[count++] = typed.items[at];
            if (at == verb)
                words[count++] = str_or(spellings[i].command, typed.items[verb]);
            for (size_t j = 0; at == verb && j < 2 && spellings[i].extras[j]; j++)
                words[count++] = spellings[i].extras[j];
        }
        return (struct words){words, count};
    }
    return typed;
}
