/* What the webhook changes and refuses. Objects are written as merge patches on a sample. */
#include "dialect/kueue/names.h"
#include "format/documents.h"
#include "format/json.h"
#include "reconcile/review.h"
#include "testing.h"

#define LABELS(pairs) "metadata: {labels: {" pairs "}}\n"
#define NOTES(pairs) "metadata: {annotations: {" pairs "}}\n"
#define OWNER(version, kind)                                                                       \
    "metadata: {ownerReferences: [{apiVersion: " version ", kind: " kind ", controller: true}]}\n"
#define SPEC(fields) "spec: {" fields "}\n"
#define POD_SPEC(fields) SPEC("template: {spec: {" fields "}}")
#define POD_META(fields) SPEC("template: {metadata: {" fields "}}")
#define QUEUE(name) LABELS(KUEUE_QUEUE ": " name)
#define PRIORITY(name) LABELS(KUEUE_PRIORITY_CLASS ": " name)
#define SUSPENDED SPEC("suspend: true")
#define GATED LABELS(KUEUE_MANAGED ": 'true'") SPEC("schedulingGates: [{name: " KUEUE_GATE "}]")
#define HANDED_OVER SPEC("schedulerName: allot")
#define MARKS(queue, parent)                                                                       \
    "labels: {" KUEUE_QUEUE ": " queue "}, annotations: {" KUEUE_SUSPENDING_PARENT ": " parent "}"
#define MARKED_BY_KUEUE POD_META("annotations: {" KUEUE_SUSPENDING_PARENT ": statefulset}")
#define NEVER_RESTARTS POD_SPEC("restartPolicy: Never")
#define RETRY_RULE                                                                                 \
    SPEC("podReplacementPolicy: Failed, podFailurePolicy: {rules: [{action: Ignore, "              \
         "onPodConditions: [{type: DisruptionTarget, status: 'True'}]}]}")
#define READY "status: {readyReplicas: 1}\n"
#define RESERVED "status: {conditions: [{type: QuotaReserved, status: 'True'}]}\n"
#define TEMPLATE "{spec: {containers: [{name: a}]}}"
#define POD_SETS(count) SPEC("podSets: [{name: main, count: " count ", template: " TEMPLATE "}]")
#define NEGATIVE_QUOTA SPEC("resources: [{name: cpu, nominalQuota: -1}]")
#define KUEUE_V2 KUEUE "v1beta2"

static const struct sample {
    const char *kind, *version, *text;
} samples[] = {
    {"Pod", "v1", SPEC("containers: [{name: a}]")},
    {"Job", "batch/v1", SPEC("parallelism: 4, template: " TEMPLATE)},
    {"CronJob", "batch/v1", SPEC("")},
    {"Deployment", "apps/v1", SPEC("replicas: 2, template: " TEMPLATE)},
    {"StatefulSet", "apps/v1", SPEC("replicas: 2, template: " TEMPLATE)},
    {"LeaderWorkerSet", "leaderworkerset.x-k8s.io/v1",
     SPEC("leaderWorkerTemplate: {size: 2, leaderTemplate: " TEMPLATE ", workerTemplate: " TEMPLATE
          "}")},
    {"PyTorchJob", "kubeflow.org/v1",
     SPEC("pytorchReplicaSpecs: {Worker: {template: " TEMPLATE "}}")},
    {"RayJob", "ray.io/v1",
     SPEC("shutdownAfterJobFinishes: true, rayClusterSpec: {headGroupSpec: {template: " TEMPLATE
          "}}")},
    {"ClusterQueue", KUEUE_V2, SPEC("namespaceSelector: {}")},
    {"LocalQueue", KUEUE_V2, SPEC("clusterQueue: a")},
    {"AdmissionCheck", KUEUE_V2, SPEC("controllerName: a")},
    {"ResourceFlavor", KUEUE_V2, SPEC("nodeLabels: {a: b}")},
    {"Topology", KUEUE_V2, SPEC("levels: [{nodeLabel: kubernetes.io/hostname}]")},
    {"Workload", KUEUE_V2, POD_SETS("2") SPEC("queueName: a")},
};

