/* From what a researcher types to manifests. */
#include "dialect/runai/shell_words.h"
#include "dialect/runai/submission.h"
#include "format/json.h"
#include "testing.h"

#define LIST(...)                                                                                  \
    {                                                                                              \
        (const char *const[]){__VA_ARGS__}, ARRAY_LEN(((const char *const[]){__VA_ARGS__}))        \
    }

/* The manifests as JSON with ' for ", or else the error. */
static const char *submit(struct arena *arena, struct submission wish)
{
    SCOPED(text) struct text json = {0};
    struct manifest_set set;
    struct error err;

    wish.name = str_or(wish.name, "j");
    wish.image = wish.notebook ? NULL : str_or(wish.image, "i");
    wish.namespace = "ns";
    wish.queue = "q";
    wish.token = "sesame";
    wish.salt = "xyz";
    if (!submission_write(arena, &wish, &set, &err))
        return arena_printf(arena, "error: %s", err.message);
    json_write(&json, set.objects);
    for (char *c = json.bytes; (c = strchr(c, '"'));)
        *c = '\'';
    return arena_strdup(arena, json.bytes);
}

struct claim {
    struct submission wish;
    const char *has, *lacks;
};

static void check(const struct claim *claims, size_t count)
{
    SCOPED(arena) struct arena arena = {0};

    for (const struct claim *claim = claims; claim < claims + count; claim++) {
        const char *result = submit(&arena, claim->wish);

        expect_within("the result", result, claim->has);
        if (claim->lacks && strstr(result, claim->lacks))
            fail_msg("'%s' has '%s'", result, claim->lacks);
    }
}

TEST(class_queue_and_limit_follow_the_dialect)
{
    const struct claim claims[] = {
        {{0}, "'priorityClassName':'train','project':'q'", "suspend"},
        {{0}, "[{'type':'DisruptionTarget','status':'True'}],'action':'Ignore'"},
        {{.preemptible = true}, "'priorityClassName':'train'"},
        {{.interactive = true}, "'priorityClassName':'build'"},
        {{.notebook = true, .preemptible = true}, "'priorityClassName':'build-preemptible'"},
        {{.inference = true, .replicas = "3"}, "'spec':{'replicas':3,", "restartPolicy"},
        {{.priority = "high"}, "'priorityClassName':'high'"},
        {{.destination = TO_QUEUE}, "'kai.scheduler/queue':'q'", "'project'"},
        {{.time_limit = "2h"}, "'allot.scheduler/time-limit':'2h'"},
        {{.destination = TO_LOCAL_QUEUE}, "'suspend':true", "'project'"},
        {{.destination = TO_LOCAL_QUEUE, .time_limit = "2h"},
         "max-exec-time-seconds':'7200'",
         "time-limit"},
        {{.destination = TO_LOCAL_QUEUE, .priority = "high"}, "x-k8s.io/priority-class':'high'"},
        {{.destination = TO_LOCAL_QUEUE, .inference = true}, "'schedulingGates':[{'name':'kueue"},
        {{.parallelism = "2", .completions = "5", .backoff_limit = "0", .ttl = "1m"},
         "'parallelism':2,'completions':5,'backoffLimit':0,'ttlSecondsAfterFinished':60"},
    };

    check(claims, ARRAY_LEN(claims));
}

TEST(amounts_are_written_in_the_units_of_their_reader)
{
    const struct claim claims[] = {
        {{.gpus = "4"}, "'limits':{'nvidia.com/gpu':'4'}", "gpu-fraction"},
        {{.gpus = "1.0"}, "'nvidia.com/gpu':'1'"},
        {{.gpus = "0"}, "'name':'main'", "gpu"},
        {{.gpus = ".25"}, "'gpu-fraction':'0.25'", "nvidia"},
        {{.gpus = "2", .gpu_portion = "0.5"}, "'0.5','gpu-fraction-num-devices':'2'"},
        {{.gpu_memory = "4G"}, "'gpu-memory':'3815'"},
        {{.gpu_memory = "4Gi"}, "'gpu-memory':'4096'"},
        {{.gpu_memory = "4000"}, "'gpu-memory':'3815'"},
        {{.gpu_memory = "4000000000"}, "'gpu-memory':'3815'"},
        {{.cpu = "500m", .memory = "1G", .memory_limit = "1Gi"},
         "'requests':{'cpu':'500m','memory':'1G'},'limits':{'memory':'1Gi'}"},
    };

    check(claims, ARRAY_LEN(claims));
}

