/* usage.h - the ledger's part of the JSON API; docs/usage.md describes it. `allot usage` puts the
 * same questions to a file. */
#pragma once

#include "ledger/queries.h"
#include "serve/server.h"

enum {
    USAGE_ANSWER_VERSION = 1
};

enum usage_topic {
    TOPIC_TOTALS,
    TOPIC_TRACE,
    TOPIC_SERIES,
    TOPIC_EVICTIONS
};

struct usage_question {
    enum usage_topic topic;
    struct selection selection;
    enum usage_key keys[USAGE_KEY_COUNT]; /* in the order asked */
    size_t key_count;
    int64_t points, limit;
};

/* As typed; NULL where absent. */
struct usage_words {
    const char *by, *from, *to, *since, *month, *namespace, *queue;
};

/* Their context is the ledger, which must be freed before the server. */
extern const struct route usage_routes[];

/* usage_question.c. Fills in the selection, which borrows from the words, and the keys. */
bool usage_question_read(const struct usage_words *words, int64_t now_ms,
                         struct usage_question *question, struct error *err);
/* NULL on failure. */
struct doc *usage_answer(struct arena *arena, const struct ledger_view *view,
                         const struct usage_question *question, struct error *err);
