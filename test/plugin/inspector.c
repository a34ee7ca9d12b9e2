/* Prints what the public calls say of the components, with no job.
 *
 * usage: inspector [COMPONENT]...     Probes those named, and checks that this leaves the process as it was. */
#include "../harness/tap.h"

#include <commparams.h>

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void on_signal(int)
{
}

static char *describe_process(void)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    CHECK(stream);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {};
        sigaction(number, nullptr, &action);
        fprintf(stream, "%jx ", (uintmax_t)(uintptr_t)action.sa_handler);
    }
    stack_t stack;
    cpu_set_t cpus;
    CHECK(!sigaltstack(nullptr, &stack) && !sched_getaffinity(0, sizeof cpus, &cpus));
    fprintf(stream, "stack %p %d, %d processors", stack.ss_sp, stack.ss_flags, CPU_COUNT(&cpus));
    for (const char *const *name =
             (const char *[]){"MOCK_QUIET", "MOCK_LITTER", "MOCK_CHANGED", "MOCK_REMOVED", nullptr};
         *name; name++)
        fprintf(stream, ", %s=%s", *name, getenv(*name) ? getenv(*name) : "(unset)");
    for (int descriptor = 0; descriptor < FD_SETSIZE; descriptor++)
        if (fcntl(descriptor, F_GETFD) == 0)
            fprintf(stream, ", %d survives exec", descriptor);
    int variables = 0;
    while (environ[variables])
        variables++;
    fprintf(stream, ", %d variables", variables);
    fclose(stream);
    return text;
}

static void probe(cp_components *components, const cp_params *params, const char *name)
{
    char *before = describe_process();
    size_t bytes;
    if (cp_components_memory(components, name, 10, &bytes) == CP_OK)
        printf("%s needs %zu bytes among 10\n", name, bytes);
    cp_probe result;
    char parameter[2 * CP_NAME_MAX];
    int64_t address_size;
    snprintf(parameter, sizeof parameter, "%s_address_size", name);
    if (cp_components_probe(components, name, &result) < 0)
        printf("%s fails: %s\n", name, cp_last_error());
    else if (cp_params_get_number(params, parameter, &address_size) == CP_OK)
        printf("%s scores %d on %s over %s; address of %jd\n", name, result.score, result.fabric, result.detail,
               (intmax_t)address_size);
    char *after = describe_process();
    CHECK_TEXT(after, before);
    free(before);
    free(after);
}

int main(int argc, char **argv)
{
    CHECK(signal(SIGTERM, on_signal) != SIG_ERR);
    cp_params *params;
    cp_components *components;
    CHECK_OK(cp_params_create(&params));
    CHECK_OK(cp_components_load(params, &components));
    printf("path %s\n", cp_components_path(components));
    if (cp_components_check(components) < 0)
        printf("refused: %s\n", cp_last_error());
    const cp_param_problem *problem;
    for (size_t i = 0; (problem = cp_components_problem(components, i)); i++)
        printf("%s: %s\n", problem->severity == CP_PROBLEM_ERROR ? "error" : "warning", problem->text);
    const cp_component_info *info;
    for (size_t i = 0; (info = cp_components_at(components, i)); i++)
        printf("%s is %s, %s [%s] %s\n", info->name, cp_component_state_text(info->state), info->file, info->summary,
               info->reason);
    for (int i = 1; i < argc; i++)
        probe(components, params, argv[i]);
    cp_components_destroy(components);
    cp_params_destroy(params);
    return 0;
}