enum setting {
    USUAL,
    DEFAULTS, /* a LocalQueue and a class named "default" exist */
    UNMANAGED_NAMESPACE,
    UNMANAGED_KIND,
    UNLABELLED,
    NO_RETRY_RULE
};

/* `change` makes it an update of `object`. */
struct claim {
    const char *claim, *kind, *object, *change;
    const char *outcome; /* what is added, or words of the refusal; NULL for neither */
    enum setting setting;
};

struct request {
    struct review_context context;
    const struct kind *kind;
    const struct doc *object, *former;
};

/* Each line is a patch of its own. */
static const struct doc *patched(struct arena *arena, const struct doc *doc, const char *lines)
{
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1) {
        struct error err;
        const struct doc *patch =
            documents_parse(arena, "patch", lines, (size_t)(end - lines), &err);

        if (!patch)
            fail_msg("%s: %s", lines, err.message);
        doc = doc_merge(arena, doc, doc_first(patch));
    }
    return doc;
}

static struct request request_of(struct arena *arena, const struct claim *claim)
{
    static const char *namespaces[] = {"a", "here", "z"};
    const struct sample *sample = samples;

    while (!str_equal(sample->kind, claim->kind))
        sample++;

    const struct kind *kind = kind_find(sample->version, sample->kind);
    const char *text = arena_printf(arena, "apiVersion: %s\nkind: %s\nmetadata: {name: a}\n%s%s",
                                    sample->version, sample->kind, sample->text, claim->object);
    const struct doc *object = patched(arena, NULL, text);

    return (struct request){
        {
            .scheduler_names = "allot,kai-scheduler",
            .adds_retry_rule = claim->setting != NO_RETRY_RULE,
            .manages_unlabelled = claim->setting == UNLABELLED,
            .has_default_priority = claim->setting == DEFAULTS,
            .managed_kinds = ~((uint64_t)(claim->setting == UNMANAGED_KIND) << kind_id(kind)),
            .unmanaged_namespaces = namespaces,
            .unmanaged_namespace_count = claim->setting == UNMANAGED_NAMESPACE ? 3 : 1,
            .default_queue_namespaces = namespaces,
            .default_queue_namespace_count = claim->setting == DEFAULTS ? 3 : 0,
        },
        kind,
        claim->change ? patched(arena, object, claim->change) : object,
        claim->change ? object : NULL,
    };
}

static void expect_mutation(const struct claim *claim)
{
    SCOPED(arena) struct arena arena = {0};
    SCOPED(text) struct text json = {0};
    struct request r = request_of(&arena, claim);
    const struct doc *result =
        review_mutate(&arena, &r.context, r.kind, "here", r.object, r.former, "1");
    const struct doc *wanted = claim->outcome ? patched(&arena, r.object, claim->outcome) : NULL;

    if (result)
        json_write(&json, result);
    if (doc_hash(result, NULL) != doc_hash(wanted, NULL))
        fail_msg("%s: got %s", claim->claim, str_or(json.bytes, "no change"));
    if (result && review_mutate(&arena, &r.context, r.kind, "here", result, r.former, "2"))
        fail_msg("%s: a second review changes it again", claim->claim);
}

static void expect_verdict(const struct claim *claim)
{
    SCOPED(arena) struct arena arena = {0};
    struct request r = request_of(&arena, claim);
    struct error err;
    const char *refusal =
        review_validate(&r.context, r.kind, "here", r.object, r.former, &err) ? NULL : err.message;

    if (claim->outcome)
        expect_within(claim->claim, refusal, claim->outcome);
    else
        expect_text(claim->claim, refusal, NULL);
}

