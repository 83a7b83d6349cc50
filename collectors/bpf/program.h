/* Which program a thread ran, from what the BPF program noted. */
#pragma once

#include "collectors/bpf/exact.h"
#include "lib/accounting/command_line.h"

void exact_identify_program(struct exact *exact, const struct exact_thread *thread,
                            struct program_id *program);