TEST(a_command_line_is_split_unless_it_needs_a_shell)
{
    const struct claim claims[] = {
        {{.command = " python  train.py "}, "'command':['python','train.py']", "args"},
        {{.command = "a 'b c' \"d 'e\" f\\ g '' '$x|'"}, "['a','b c','d 'e','f g','','$x|']"},
        {{.command = "cd x && y"}, "'command':['/bin/sh','-c','cd x && y']"},
        {{.command = "X=1 y"}, "['/bin/sh','-c','X=1 y']"},
        {{.command = "y --x=1 a#b"}, "['y','--x=1','a#b']"},
        {{.command = "echo $(id)", .arguments = LIST("a b")},
         "'-c','echo $$(id) \\'$@\\'','sh'],'args':['a b']"},
        {{.arguments = LIST("python", "a b")}, "'args':['python','a b']", "'command'"},
        {{.replaces_entrypoint = true, .arguments = LIST("sh", "a;b")},
         "'command':['sh','a;b']",
         "args"},
        {{.environment = LIST("A=1", "B=$(A)=", "A=")},
         "[{'name':'B','value':'$$(A)='},{'name':'A','value':''}]"},
        {{.environment = LIST("K=hush", "L=hush"),
          .typed = LIST("runai", "-e", "K=hush", "--environment=L=hush", "a b")},
         "'runai-cli-command':'runai -e K=... --environment=L=... 'a b''"},
    };

    check(claims, ARRAY_LEN(claims));
}

/* The kubelet's rule, where every variable is defined. */
static void expand(struct text *out, const char *text)
{
    for (const char *c = text; *c; c++) {
        if (*c == '$' && c[1] == '(' && strchr(c, ')')) {
            text_add(out, "VALUE");
            c = strchr(c, ')');
            continue;
        }
        c += *c == '$' && c[1] == '$';
        text_add_char(out, *c);
    }
}

TEST(every_short_text_survives_the_kubelet_and_a_shell)
{
    static const char letters[] = "$()a' \\\"";

    for (unsigned code = 0; code < 1U << 15; code++) {
        SCOPED(arena) struct arena arena = {0};
        SCOPED(text) struct text expanded = {0}, quoted = {0};
        struct doc *words = doc_new(&arena, DOC_ARRAY, NULL);
        char text[6] = "";
        bool needs_shell;
        struct error err;

        for (unsigned i = 0; i < 5; i++)
            text[i] = letters[code >> 3 * i & 7];
        expand(&expanded, container_literal(&arena, text));
        expect_text("expanded", text_string(&expanded), text);
        shell_add_word(&quoted, text);
        assert_true(shell_split(&arena, quoted.bytes, words, &needs_shell, &err) && !needs_shell);
        expect_text("split", doc_first(words)->text, text);
    }
}

TEST(gangs_notebooks_ports_and_volumes_bring_their_objects)
{
    const struct claim claims[] = {
        {{.workers = "4"}, "'kai.scheduler/batch-min-member':'4'"},
        {{.workers = "4"}, "'completionMode':'Indexed','completions':4,"},
        {{.workers = "4"}, "PerIndex':6,'maxFailedIndexes':0,'parallelism':4,'backoffLimit':24"},
        {{.workers = "4"}, "'clusterIP':'None','publishNotReadyAddresses':true"},
        {{.workers = "4"}, "{'name':'MASTER_ADDR','value':'j-0.j'}"},
        {{.workers = "4", .gpus = "8"}, "{'name':'PET_NPROC_PER_NODE','value':'8'}"},
        {{.workers = "2", .environment = LIST("MASTER_PORT=1")},
         "{'name':'MASTER_PORT','value':'1'}",
         "'MASTER_PORT','value':'29500'"},
        {{.workers = "2", .ports = LIST("80")}, "'name':'j-ports'"},
        {{.notebook = true}, "'secretKeyRef':{'name':'j-token-xyz','key':'token'}", "Service"},
        {{.notebook = true}, "'stringData':{'token':'sesame'}"},
        {{.notebook = true, .service_type = "ingress"}, "'--ServerApp.base_url=/ns/j'"},
        {{.notebook = true, .arguments = LIST("start.sh")}, "'args':['start.sh']"},
        {{.ports = LIST("30080:80"), .service_type = "NodePort"},
         "'targetPort':80,'nodePort':30080"},
        {{.ports = LIST("80"), .service_type = "loadbalancer"}, "'type':'LoadBalancer'"},
        {{.host_paths = LIST("/a:/b:ro")}, "'mountPath':'/b','readOnly':true"},
        {{.claims = LIST("c:/a", "c:/b:ro")}, "{'claimName':'c'}}]", "volume-1"},
        {{.claims = LIST("fast:1Gi:/a")},
         "'storageClassName':'fast','accessModes':['ReadWriteOnce"},
        {{.claims = LIST(":1Gi:/a:ro"), .workers = "2"}, "'spec':{'accessModes':['ReadWriteMany']"},
        {{.existing_claims = LIST("path=/a,claimname=c")}, "'claimName':'c'"},
        {{.large_shm = true}, "'emptyDir':{'medium':'Memory'}"},
        {{.runs_as_user = true, .user_id = 7, .group_id = 8}, "'runAsUser':7,'runAsGroup':8"},
    };

    check(claims, ARRAY_LEN(claims));
}

