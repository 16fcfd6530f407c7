/* shell_words.h - command lines as a person types them, and as a container must be told them. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "format/doc.h"

/* Appends the words of `line` to an array, by a shell's rules of quoting. Sets *needs_shell if the
 * line has more than words: a pipe, a variable, a pattern and so on. */
bool shell_split(struct arena *arena, const char *line, struct doc *words, bool *needs_shell,
                 struct error *err);
/* Adds a word, quoted if a shell would not read it back as it is. */
void shell_add_word(struct text *out, const char *word);

/* What to store in a container's command, args or env so that it gets `text`. The kubelet would
 * otherwise replace $(NAME) and halve $$. */
const char *container_literal(struct arena *arena, const char *text);
