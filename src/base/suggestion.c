#include "base/suggestion.h"

#include "base/text.h"

enum {
    SHORTEST_PREFIX = 3,
    SLIP_BONUS = 1 << 20
};

/* How many bytes the two share at their start and at their end. */
static size_t shared_ends(const char *a, const char *b)
{
    size_t a_length = strlen(a), b_length = strlen(b), start = 0, end = 0;

    while (a[start] && a[start] == b[start])
        start++;
    while (start + end < LESSER(a_length, b_length) &&
           a[a_length - end - 1] == b[b_length - end - 1])
        end++;
    return start + end;
}

void suggestion_offer(struct suggestion *suggestion, const char *name)
{
    const char *typed = suggestion->typed;

    if (!name || str_equal(name, typed))
        return;

    size_t score = str_resembles(name, typed) ? SLIP_BONUS + shared_ends(name, typed)
                   : strlen(typed) >= SHORTEST_PREFIX && str_starts(name, typed) ? 1
                                                                                 : 0;

    if (score > suggestion->score) {
        suggestion->best = name;
        suggestion->score = score;
    }
}

bool suggestion_add(const struct suggestion *suggestion, struct error *err)
{
    return suggestion->best &&
           error_set(err, "%s; did you mean '%s'?", err->message, suggestion->best);
}
