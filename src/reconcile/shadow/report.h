/* report.h - where allot and the scheduler that it shadows have differed: counts for ever, and the
 * latest in full. It outlives the reconcilers that fill it. */
#pragma once

#include "base/text.h"
#include "reconcile/metrics/series.h"

enum {
    SHADOW_KEPT = 1000 /* of each kind, so that a flood of one hides no other */
};

/* What allot would have done. */
enum difference_kind {
    STARTED_EARLIER,
    PLACED_ELSEWHERE,
    KEPT_WAITING,
    EVICTED,
    NOT_EVICTED,
    DIFFERENCE_KINDS
};

enum agreement {
    AGREED_ON_START,
    AGREED_ON_EVICTION,
    AGREEMENT_KINDS
};

/* Strings that do not apply are NULL. */
struct difference {
    enum difference_kind kind;
    int64_t at_ms;
    const char *object_kind, *namespace, *name, *queue;
    const char *node, *actual_node; /* allot's choice, and the other's */
    const char *reason, *message;   /* allot's, for a wait or an eviction */
    int64_t earlier_ms;             /* 0 until the other has started it too */
    uint64_t serial;                /* from 1, over all kinds */
};

struct shadow_report;

/* Where allot acts first, the other has `grace_ms` to do the same. */
struct shadow_report *shadow_report_new(int64_t grace_ms);
void shadow_report_free(struct shadow_report *report);
DEFINE_AUTO(shadow_report)
int64_t shadow_report_grace_ms(const struct shadow_report *report);

/* Copies the strings. Returns its serial. */
uint64_t shadow_report_add(struct shadow_report *report, struct difference difference);
void shadow_report_agree(struct shadow_report *report, enum agreement agreement);
/* For a difference of the kind STARTED_EARLIER, which may have been forgotten. */
void shadow_report_late_start(struct shadow_report *report, uint64_t serial, int64_t earlier_ms);

/* The oldest that is kept and has a higher serial, or NULL. Valid until the next is added. */
const struct difference *shadow_report_after(const struct shadow_report *report, uint64_t serial);
/* Adds a sentence that begins with "would". */
void difference_add_words(struct text *out, const struct difference *difference);

/* DIFFERENCE_KINDS if there is none of that name. */
enum difference_kind difference_kind_named(const char *name);
/* The counts, and the latest `most` of one kind, or of all with DIFFERENCE_KINDS. */
void shadow_report_write(const struct shadow_report *report, enum difference_kind only,
                         int64_t most, struct text *json);
void shadow_report_scrape(const struct shadow_report *report, struct scrape *scrape);
