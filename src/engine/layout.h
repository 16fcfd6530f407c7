/* layout.h - a domain for each party, and nodes within it.
 *
 * A party tries its preferred level, and then each wider one up to its required level. At a level,
 * the domains that have room are tried in this order: nearest to its pods that have a node; with
 * room for its pods beyond the minimum too; tightest. Its children choose within the domain, and a
 * failure takes the choice back.
 *
 * Within a domain, pods go to as few subdomains as possible: to the tightest that holds all that
 * are left, or else to the roomiest. So 10 pods on racks with room for 3, 4 and 8 take 8 and 2, the
 * 2 in the rack of 3. Assignments end up in the topology's order, which keeps ranks adjacent. */
#pragma once

#include "engine/party.h"
#include "engine/victims.h"

/* The attempt must be empty. On failure it is again, and its plan says why. */
bool layout_place(struct attempt *attempt, const struct party_tree *tree,
                  const struct scope *scope);
/* The same with victims: where no domain has room, it takes the one that is cheapest to clear.
 * Nobody is evicted for a preference. */
bool layout_clear(struct attempt *attempt, const struct party_tree *tree, struct victims *victims);
