/* The names of Leases, on which the processes of all versions must agree. */
#include "control/election.h"
#include "testing.h"

TEST(every_pool_has_a_valid_name_of_its_own)
{
    static const struct {
        const char *pool, *lease;
    } cases[] = {
        {NULL, "allot"},
        {"", "allot"},
        {"default", "allot-pool-default"},
        {"gpu-nodes", "allot-pool-gpu-nodes"},
        {"GPU-nodes", "allot-pool-gpu-nodes.3ea3268c"},
        {"gpu_nodes", "allot-pool-gpu-nodes.e2f3aa99"},
        {"gpu.nodes", "allot-pool-gpu-nodes.f7f76917"},
        {"../x?", "allot-pool----x-0.23162acf"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCOPED(text) struct text name = {0};

        election_add_lease_name(&name, cases[i].pool);
        expect_text("the name", name.bytes, cases[i].lease);
    }
}

RUN_TESTS(cmocka_unit_test(every_pool_has_a_valid_name_of_its_own))
