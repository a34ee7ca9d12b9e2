#include "descendants.h"

#include "report.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct process {
    pid_t id, parent, group;
    size_t generation;
};

struct process_table {
    struct process *processes; /* Sorted by id. */
    size_t count;
};

void descendants_adopt(void)
{
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        give_up("become the parent of orphans");
}

bool descendants_exist(void)
{
    siginfo_t child;
    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* The file reads "ID (NAME) STATE PARENT GROUP ...", and the name may hold any byte. */
static bool read_process(const char *folder, struct process *process)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/%s/stat", folder);
    const int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    char *cursor = strrchr(text, ')');
    if (!cursor || strlen(cursor) < sizeof ") S ")
        return false;
    process->id = (pid_t)strtol(text, nullptr, 10);
    process->parent = (pid_t)strtol(cursor + strlen(") S "), &cursor, 10);
    process->group = (pid_t)strtol(cursor, nullptr, 10);
    return true;
}

static int names_a_process(const struct dirent *entry)
{
    return entry->d_name[0] >= '1' && entry->d_name[0] <= '9';
}

static struct process_table read_process_table(void)
{
    struct process_table table = {};
    struct process self;
    if (!read_process("self", &self) || self.id != getpid())
        return table;
    struct dirent **entries;
    const int count = scandir("/proc", &entries, names_a_process, versionsort);
    if (count <= 0)
        return table;
    table.processes = allocate((size_t)count, sizeof *table.processes);
    for (int index = 0; index < count; index++) {
        table.count += read_process(entries[index]->d_name, &table.processes[table.count]);
        free(entries[index]);
    }
    free(entries);
    return table;
}

static int compare_with_id(const void *id, const void *process)
{
    return *(const pid_t *)id - ((const struct process *)process)->id;
}

/* 1 for a child of the ancestor, 2 for a grandchild, and 0 for no descendant. */
static size_t generation_of(const struct process_table *table, const struct process *process, pid_t ancestor)
{
    /* The table is not read in one instant, so a reused id could close a cycle. */
    for (size_t generation = 1; process && generation <= table->count; generation++) {
        if (process->parent == ancestor)
            return generation;
        process = bsearch(&process->parent, table->processes, table->count, sizeof *process, compare_with_id);
    }
    return 0;
}

static int compare_generations(const void *left, const void *right)
{
    return (int)((const struct process *)left)->generation - (int)((const struct process *)right)->generation;
}

size_t descendants_signal(int signal_number, pid_t spared_group)
{
    const struct process_table table = read_process_table();
    if (!table.processes)
        return 0;
    const pid_t self = getpid();
    for (size_t index = 0; index < table.count; index++)
        table.processes[index].generation = generation_of(&table, &table.processes[index], self);

    /* Parents first, or a script would see its command end and go on to the next. */
    qsort(table.processes, table.count, sizeof *table.processes, compare_generations);
    size_t reached = 0;
    for (size_t index = 0; index < table.count; index++) {
        const struct process *process = &table.processes[index];
        if (process->generation > 0 && (!spared_group || process->group != spared_group))
            reached += kill(process->id, signal_number) == 0;
    }
    free(table.processes);
    return reached;
}

void descendants_kill(void)
{
    /* Repeated, because a process may fork between being listed and being killed. */
    while (descendants_exist() && descendants_signal(SIGKILL, 0) > 0)
        for (int flags = 0; waitpid(-1, nullptr, flags) > 0;)
            flags = WNOHANG;
}
