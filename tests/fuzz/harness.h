/* harness.h - what the fuzz targets share. Each defines fuzz_one. */
#pragma once

#include "base/text.h"

/* A Monday, as in the simulator. */
#define FUZZ_NOW_MS ((int64_t)1767571200000)

#define REQUIRE(claim) ((claim) ? (void)0 : fuzz_fail(#claim, __FILE__, __LINE__))

/* `bytes` has no NUL after it, so that ASan sees a read past the end. */
void fuzz_one(const char *bytes, size_t length);

_Noreturn void fuzz_fail(const char *claim, const char *file, int line);
/* The path of a file in memory that holds these bytes until the next call. */
const char *fuzz_file(const char *bytes, size_t length);
/* Aborts unless the text is one JSON object or array. */
void fuzz_require_json(const struct text *text);
