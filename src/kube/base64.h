/* base64.h - the standard alphabet of RFC 4648, as in a kubeconfig's `-data` fields. */
#pragma once

#include "base/text.h"

/* Skips white space, and does not insist on padding. */
bool base64_decode(struct text *out, const char *encoded);
void base64_encode(struct text *out, const char *string);
