/* bookkeeper.h - passes the reconciler's records to the ledger, and logs how that fares. */
#pragma once

#include "ledger/ledger.h"
#include "reconcile/reconciler.h"

struct bookkeeper {
    struct ledger *ledger; /* borrowed */
    struct error logged;   /* the problem that was last logged; empty if there is none */
    int64_t dropped;       /* records, as last logged */
};

/* Only once the reconciler has all the objects, since a census ends every run that it lacks. */
void bookkeeper_pass_on(struct bookkeeper *bookkeeper, struct reconciler *reconciler);
/* For when the ledger's descriptor is readable. */
void bookkeeper_hear_news(struct bookkeeper *bookkeeper);
