#include "pmi_server.h"

#include "report.h"
#include "store.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Hydra's limits, each counting a final NUL. */
enum { KEY_SIZE = 64, VALUE_SIZE = 1024, STORE_NAME_SIZE = 256 };
enum { LINE_SIZE = 2048, NO_RANK = -1 };

struct client {
    int socket; /* -1 when closed. */
    bool in_barrier;
    bool reply_lost;
    size_t received;
    char input[LINE_SIZE];
};

struct pmi_server {
    int ranks;
    int ranks_in_barrier;
    int first_gone; /* Once a rank has gone, no later barrier can complete. */
    struct store store;
    char store_name[STORE_NAME_SIZE];
    char violation[256];
    struct client clients[];
};

/* A line of NAME=VALUE words, with the spaces replaced by NULs. */
struct request {
    struct pmi_server *server;
    int rank;
    struct client *client;
    const char *words, *end;
};

static const struct pmi_outcome served = {.kind = PMI_SERVED};

/* NULL if the request has no such word. */
static const char *field(const struct request *request, const char *name)
{
    const size_t length = strlen(name);
    for (const char *word = request->words; word < request->end; word += strlen(word) + 1)
        if (strncmp(word, name, length) == 0 && word[length] == '=')
            return word + length + 1;
    return nullptr;
}

static bool field_is(const struct request *request, const char *name, const char *expected)
{
    const char *value = field(request, name);
    return value && strcmp(value, expected) == 0;
}