TEST(jobs_are_suspended)
{
    static const struct claim claims[] = {
        {"by label", "Job", QUEUE("a"), NULL, SUSPENDED},
        {"by annotation", "Job", NOTES(KUEUE_QUEUE ": a"), NULL, SUSPENDED},
        {"at its kind's flag", "PyTorchJob", QUEUE("a"), NULL, SPEC("runPolicy: {suspend: true}")},
        {"not without a queue", "Job", ""},
        {"unless that is asked for", "Job", "", NULL, SUSPENDED, UNLABELLED},
        {"with the defaults", "Job", "", NULL, QUEUE("default") PRIORITY("default") SUSPENDED,
         DEFAULTS},
        {"which override nothing", "Job", QUEUE("a") PRIORITY("b"), NULL, SUSPENDED, DEFAULTS},
        {"not in that namespace", "Job", QUEUE("a"), .setting = UNMANAGED_NAMESPACE},
        {"not of that kind", "Job", QUEUE("a"), .setting = UNMANAGED_KIND},
        {"not a JobSet's", "Job", OWNER("jobset.x-k8s.io/v1alpha2", "JobSet"), .setting = DEFAULTS},
        {"a CronJob's", "Job", QUEUE("a") OWNER("batch/v1", "CronJob"), NULL, SUSPENDED},
        {"not the CronJob", "CronJob", QUEUE("a")},
        {"not on a running cluster", "RayJob", QUEUE("a") SPEC("clusterSelector: {a: b}")},
        {"not again when released", "Job", QUEUE("a") SUSPENDED, SPEC("suspend: false")},
    };

    for (size_t i = 0; i < ARRAY_LEN(claims); i++)
        expect_mutation(&claims[i]);
}

TEST(pods_are_gated_and_handed_over)
{
    static const struct claim claims[] = {
        {"with a queue", "Pod", QUEUE("a"), NULL, GATED HANDED_OVER},
        {"not without", "Pod", ""},
        {"not on a node", "Pod", QUEUE("a") SPEC("nodeName: node")},
        {"a third scheduler's is kept", "Pod", QUEUE("a") SPEC("schedulerName: x"), NULL, GATED},
        {"so is ours", "Pod", QUEUE("a") SPEC("schedulerName: kai-scheduler"), NULL, GATED},
        {"claims stay", "Pod", QUEUE("a") SPEC("resourceClaims: [{name: a}]"), NULL, GATED},
        {"beside other gates", "Pod", QUEUE("a") SPEC("schedulingGates: [{name: x}]"), NULL,
         GATED HANDED_OVER SPEC("schedulingGates: [{name: x}, {name: " KUEUE_GATE "}]")},
        {"an admitted job's is free", "Pod", QUEUE("a") LABELS(KUEUE_POD_SET ": main"), NULL,
         HANDED_OVER},
        {"a serving parent's is not", "Pod",
         OWNER("apps/v1", "StatefulSet") LABELS(KUEUE_POD_SET ": main")
             NOTES(KUEUE_SUSPENDING_PARENT ": statefulset"),
         NULL, GATED HANDED_OVER, DEFAULTS},
        {"a bare one gets the defaults", "Pod", "", NULL,
         QUEUE("default") PRIORITY("default") GATED HANDED_OVER, DEFAULTS},
        {"an owned one does not", "Pod", OWNER("apps/v1", "DaemonSet"), .setting = DEFAULTS},
        {"a bare one is held", "Pod", "", NULL, GATED HANDED_OVER, UNLABELLED},
        {"an owned one is not", "Pod", OWNER("apps/v1", "ReplicaSet"), .setting = UNLABELLED},
    };

    for (size_t i = 0; i < ARRAY_LEN(claims); i++)
        expect_mutation(&claims[i]);
}

#define LWS_MARKS MARKS("a", "leaderworkerset.x-k8s.io/leaderworkerset")

