/* shadow.h - /api/v1/shadow: what allot would have done differently. */
#pragma once

#include "serve/server.h"

/* Their context is a struct shadow_report. */
extern const struct route shadow_routes[];
