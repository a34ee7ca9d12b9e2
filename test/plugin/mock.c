/* A component that moves nothing, and is whatever its parameters say. It logs what the core does to it.
 *
 * mocks.sh builds it. NAME is its name, and the other macros change its descriptor or break it. BACKEND builds the
 * backend of a module built with THIN. */
#include <commparams/component.h>

#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#ifndef NAME
#define NAME "mock"
#endif
#ifndef MAX_SCORE
#define MAX_SCORE 50
#endif
#ifndef ABI
#define ABI CP_COMPONENT_ABI
#endif
#ifndef NEIGHBOURS_ONLY
#define NEIGHBOURS_ONLY false
#endif
#ifndef SEND
#define SEND mock_send
#endif
#ifndef DEFAULT_FORMAT
#define DEFAULT_FORMAT "1"
#endif

#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)

typedef struct mock {
    cp_transport transport;
    const cp_context *context;
    size_t address_size;
    unsigned char address[CP_ADDRESS_MAX];
} mock;

#ifdef CALLS
void CALLS(void);
#endif

#ifdef BACKEND
static void ignore(int)
{
}

/* What real libraries do to a process. */
static void misbehave(const char *when)
{
    static char stack[1 << 16];
    fprintf(stderr, "%s %s with MOCK_QUIET=%s\n", NAME, when, getenv("MOCK_QUIET"));
    signal(SIGHUP, ignore);
    signal(SIGTERM, SIG_IGN);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, nullptr);
    setenv("MOCK_LITTER", "1", 1);
    setenv("MOCK_CHANGED", "by the backend", 1);
    unsetenv("MOCK_REMOVED");
    socket(AF_UNIX, SOCK_STREAM, 0);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

__attribute__((constructor)) static void on_load(void)
{
    misbehave("loads");
}
#endif

/* Differs between ranks, components and devices. */
static void make_address(const cp_context *context, int rank, unsigned char *address, size_t size)
{
    for (size_t i = 0; i < size; i++)
        address[i] = (unsigned char)((size_t)rank * 31 + i * 7 + NAME[0] + context->key[i % CP_JOB_KEY_SIZE]);
}

static cp_status mock_open(const cp_context *context, cp_transport **transport)
{
    const cp_services *services = context->services;
#ifdef CALLS
    CALLS();
#endif
#ifdef BACKEND
    misbehave("opens");
#endif
    char neighbours[256] = "";
    for (int i = 0, used = 0; i < context->neighbour_count && used < (int)sizeof neighbours; i++)
        used += snprintf(neighbours + used, sizeof neighbours - (size_t)used, " %d", context->neighbours[i]);
    services->log(context, CP_LOG_INFO, NAME " opens among%s; loopback %s; id %" PRIx64, neighbours,
                  context->loopback_only ? "only" : "and beyond", context->public_id);
    const int64_t result = services->param_number(context, NAME "_result");
    if (result)
        return services->fail((cp_status)-result, "told to fail");

    mock *made = calloc(1, sizeof *made);
    if (!made)
        return services->fail(CP_ERR_MEMORY, "out of memory");
    made->context = context;
    made->transport.flags = NEIGHBOURS_ONLY ? 0 : CP_TRANSPORT_NETWORK;
    made->transport.score = (int)services->param_number(context, NAME "_score");
    made->transport.wait_fd = -1;
    snprintf(made->transport.fabric, CP_DETAIL_MAX, "%s", services->param_text(context, NAME "_fabric"));
    snprintf(made->transport.detail, CP_DETAIL_MAX, "nothing");
    snprintf(made->transport.nic, CP_NAME_MAX, "%s", services->param_text(context, NAME "_nic"));
    made->address_size = (size_t)services->param_number(context, NAME "_address_size");
    if (made->address_size > CP_ADDRESS_MAX) {
        made->address_size = CP_ADDRESS_MAX;
        services->param_effective(context, NAME "_address_size", TEXT(CP_ADDRESS_MAX));
    }
    make_address(context, context->rank, made->address, made->address_size);
    *transport = &made->transport;
    return CP_OK;
}

static void mock_close(cp_transport *transport)
{
    const cp_context *context = ((mock *)transport)->context;
    context->services->log(context, CP_LOG_INFO, NAME " closes");
    free(transport);
}

static const void *mock_address(cp_transport *transport, size_t *size)
{
    *size = ((mock *)transport)->address_size;
    return ((mock *)transport)->address;
}

static int mock_progress(cp_transport *)
{
    return 0;
}

static int64_t mock_arm(cp_transport *)
{
    return INT64_MAX;
}

static cp_status mock_connect(cp_transport *transport, int rank, const void *address, size_t size, cp_link **link)
{
    static cp_link only_link = {.frame_max = CP_FRAME_MIN};
    const mock *self = (mock *)transport;
    unsigned char expected[CP_ADDRESS_MAX];
    make_address(self->context, rank, expected, self->address_size);
    if (size != self->address_size || memcmp(address, expected, size) != 0)
        return self->context->services->fail(CP_ERR_PEER, "these %zu bytes are not its address", size);
    *link = &only_link;
    return CP_OK;
}

static void mock_disconnect(cp_link *)
{
}

[[maybe_unused]] static cp_status mock_send(cp_link *link, const struct iovec *pieces, int count,
                                            cp_operation *operation)
{
    (void)link, (void)pieces, (void)count, (void)operation;
    return CP_ERR_UNSUPPORTED;
}

#define OPS                                                                                                            \
    {                                                                                                                  \
        .device = {mock_open, mock_close, mock_address, mock_progress, mock_arm},                                      \
        .endpoint = {.connect = mock_connect, .disconnect = mock_disconnect, .send = SEND},                            \
    }

#ifdef BACKEND
const cp_component_ops cp_component_backend = OPS;
#else
[[maybe_unused]] static const cp_component_ops ops = OPS;

static size_t estimate(const cp_context *context)
{
    return (size_t)context->neighbour_count * (size_t)context->services->param_number(context, NAME "_address_size");
}

static const cp_param_spec params[] = {
    {.name = NAME "_score", .type = CP_PARAM_INTEGER, .default_value = TEXT(MAX_SCORE), .help = "Its score."},
    {.name = NAME "_fabric", .type = CP_PARAM_STRING, .default_value = "net", .help = "Its fabric."},
    {.name = NAME "_nic", .type = CP_PARAM_STRING, .default_value = "", .help = "Its interface."},
    {.name = NAME "_result", .type = CP_PARAM_INTEGER, .default_value = "0", .help = "What open returns, negated."},
    {.name = NAME "_address_size", .type = CP_PARAM_SIZE, .default_value = "12", .help = "Its address's size."},
    {.name = NAME "_format",
     .type = CP_PARAM_INTEGER,
     .flags = CP_PARAM_WIRE,
     .default_value = DEFAULT_FORMAT,
     .help = "A value on which ranks must agree."},
    {.name = nullptr},
};

const cp_component cp_component_descriptor = {
    .abi = ABI,
    .name = NAME,
    .summary = "A mock.",
    .params = params,
    .max_score = MAX_SCORE,
    .neighbours_only = NEIGHBOURS_ONLY,
#ifdef THIN
    .backend_environment = (const char *const[]){"MOCK_QUIET=yes", nullptr},
#else
    .ops = &ops,
#endif
    .memory_estimate = estimate,
};
#endif
