#include "control/keyring.h"

#include "base/duration.h"
#include "dialect/core/meta.h"
#include "kube/base64.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define FORMAT_KEY "allot.scheduler/format"
#define FORMAT "1"
#define LIFE_MS (365 * DAY_MS)
/* For an API server whose clock is behind. */
#define BACKDATING_MS HOUR_MS

static void certificate_release(struct certificate *certificate)
{
    free(certificate->pem);
    free(certificate->key);
    *certificate = (struct certificate){0};
}

void keyring_release(struct keyring *keyring)
{
    certificate_release(&keyring->newest);
    certificate_release(&keyring->previous);
}

static bool is_address(const char *host)
{
    struct in6_addr unused;

    return inet_pton(AF_INET, host, &unused) == 1 || inet_pton(AF_INET6, host, &unused) == 1;
}

static int64_t time_ms(const ASN1_TIME *time)
{
    struct tm parts;

    return ASN1_TIME_to_tm(time, &parts) ? (int64_t)timegm(&parts) * SECOND_MS : 0;
}

/* Leaves it empty unless the two are sound and belong together. */
static void certificate_load(struct certificate *out, const char *pem, const char *key_pem,
                             const char *host)
{
    BIO *in = BIO_new_mem_buf(pem, -1), *key_in = BIO_new_mem_buf(key_pem, -1);
    /* The empty pass phrase keeps OpenSSL from asking at the terminal. */
    X509 *x509 = PEM_read_bio_X509(in, NULL, NULL, "");
    EVP_PKEY *key = PEM_read_bio_PrivateKey(key_in, NULL, NULL, "");

    if (x509 && key && X509_check_private_key(x509, key) == 1) {
        int match = is_address(host)
                        ? X509_check_ip_asc(x509, host, 0)
                        : X509_check_host(x509, host, 0, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT, NULL);

        *out =
            (struct certificate){xstrdup(pem), xstrdup(key_pem), time_ms(X509_get0_notBefore(x509)),
                                 time_ms(X509_get0_notAfter(x509)), match == 1};
    }
    ERR_clear_error();
    EVP_PKEY_free(key);
    X509_free(x509);
    BIO_free(key_in);
    BIO_free(in);
}

static void certificate_read(struct certificate *out, const struct doc *data, const char *pem_name,
                             const char *key_name, const char *host)
{
    SCOPED(text) struct text pem = {0}, key = {0};

    if (base64_decode(&pem, str_or(doc_string(doc_get(data, pem_name), ""), "")) &&
        base64_decode(&key, str_or(doc_string(doc_get(data, key_name), ""), "")))
        certificate_load(out, text_string(&pem), text_string(&key), host);
}

bool keyring_read(struct keyring *keyring, const struct doc *secret, const char *host, bool *stored,
                  struct error *err)
{
    const char *format = str_or(meta_annotation(secret, FORMAT_KEY), "");
    const struct doc *data = doc_get(secret, "data");
    struct keyring found = {0};

    *stored = false;
    /* An empty one may have been made ahead, to spare allot the right to create Secrets. */
    if (!str_equal(format, FORMAT) && doc_first(data))
        return error_set(err, "annotation %s: expected '%s', got '%.16s'", FORMAT_KEY, FORMAT,
                         format);
    certificate_read(&found.newest, data, "tls.crt", "tls.key", host);
    if (!found.newest.pem)
        return true;
    certificate_read(&found.previous, data, "previous.crt", "previous.key", host);
    keyring_release(keyring);
    *keyring = found;
    *stored = true;
    return true;
}

static void put_encoded(struct arena *arena, struct doc *data, const char *name, const char *pem)
{
    SCOPED(text) struct text encoded = {0};

    base64_encode(&encoded, str_or(pem, ""));
    doc_put_string(arena, data, name, arena_strdup(arena, encoded.bytes));
}

void keyring_write(const struct keyring *keyring, struct arena *arena, struct doc *secret)
{
    struct doc *metadata = doc_put_object(arena, secret, "metadata");
    struct doc *data = doc_put(arena, secret, "data", DOC_OBJECT, NULL);

    doc_put_string(arena, doc_put_object(arena, metadata, "annotations"), FORMAT_KEY, FORMAT);
    put_encoded(arena, data, "tls.crt", keyring->newest.pem);
    put_encoded(arena, data, "tls.key", keyring->newest.key);
    put_encoded(arena, data, "previous.crt", keyring->previous.pem);
    put_encoded(arena, data, "previous.key", keyring->previous.key);
}

