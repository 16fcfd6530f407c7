/* sha1.h - for names that other programs derive in the same way. It secures nothing. */
#pragma once

#include <stdint.h>

/* The first four bytes of the digest, the first as the highest. */
uint32_t sha1_prefix(const char *string);