TEST(serving_kinds_tell_their_pods)
{
    static const struct claim claims[] = {
        {"queue and priority", "Deployment", QUEUE("a") PRIORITY("b"), NULL,
         POD_META(MARKS("a", "deployment")) POD_META("labels: {" KUEUE_PRIORITY_CLASS ": b}")},
        {"in each template", "LeaderWorkerSet", QUEUE("a"), NULL,
         SPEC("leaderWorkerTemplate: {leaderTemplate: {metadata: {" LWS_MARKS "}}}")
             SPEC("leaderWorkerTemplate: {workerTemplate: {metadata: {" LWS_MARKS "}}}")},
        {"not a leader's workers", "StatefulSet", OWNER("v1", "Pod") POD_META(LWS_MARKS),
         .setting = DEFAULTS},
        {"a new queue", "StatefulSet", QUEUE("a") MARKED_BY_KUEUE, QUEUE("b"),
         POD_META(MARKS("b", "statefulset"))},
        {"no queue any more", "Deployment", QUEUE("a") POD_META(MARKS("a", "deployment")),
         QUEUE("null"), SPEC("template: {metadata: null}")},
        {"no rollout of Kueue's", "StatefulSet", QUEUE("a") MARKED_BY_KUEUE, LABELS("b: c")},
        {"nor of what ran before", "Deployment", "", LABELS("b: c"), NULL, DEFAULTS},
        {"whatever the settings", "Deployment", "", LABELS("b: c"), NULL, UNLABELLED},
    };

    for (size_t i = 0; i < ARRAY_LEN(claims); i++)
        expect_mutation(&claims[i]);
}

#define OWN_JOB NEVER_RESTARTS POD_SPEC("schedulerName: kai-scheduler")

TEST(evictions_spend_no_retries)
{
    static const struct claim claims[] = {
        {"allot's", "Job", OWN_JOB SPEC("podReplacementPolicy: TerminatingOrFailed"), NULL,
         RETRY_RULE},
        {"a queued one", "Job", QUEUE("a") NEVER_RESTARTS, NULL, SUSPENDED RETRY_RULE},
        {"not another's", "Job", NEVER_RESTARTS},
        {"though queued", "Job", QUEUE("a") NEVER_RESTARTS POD_SPEC("schedulerName: x"), NULL,
         SUSPENDED},
        {"not if it restarts", "Job", OWN_JOB POD_SPEC("restartPolicy: OnFailure")},
        {"not over its own", "Job", OWN_JOB SPEC("podFailurePolicy: {rules: []}")},
        {"not against a choice", "Job",
         OWN_JOB NOTES("kubectl.kubernetes.io/last-applied-configuration: "
                       "'{\"podReplacementPolicy\":\"TerminatingOrFailed\"}'")},
        {"not if turned off", "Job", OWN_JOB, .setting = NO_RETRY_RULE},
    };

    for (size_t i = 0; i < ARRAY_LEN(claims); i++)
        expect_mutation(&claims[i]);
}

#define PARTIAL QUEUE("a") NOTES(KUEUE_MIN_PARALLELISM ": '2'")
#define TIME_LIMIT(seconds) LABELS(KUEUE_MAX_EXEC_TIME ": '" seconds "'")