/* A client reads each reply before its next request, so a socket with no room belongs to one that is broken. */
__attribute__((format(printf, 2, 3))) static struct pmi_outcome reply(struct client *client, const char *format, ...)
{
    if (client->socket < 0)
        return served;
    char line[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const ssize_t sent = send(client->socket, line, (size_t)length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 ? errno == EAGAIN : sent < length)
        client->reply_lost = true;
    return served;
}

static struct pmi_outcome violation(const char *text)
{
    return (struct pmi_outcome){.kind = PMI_VIOLATED, .violation = text};
}

static void release_barrier(struct pmi_server *server)
{
    const bool complete = server->ranks_in_barrier == server->ranks;
    for (struct client *client = server->clients; server->ranks_in_barrier > 0; client++) {
        if (!client->in_barrier)
            continue;
        if (complete)
            reply(client, "cmd=barrier_out\n");
        else
            reply(client, "cmd=barrier_out rc=-1 msg=rank_%d_has_left_the_job\n", server->first_gone);
        client->in_barrier = false;
        server->ranks_in_barrier--;
    }
}

static struct pmi_outcome answer_barrier(const struct request *request)
{
    struct pmi_server *server = request->server;
    if (request->client->in_barrier)
        return violation("entered a barrier that it was already in");
    request->client->in_barrier = true;
    server->ranks_in_barrier++;
    if (server->ranks_in_barrier == server->ranks || server->first_gone != NO_RANK)
        release_barrier(server);
    return served;
}

static struct pmi_outcome answer_init(const struct request *request)
{
    return reply(request->client, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=%d\n",
                 field_is(request, "pmi_version", "1") ? 0 : -1);
}

static struct pmi_outcome answer_maxes(const struct request *request)
{
    return reply(request->client, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d\n", STORE_NAME_SIZE, KEY_SIZE,
                 VALUE_SIZE);
}

static struct pmi_outcome answer_application_number(const struct request *request)
{
    return reply(request->client, "cmd=appnum appnum=0\n");
}

static struct pmi_outcome answer_universe_size(const struct request *request)
{
    return reply(request->client, "cmd=universe_size size=%d\n", request->server->ranks);
}

static struct pmi_outcome answer_store_name(const struct request *request)
{
    return reply(request->client, "cmd=my_kvsname kvsname=%s\n", request->server->store_name);
}

/* Why the request names no usable key, or NULL. Hydra would cut a long one short and report success. */
static const char *key_problem(const struct request *request, const char *key)
{
    if (!key)
        return "no_key";
    if (strlen(key) >= KEY_SIZE)
        return "key_too_long";
    return field_is(request, "kvsname", request->server->store_name) ? nullptr : "unknown_kvsname";
}

static struct pmi_outcome answer_put(const struct request *request)
{
    const char *key = field(request, "key");
    const char *value = field(request, "value");
    const char *problem = key_problem(request, key);
    if (!problem && (!value || strlen(value) >= VALUE_SIZE))
        problem = value ? "value_too_long" : "no_value";
    if (problem)
        return reply(request->client, "cmd=put_result rc=-1 msg=%s\n", problem);
    store_put(&request->server->store, key, value);
    return reply(request->client, "cmd=put_result rc=0 msg=success\n");
}

static struct pmi_outcome answer_get(const struct request *request)
{
    const char *key = field(request, "key");
    const char *problem = key_problem(request, key);
    if (problem)
        return reply(request->client, "cmd=get_result rc=-1 msg=%s value=unknown\n", problem);
    const char *value = store_get(&request->server->store, key);
    if (!value)
        return reply(request->client, "cmd=get_result rc=-1 msg=key_%s_not_found value=unknown\n", key);
    return reply(request->client, "cmd=get_result rc=0 msg=success value=%s\n", value);
}

static struct pmi_outcome answer_finalize(const struct request *request)
{
    reply(request->client, "cmd=finalize_ack\n");
    pmi_server_rank_gone(request->server, request->rank);
    return served;
}

static struct pmi_outcome answer_abort(const struct request *request)
{
    const char *code = field(request, "exitcode");
    const int status = code ? (unsigned char)strtol(code, nullptr, 10) : 0;
    return (struct pmi_outcome){.kind = PMI_ABORTED, .exit_status = status ? status : EXIT_FAILURE};
}

static struct pmi_outcome refuse_unknown(const struct request *request)
{
    char *text = request->server->violation;
    snprintf(text, sizeof request->server->violation, "sent the unsupported request '%.80s'", request->words);
    for (char *letter = text; *letter; letter++)
        if (!isprint((unsigned char)*letter))
            *letter = '?';
    return violation(text);
}

static struct pmi_outcome answer(struct pmi_server *server, int rank, char *line, char *end)
{
    static const struct {
        const char *name;
        struct pmi_outcome (*answer)(const struct request *);
    } commands[] = {
        {"get", answer_get},
        {"put", answer_put},
        {"barrier_in", answer_barrier},
        {"init", answer_init},
        {"get_maxes", answer_maxes},
        {"get_my_kvsname", answer_store_name},
        {"get_appnum", answer_application_number},
        {"get_universe_size", answer_universe_size},
        {"finalize", answer_finalize},
        {"abort", answer_abort},
    };
    *end = '\0';
    for (char *space = line; (space = memchr(space, ' ', (size_t)(end - space)));)
        *space = '\0';
    const struct request request = {server, rank, &server->clients[rank], line, end};
    for (size_t index = 0; index < sizeof commands / sizeof *commands; index++)
        if (field_is(&request, "cmd", commands[index].name))
            return commands[index].answer(&request);
    return refuse_unknown(&request);
}

static struct pmi_outcome answer_whole_lines(struct pmi_server *server, int rank)
{
    struct client *client = &server->clients[rank];
    char *line = client->input;
    for (char *end; (end = memchr(line, '\n', client->received)); line = end + 1) {
        client->received -= (size_t)(end + 1 - line);
        const struct pmi_outcome outcome = answer(server, rank, line, end);
        if (outcome.kind != PMI_SERVED)
            return outcome;
    }
    memmove(client->input, line, client->received);
    if (client->reply_lost)
        return violation("does not read its replies");
    return client->received < sizeof client->input ? served : violation("sent a line that is too long");
}

static void disconnect(struct client *client)
{
    if (client->socket >= 0)
        close(client->socket);
    client->socket = -1;
}

struct pmi_outcome pmi_server_serve(struct pmi_server *server, int rank)
{
    struct client *client = &server->clients[rank];
    if (client->socket < 0)
        return served;
    const ssize_t length =
        recv(client->socket, client->input + client->received, sizeof client->input - client->received, MSG_DONTWAIT);
    if (length < 0 && errno == EAGAIN)
        return served;
    struct pmi_outcome outcome = {.kind = PMI_HUNG_UP};
    if (length > 0) {
        client->received += (size_t)length;
        outcome = answer_whole_lines(server, rank);
    }
    if (outcome.kind != PMI_SERVED)
        disconnect(client);
    return outcome;
}

void pmi_server_rank_gone(struct pmi_server *server, int rank)
{
    if (server->first_gone == NO_RANK)
        server->first_gone = rank;
    release_barrier(server);
}

void pmi_server_attach(struct pmi_server *server, int rank, int socket)
{
    server->clients[rank].socket = socket;
}

struct pmi_server *pmi_server_create(int ranks)
{
    struct pmi_server *server = allocate(1, sizeof *server + (size_t)ranks * sizeof(struct client));
    server->ranks = ranks;
    server->first_gone = NO_RANK;
    for (int rank = 0; rank < ranks; rank++)
        server->clients[rank].socket = -1;
    snprintf(server->store_name, sizeof server->store_name, "commparams_%d", (int)getpid());

    /* MPICH learns from this key that all ranks share a host. */
    char mapping[VALUE_SIZE];
    snprintf(mapping, sizeof mapping, "(vector,(0,1,%d))", ranks);
    store_put(&server->store, "PMI_process_mapping", mapping);
    return server;
}

void pmi_server_destroy(struct pmi_server *server)
{
    for (int rank = 0; rank < server->ranks; rank++)
        disconnect(&server->clients[rank]);
    store_clear(&server->store);
    free(server);
}
