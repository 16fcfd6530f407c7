/* redact.h - an object with what scheduling needs, and without what may be secret. */
#pragma once

#include "dialect/kinds/table.h"

/* A copy in the arena. Of pods and their owners only listed fields are kept, since an operator may
 * put a command anywhere; of other kinds, listed fields are left out. Labels are kept whole, and of
 * annotations only those that allot reads. */
struct doc *redact(struct arena *arena, const struct kind *kind, const struct doc *object);
