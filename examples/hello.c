/* Each rank greets the next one:  commparams_run -n 4 hello */
#include <commparams.h>

#include <err.h>
#include <stdio.h>

enum { GREETING };

static void on_greeting(const cp_message *message, void *job)
{
    printf("rank %d got \"%s\" from rank %d\n", cp_rank(job), (const char *)message->payload, message->source);
}

int main(void)
{
    cp_job *job;
    cp_device *device;
    if (cp_init(nullptr, &job) < 0 || cp_device_open(job, nullptr, &device) < 0)
        errx(1, "%s", cp_last_error());

    cp_endpoint *endpoint = cp_device_endpoint(device, 0);
    const int next = (cp_rank(job) + 1) % cp_size(job);
    if (cp_am_register(endpoint, GREETING, on_greeting, job) < 0 ||
        cp_am_send(endpoint, next, GREETING, "hello", sizeof "hello", 0) < 0 ||
        cp_close(job) < 0) /* Closing runs handlers until every message has been handled. */
        errx(1, "%s", cp_last_error());
    return 0;
}
