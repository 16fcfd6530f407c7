/* What passes from one pool to another while writes are under way, in one process and in two. */
#include "dialect/kai/names.h"
#include "format/documents.h"
#include "reconcile/shards/handover.h"
#include "testing.h"

struct process {
    struct shards *shards;
    struct handover_note note, peers_note;
    bool has_peer;
};

static void process_release(struct process *process)
{
    shards_free(process->shards);
}

static void put(struct process *process, const char *yaml)
{
    SCOPED(arena) struct arena arena = {0};
    struct error err;
    const struct doc *documents = documents_parse(&arena, "test", yaml, strlen(yaml), &err);

    assert_non_null(documents);
    DOC_EACH(object, documents)
        shards_put(process->shards,
                   kind_find(doc_string(object, "apiVersion"), doc_string(object, "kind")), object);
}

#define META(name, version, pool)                                                                  \
    "metadata: {name: " name ", uid: " name ", namespace: default, resourceVersion: '" #version    \
    "', labels: {" NODE_POOL_LABEL ": " pool ", " QUEUE_LABEL ": q" pool "}"
#define POOL(pool)                                                                                 \
    "--- {apiVersion: kai.scheduler/v1, kind: SchedulingShard, metadata: {name: " pool "},"        \
    " spec: {partitionLabelValue: " pool "}}\n"
#define QUEUE(pool)                                                                                \
    "--- {apiVersion: scheduling.run.ai/v2, kind: Queue, " META("q" pool, 1, pool) "}}\n"
#define NODE(name, version, pool)                                                                  \
    "--- {apiVersion: v1, kind: Node, " META(                                                      \
        name, version, pool) "},"                                                                  \
                             " status: {allocatable: {pods: 9, nvidia.com/gpu: 2}}}\n"
#define POD_SPEC(node)                                                                             \
    " spec: {schedulerName: allot, nodeName: '" node "',"                                          \
    " containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}\n"
#define POD(name, version, pool, node)                                                             \
    "--- {apiVersion: v1, kind: Pod, " META(name, version, pool) "}," POD_SPEC(node)
#define MEMBER(name, version, node)                                                                \
    "--- {apiVersion: v1, kind: Pod, " META(                                                       \
        name, version, "a") ","                                                                    \
                            " annotations: {pod-group-name: gang}}," POD_SPEC(node)
#define GANG(version, pool)                                                                        \
    "--- {apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, " META(                          \
        "gang", version, pool) "}, spec: {minMember: 2}}\n"

static struct process start(const char *only, const char *objects)
{
    struct process process = {shards_new(&(struct reconciler_options){"allot"}, only),
                              .has_peer = only != NULL};

    shards_set_time(process.shards, 1000);
    put(&process, POOL("a") POOL("b"));
    assert_true(shards_regroup(process.shards));
    put(&process, POOL("a") POOL("b") QUEUE("a") QUEUE("b"));
    put(&process, "{apiVersion: v1, kind: Namespace, metadata: {name: default}}");
    put(&process, objects);
    for (size_t id = 0; id < kind_count(); id++)
        shards_list_end(process.shards, kind_at(id), true, NULL);
    return process;
}

/* Its next Binding, which stays under way until it is finished; or NULL. */
static struct intent *next_binding(struct process *process)
{
    do {
        SHARD_EACH(shard, process->shards) {
            if (shard->started)
                reconciler_decide(shard->reconciler, SIZE_MAX);
        }
    } while (shards_hand_over(process->shards, &process->peers_note, process->has_peer));
    return shards_next_intent(process->shards, URGENCY_DECISION);
}

static void accept(struct intent *binding, const char *pod, const char *node)
{
    assert_non_null(binding);
    assert_string_equal(binding->subject.name, pod);
    assert_string_equal(doc_string(binding->body, "target.name"), node);
    shards_finish(binding, &(struct outcome){201});
}

