#include "bounds.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { VARIANTS = 4093 };

static unsigned char payloads[PAYLOAD_MAX + VARIANTS];

void join_job(void)
{
    CHECK_OK(cp_init(nullptr, &here.job));
    here.rank = cp_rank(here.job);
    here.ranks = cp_size(here.job);
}

void open_default_device(void)
{
    CHECK_OK(cp_device_open(here.job, nullptr, &here.device));
    here.endpoint = cp_device_endpoint(here.device, 0);
}

void *open_board(size_t size)
{
    char path[PATH_MAX];
    const char *folder = getenv("TMPDIR");
    CHECK_THAT(folder, "run this under run-test");
    snprintf(path, sizeof path, "%s/board.%d", folder, (int)getppid());
    const int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    CHECK(fd >= 0 && ftruncate(fd, (off_t)size) == 0);
    void *board = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(board != MAP_FAILED);
    close(fd);
    return board;
}

size_t memory_figure(const char *path, const char *label)
{
    FILE *file = fopen(path, "re");
    CHECK_THAT(file, "cannot read %s", path);
    char line[256];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, label, strlen(label)) == 0;
    fclose(file);
    CHECK_THAT(found, "%s has no %s", path, label);
    return strtoul(line + strlen(label), nullptr, 10) * KIB;
}

void prepare_payloads(size_t size_max)
{
    CHECK_COMPARE(size_max, <=, PAYLOAD_MAX);
    tap_generator generator = tap_generator_for(0);
    tap_random_fill(&generator, payloads, size_max + VARIANTS);
}

const unsigned char *payload_of(uint64_t variant)
{
    return payloads + variant % VARIANTS;
}

uint64_t count_from(const char *argument)
{
    char *end;
    const uint64_t count = strtoull(argument, &end, 10);
    CHECK_THAT(count > 0 && !*end, "'%s' is not a positive number", argument);
    return count;
}
