#include "collectors/bpf/program.h"

/* Each component moves to the other end, and its NUL becomes the slash before it. */
static void join_path(const struct exact_command_line *line, char path[EXACT_PATH_BYTES + 1])
{
    size_t size = line->path_size <= EXACT_PATH_BYTES ? line->path_size : 0;
    path[size] = '\0';
    for (size_t at = 0, length; at < size; at += length + 1) {
        length = strnlen(line->path + at, size - at - 1);
        char *slash = path + (size - at - 1 - length);
        *slash = '/';
        memcpy(slash + 1, line->path + at, length);
    }
}

void exact_identify_program(struct exact *exact, const struct exact_thread *thread,
                            struct program_id *program)
{
    struct exact_command_line line;
    char path[EXACT_PATH_BYTES + 1];
    if (!exact_command_line(exact, thread->command, &line))
        line = (struct exact_command_line){0};
    join_path(&line, path);
    program_identify(&(struct command_line){thread->exe, path, line.arguments,
                                            MIN(line.size, sizeof(line.arguments)), line.cut},
                     program);
}
