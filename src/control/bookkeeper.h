/* bookkeeper.h - passes the shards' records to the ledger, and logs how that fares. */
#pragma once

#include "ledger/ledger.h"
#include "reconcile/shards/shards.h"

struct bookkeeper {
    struct ledger *ledger; /* borrowed */
    struct error logged;   /* the problem that was last logged; empty if there is none */
    int64_t dropped;       /* records, as last logged */
};

/* Only once the shards have all the objects, since a census ends every run that they lack. */
void bookkeeper_pass_on(struct bookkeeper *bookkeeper, struct shards *shards);
/* For when the ledger's descriptor is readable. */
void bookkeeper_hear_news(struct bookkeeper *bookkeeper);