static int64_t renewal_ms(const struct certificate *certificate)
{
    return certificate->names_host
               ? certificate->until_ms - (certificate->until_ms - certificate->from_ms) / 3
               : 0;
}

int64_t keyring_renewal_ms(const struct keyring *keyring)
{
    return GREATER(renewal_ms(&keyring->newest), renewal_ms(&keyring->previous));
}

int64_t keyring_handover_ms(const struct keyring *keyring)
{
    return (keyring->newest.from_ms + BACKDATING_MS + keyring->previous.until_ms) / 2;
}

const struct certificate *keyring_serving(const struct keyring *keyring, int64_t now_ms)
{
    const struct certificate *newest = &keyring->newest, *previous = &keyring->previous;

    if (previous->names_host && now_ms < previous->until_ms &&
        (!newest->names_host || now_ms < keyring_handover_ms(keyring)))
        return previous;
    return newest->names_host ? newest : NULL;
}

void keyring_add_bundle(struct text *out, const struct keyring *keyring)
{
    AUTO_FREE char *both =
        str_printf("%s%s", str_or(keyring->newest.pem, ""), str_or(keyring->previous.pem, ""));

    base64_encode(out, both);
}

static bool add_extension(X509 *x509, int id, const char *value)
{
    X509V3_CTX context;

    X509V3_set_ctx(&context, x509, x509, NULL, NULL, 0);

    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, id, value);
    bool ok = extension && X509_add_ext(x509, extension, -1);

    X509_EXTENSION_free(extension);
    return ok;
}

static bool fill_and_sign(X509 *x509, EVP_PKEY *key, const char *host, int64_t now_ms)
{
    /* Two in one bundle must not share a subject, or a verifier may try only the wrong one. */
    AUTO_FREE char *subject = str_printf("allot webhook %lld", (long long)now_ms);
    AUTO_FREE char *alias = str_printf("%s:%s", is_address(host) ? "IP" : "DNS", host);
    X509_NAME *name = X509_get_subject_name(x509);

    return X509_set_version(x509, X509_VERSION_3) &&
           ASN1_INTEGER_set_int64(X509_get_serialNumber(x509), now_ms) &&
           ASN1_TIME_set(X509_getm_notBefore(x509), (now_ms - BACKDATING_MS) / SECOND_MS) &&
           ASN1_TIME_set(X509_getm_notAfter(x509), (now_ms + LIFE_MS) / SECOND_MS) &&
           X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (unsigned char *)subject, -1, -1,
                                      0) &&
           X509_set_issuer_name(x509, name) && X509_set_pubkey(x509, key) &&
           add_extension(x509, NID_basic_constraints, "critical,CA:FALSE") &&
           add_extension(x509, NID_ext_key_usage, "serverAuth") &&
           add_extension(x509, NID_subject_key_identifier, "hash") &&
           add_extension(x509, NID_subject_alt_name, alias) && X509_sign(x509, key, EVP_sha256());
}

static const char *written(BIO *memory)
{
    char *bytes = NULL;

    return BIO_write(memory, "", 1) == 1 && BIO_get_mem_data(memory, &bytes) > 0 ? bytes : "";
}

static bool certificate_make(struct certificate *out, const char *host, int64_t now_ms,
                             struct error *err)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *x509 = X509_new();
    BIO *pem = BIO_new(BIO_s_mem()), *key_pem = BIO_new(BIO_s_mem());

    if (key && x509 && pem && key_pem && fill_and_sign(x509, key, host, now_ms) &&
        PEM_write_bio_X509(pem, x509) &&
        PEM_write_bio_PrivateKey(key_pem, key, NULL, NULL, 0, NULL, NULL))
        certificate_load(out, written(pem), written(key_pem), host);
    if (!out->names_host)
        error_set(err, "cannot make a certificate for '%s': %s", host,
                  str_or(ERR_reason_error_string(ERR_get_error()), "it is no host name"));
    ERR_clear_error();
    BIO_free(key_pem);
    BIO_free(pem);
    X509_free(x509);
    EVP_PKEY_free(key);
    return out->names_host;
}

bool keyring_renew(const struct keyring *keyring, const char *host, int64_t now_ms,
                   struct keyring *renewed, struct error *err)
{
    const struct certificate *kept = keyring_serving(keyring, now_ms);

    /* One for another host may still be in use by a replica that is being replaced. */
    renewed->previous = kept ? *kept : keyring->newest;
    renewed->previous.pem = xstrdup(renewed->previous.pem);
    renewed->previous.key = xstrdup(renewed->previous.key);
    return certificate_make(&renewed->newest, host, now_ms, err);
}