TEST(work_is_refused)
{
    static const struct claim claims[] = {
        {"a bad queue", "Job", QUEUE("A_b"), NULL, "got 'A_b'"},
        {"only if managed", "Job", TIME_LIMIT("soon")},
        {"half a group", "Pod", QUEUE("a") LABELS(KUEUE_POD_GROUP ": g"), NULL, "go together"},
        {"a lasting cluster", "RayJob", QUEUE("a") SPEC("shutdownAfterJobFinishes: false"), NULL,
         "must be true"},
        {"not autoscaling", "RayJob",
         QUEUE("a") SPEC("rayClusterSpec: {enableInTreeAutoscaling: true}")},
        {"not an old fault", "Job", QUEUE("a") TIME_LIMIT("0"), LABELS("b: c")},
        {"but a new one", "Job", QUEUE("a") SUSPENDED, TIME_LIMIT("0"), "above 0"},
        {"a move while running", "Job", QUEUE("a"), QUEUE("b"), "not suspended"},
        {"or leaving", "Job", QUEUE("a"), QUEUE("null"), "not suspended"},
        {"not while suspended", "Job", QUEUE("a") SUSPENDED, QUEUE("b")},
        {"a free pod's move", "Pod", QUEUE("a"), QUEUE("b"), "free to start"},
        {"not a gated pod's", "Pod", QUEUE("a") GATED, QUEUE("b")},
        {"a move while serving", "Deployment", QUEUE("a") READY, QUEUE("b"), "ready replicas"},
        {"leaving a default", "Job", QUEUE("a") SUSPENDED, QUEUE("null"), "removed", DEFAULTS},
        {"no priority", "Job", QUEUE("a") PRIORITY("b") SUSPENDED, PRIORITY("null"), "removed"},
        {"a late priority", "Job", QUEUE("a"), PRIORITY("b"), "cannot be added"},
        {"not another priority", "Job", QUEUE("a") PRIORITY("b"), PRIORITY("c")},
        {"a late time limit", "Job", QUEUE("a"), TIME_LIMIT("5"), "cannot change"},
        {"turning elastic", "Job", QUEUE("a"), NOTES(KUEUE_ELASTIC ": 'true'"), "cannot change"},
        {"resizing a partial job", "Job", PARTIAL, SPEC("parallelism: 3"), "spec.parallelism"},
        {"not at its release", "Job", PARTIAL SUSPENDED, SPEC("parallelism: 2, suspend: false")},
        {"scaling a group", "StatefulSet", QUEUE("a"), SPEC("replicas: 3"), "from 2 to 3"},
        {"not to nothing", "StatefulSet", QUEUE("a"), SPEC("replicas: 0")},
        {"not a Deployment", "Deployment", QUEUE("a") READY, SPEC("replicas: 3")},
        {"moving a group", "StatefulSet", QUEUE("a"), POD_SPEC("nodeSelector: {a: b}"),
         "nodeSelector"},
        {"not a new image", "StatefulSet", QUEUE("a"),
         POD_SPEC("containers: [{name: a, image: b}]")},
        {"a new group size", "LeaderWorkerSet", QUEUE("a"), SPEC("leaderWorkerTemplate: {size: 3}"),
         "size cannot change"},
        {"not on its way out", "Job", QUEUE("a") "metadata: {deletionTimestamp: t}\n", QUEUE("b")},
        {"nor letting go", "Job", QUEUE("a") "metadata: {finalizers: [a]}\n",
         QUEUE("b") "metadata: {finalizers: []}\n"},
    };

    for (size_t i = 0; i < ARRAY_LEN(claims); i++)
        expect_verdict(&claims[i]);
}

#define CLASS(group, name) SPEC("priorityClassRef: {group: " group ", name: " name "}")

TEST(kueue_objects_are_refused)
{
    static const struct claim claims[] = {
        {"a negative quota", "ClusterQueue", NEGATIVE_QUOTA, NULL, "nominalQuota"},
        {"also later", "ClusterQueue", "", NEGATIVE_QUOTA, "nominalQuota"},
        {"not an old fault", "ClusterQueue", NEGATIVE_QUOTA, SPEC("stopPolicy: Hold")},
        {"another parent", "LocalQueue", "", SPEC("clusterQueue: b"), "cannot change from 'a'"},
        {"another controller", "AdmissionCheck", "", SPEC("controllerName: b"), "controllerName"},
        {"not a first topology", "ResourceFlavor", "", SPEC("topologyName: a")},
        {"but losing it", "ResourceFlavor", SPEC("topologyName: a"), SPEC("topologyName: null"),
         "topologyName"},
        {"levels without hosts", "Topology", "", SPEC("levels: [{nodeLabel: a}]"), "spec.levels"},
        {"not waiting work", "Workload", "", POD_SETS("3") SPEC("queueName: b")},
        {"growing", "Workload", RESERVED, POD_SETS("3"), "spec.podSets"},
        {"not shrinking", "Workload", RESERVED, POD_SETS("1") SPEC("priority: 1, active: false")},
        {"moving", "Workload", RESERVED, SPEC("queueName: b"), "spec.queueName"},
        {"a first class", "Workload", RESERVED, CLASS(KUEUE_GROUP, "a"), "priorityClassRef"},
        {"not a switch", "Workload", RESERVED CLASS(KUEUE_GROUP, "a"), CLASS(KUEUE_GROUP, "b")},
    };

    for (size_t i = 0; i < ARRAY_LEN(claims); i++)
        expect_verdict(&claims[i]);
}

