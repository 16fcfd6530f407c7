/* unicode.h - what a terminal makes of UTF-8 text, whatever the locale. */
#pragma once

#include "base/mem.h"

#define UNICODE_INVALID UINT32_MAX

/* Reads one character and moves past it. A byte that starts none gives UNICODE_INVALID. */
uint32_t unicode_next(const char **string);
/* Whether it steers a terminal: C0, C1, a break of line, or a mark of direction. */
bool unicode_is_control(uint32_t code);
/* Whether it is all UTF-8, and free of those. */
bool str_is_printable(const char *string);
/* How many columns it takes: two for a wide character, none for a combining one. */
size_t str_width(const char *string);
