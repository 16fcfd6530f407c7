/* yaml_write.h - a document tree as YAML that kubectl reads back unchanged. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "format/doc.h"

/* Adds one document, in which nothing can steer a terminal. Fails on text that is not UTF-8. */
bool yaml_write(struct text *out, const struct doc *doc, struct error *err);