#define HALF NOTES("gpu-fraction: '0.5'")
#define PREFIXED NOTES("runai/shared-gpu-configmap: my.prefix")
#define FROM_MAP(name, map)                                                                        \
    "{name: " name ", valueFrom: {configMapKeyRef: {name: " map ", key: " name "}}}"
#define WIRED(map, more)                                                                           \
    "env: [" FROM_MAP("NVIDIA_VISIBLE_DEVICES", map) ", " more FROM_MAP(                           \
        "GPU_PORTION", map) ", " FROM_MAP("RUNAI_NUM_OF_GPUS",                                     \
                                          map) "], envFrom: [{configMapRef: {name: " map           \
                                               "-evar, optional: false}}]"
#define MAP_VOLUME(name, map) SPEC("volumes: [{name: " name "-vol, configMap: {name: " map "}}]")
#define FIRST_IS_WIRED                                                                             \
    SPEC("containers: [{name: a, " WIRED("my.prefix-0", "") "}]")                                  \
    MAP_VOLUME("my-prefix-0", "my.prefix-0")

TEST(containers_are_wired_to_shared_gpus)
{
    static const struct claim claims[] = {
        {"the first", "Pod", HANDED_OVER HALF PREFIXED, NULL, FIRST_IS_WIRED},
        {"its own value is replaced in place", "Pod",
         HANDED_OVER HALF PREFIXED SPEC("containers: [{name: a, env: [{name: "
                                        "NVIDIA_VISIBLE_DEVICES, value: all}, {name: B}]}]"),
         NULL,
         SPEC("containers: [{name: a, " WIRED("my.prefix-0", "{name: B}, ") "}]")
             MAP_VOLUME("my-prefix-0", "my.prefix-0")},
        {"an init container by name", "Pod",
         HANDED_OVER HALF PREFIXED NOTES("gpu-fraction-container-name: c")
             SPEC("initContainers: [{name: b}, {name: c}]"),
         NULL,
         SPEC("initContainers: [{name: b}, {name: c, " WIRED("my.prefix-i1", "") "}]")
             MAP_VOLUME("my-prefix-i1", "my.prefix-i1")},
        {"not another scheduler's", "Pod", HALF},
        {"not one that has its node", "Pod", HANDED_OVER HALF SPEC("nodeName: a")},
    };

    for (size_t i = 0; i < ARRAY_LEN(claims); i++)
        expect_mutation(&claims[i]);
}

TEST(fractions_are_refused)
{
    static const struct claim claims[] = {
        {"a malformed one", "Pod", HANDED_OVER NOTES("gpu-memory: 1Gi"), NULL, "a whole number"},
        {"not another scheduler's", "Pod", NOTES("gpu-memory: 1Gi")},
        {"not for an old fault", "Pod", HANDED_OVER NOTES("gpu-memory: 1Gi"), LABELS("a: b")},
        {"a waiting pod may ask for less", "Pod", HANDED_OVER HALF PREFIXED FIRST_IS_WIRED,
         NOTES("gpu-fraction: '0.1'")},
        {"but not for none", "Pod", HANDED_OVER HALF PREFIXED FIRST_IS_WIRED,
         NOTES("gpu-fraction: null"), "create it again"},
        {"a placed pod may not", "Pod", HANDED_OVER HALF SPEC("nodeName: a"),
         NOTES("gpu-fraction: '0.1'"), "once the pod has a node"},
    };

    for (size_t i = 0; i < ARRAY_LEN(claims); i++)
        expect_verdict(&claims[i]);
}

RUN_TESTS(cmocka_unit_test(containers_are_wired_to_shared_gpus),
          cmocka_unit_test(fractions_are_refused), cmocka_unit_test(jobs_are_suspended),
          cmocka_unit_test(pods_are_gated_and_handed_over),
          cmocka_unit_test(serving_kinds_tell_their_pods),
          cmocka_unit_test(evictions_spend_no_retries), cmocka_unit_test(work_is_refused),
          cmocka_unit_test(kueue_objects_are_refused))