/* As by a renewal of its Lease. */
static void tell(struct process *from, struct process *to)
{
    SCOPED(text) struct text text = {0};

    handover_note_of(from->shards, shards_at(from->shards, 0), &from->note);
    handover_note_write(&text, &from->note);
    to->peers_note = handover_note_read(text.bytes);
}

#define ONE_NODE                                                                                   \
    NODE("one", 1, "a") POD("a1", 2, "a", "") POD("b1", 3, "b", "") POD("b2", 4, "b", "")

TEST(a_node_is_not_used_until_the_watch_shows_what_its_former_pool_bound)
{
    SCOPED(process) struct process process = start(NULL, ONE_NODE);
    struct intent *under_way = next_binding(&process);

    put(&process, NODE("one", 5, "b"));
    assert_null(next_binding(&process));
    accept(under_way, "a1", "one");
    assert_null(next_binding(&process));
    put(&process, POD("a1", 6, "a", "one"));
    accept(next_binding(&process), "b1", "one");
    assert_null(next_binding(&process));
}

TEST(a_gang_that_is_being_bound_is_not_placed_a_second_time)
{
    SCOPED(process)
    struct process process = start(NULL, NODE("one", 1, "a") NODE("two", 1, "b") GANG(2, "a")
                                             MEMBER("first", 3, "") MEMBER("second", 4, ""));
    struct intent *under_way = next_binding(&process);

    put(&process, GANG(5, "b"));
    accept(next_binding(&process), "second", "one");
    assert_null(next_binding(&process));
    accept(under_way, "first", "one");
    put(&process, MEMBER("first", 6, "one"));
    assert_null(next_binding(&process));
    put(&process, MEMBER("second", 7, "one"));
    assert_null(next_binding(&process));
}

TEST(a_shard_does_not_start_before_its_peer_has_seen_what_it_has)
{
    SCOPED(process) struct process a = start("a", ONE_NODE), b = start("b", ONE_NODE);

    assert_null(next_binding(&a));
    tell(&b, &a);
    accept(next_binding(&a), "a1", "one");
}

TEST(across_processes_each_of_the_three_conditions_holds_a_node_back)
{
    SCOPED(process) struct process a = start("a", ONE_NODE), b = start("b", ONE_NODE);

    tell(&a, &b);
    tell(&b, &a);

    struct intent *under_way = next_binding(&a);

    assert_null(next_binding(&b));
    put(&b, NODE("one", 5, "b"));
    tell(&a, &b);
    assert_null(next_binding(&b)); /* a has not seen it */
    put(&a, NODE("one", 5, "b"));
    tell(&a, &b);
    assert_null(next_binding(&b)); /* a has not let go */
    accept(under_way, "a1", "one");
    put(&a, POD("a1", 6, "a", "one"));
    tell(&a, &b);
    assert_null(next_binding(&b)); /* b has not seen what a wrote */
    put(&b, POD("a1", 6, "a", "one"));
    accept(next_binding(&b), "b1", "one");
    assert_null(next_binding(&b));
}

TEST(a_note_that_cannot_be_read_says_nothing)
{
    static const char *const notes[] = {NULL, "", "{", "[1]", "{\"version\":2,\"nodes\":9}"};

    assert_int_equal(handover_note_read("{\"version\":1,\"nodes\":9}").versions[KIND_NODE], 9);
    for (size_t i = 0; i < ARRAY_LEN(notes); i++)
        assert_int_equal(handover_note_read(notes[i]).versions[KIND_NODE], 0);
}

RUN_TESTS(cmocka_unit_test(a_node_is_not_used_until_the_watch_shows_what_its_former_pool_bound),
          cmocka_unit_test(a_gang_that_is_being_bound_is_not_placed_a_second_time),
          cmocka_unit_test(a_shard_does_not_start_before_its_peer_has_seen_what_it_has),
          cmocka_unit_test(across_processes_each_of_the_three_conditions_holds_a_node_back),
          cmocka_unit_test(a_note_that_cannot_be_read_says_nothing))