TEST(a_bad_value_is_refused_by_its_flag)
{
    const struct claim claims[] = {
        {{.name = "My_Job"}, "error: a job's name"},
        {{.name = "1st", .workers = "2"}, "must start with a letter"},
        {{.name = "a23456789-123456789-123456789-123456789-123456789-123456789-12", .workers = "2"},
         "error: the name is too long"},
        {{.image = "a b"}, "error: --image"},
        {{.gpus = "1.5"}, "error: --gpu: expected a whole number"},
        {{.gpus = "-1"}, "error: --gpu"},
        {{.gpus = "0.0000001"}, "error: --gpu"},
        {{.gpus = "1", .gpu_memory = "1G"}, "error: --gpu-memory does not go with --gpu"},
        {{.gpu_memory = "99M"}, "error: --gpu-memory"},
        {{.gpus = "0.5", .destination = TO_LOCAL_QUEUE}, "error: LocalQueue 'q' counts whole"},
        {{.memory = "8"}, "error: --memory: expected a size with its unit"},
        {{.cpu = "2", .cpu_limit = "1"}, "error: --cpu-limit 1 is less than --cpu 2"},
        {{.cpu = "4G"}, "error: --cpu"},
        {{.workers = "0"}, "error: --workers"},
        {{.workers = "2", .parallelism = "2"}, "error: --workers does not go with --parallelism"},
        {{.inference = true, .time_limit = "1h"}, "error: --inference does not go with --time"},
        {{.time_limit = "0"}, "error: --time-limit"},
        {{.time_limit = "soon"}, "error: --time-limit"},
        {{.command = "a 'b"}, "error: --command: a quote is not closed"},
        {{.replaces_entrypoint = true}, "error: --command needs"},
        {{.arguments = LIST("a", "\xff")}, "error: argument 2"},
        {{.environment = LIST("A B=hush")}, "error: -e", "hush"},
        {{.host_paths = LIST("a:/b")}, "error: --volume"},
        {{.claims = LIST("c:/a:rx")}, "error: --pvc: expected"},
        {{.claims = LIST("c:/a", "d:/a")}, "error: --pvc: something else is mounted at '/a'"},
        {{.existing_claims = LIST("c")}, "error: --existing-pvc"},
        {{.ports = LIST("80:0")}, "error: --port"},
        {{.ports = LIST("80", "80")}, "repeats an earlier port"},
        {{.service_type = "nodeport"}, "error: --service-type needs a --port"},
        {{.node_type = "a,b"}, "error: --node-type"},
    };

    check(claims, ARRAY_LEN(claims));
}

RUN_TESTS(cmocka_unit_test(class_queue_and_limit_follow_the_dialect),
          cmocka_unit_test(amounts_are_written_in_the_units_of_their_reader),
          cmocka_unit_test(a_command_line_is_split_unless_it_needs_a_shell),
          cmocka_unit_test(every_short_text_survives_the_kubelet_and_a_shell),
          cmocka_unit_test(gangs_notebooks_ports_and_volumes_bring_their_objects),
          cmocka_unit_test(a_bad_value_is_refused_by_its_flag))
