/* The part of exact.bpf.c that knows the system calls in which ranks and threads spin. One that
 * yields its CPU or polls sockets as it waits is mostly in the kernel. */
#pragma once

/* In the C library, sched_yield() has no stack frame. YIELD_CODE is its bytes up to the end of the
 * system call. The registers are words of struct pt_regs. */
#if defined(FOR_X86_64)
#define YIELD_CODE 0x050f00000018b800ULL /* mov $24, %eax; syscall */
#define YIELD_MASK 0xffffffffffffff00ULL
#define RETURN_ADDRESS(registers) user_word(kernel_word((registers) + 19))
#define CALL_REGISTER 15
#define IS_POLL(call) ((call) == 7 || (call) == 271 || (call) == 232 || (call) == 281)
#elif defined(FOR_AARCH64)
#define YIELD_CODE 0xd4000001d2800f88ULL /* mov x8, #124; svc #0 */
#define YIELD_MASK 0xffffffffffffffffULL
#define RETURN_ADDRESS(registers) kernel_word((registers) + 30)
#define CALL_REGISTER 35
#define IS_POLL(call) ((call) == 73 || (call) == 22)
#endif

/* These came with Linux 5.11 and 5.15, and older versions of libbpf do not declare them. */
enum bpf_func_id___registers { BPF_FUNC_task_pt_regs___registers = 175 };
static void *(*const typed_current_task)(void) = (void *)158;
static __u64 *(*const user_registers)(void *task) = (void *)BPF_FUNC_task_pt_regs___registers;

static __always_inline __u64 kernel_word(const __u64 *address)
{
    __u64 word = 0;
    bpf_probe_read_kernel(&word, sizeof(word), address);
    return word;
}

static __always_inline __u64 user_word(__u64 address)
{
    __u64 word = 0;
    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

enum { NOT_SPINNING, POLLING };

/* POLLING if the running task is in poll(), epoll_wait() or their like. If it is in sched_yield(),
 * or has just left it, the address to which that returns. */
__noinline __u64 find_spinning(void)
{
#ifdef YIELD_CODE
    if (!bpf_core_enum_value_exists(enum bpf_func_id___registers,
                                    BPF_FUNC_task_pt_regs___registers))
        return NOT_SPINNING;
    const __u64 *registers = user_registers(typed_current_task());
    __u32 call = kernel_word(registers + CALL_REGISTER);
    if (IS_POLL(call))
        return POLLING;
    __u64 code = user_word(kernel_word(registers + PROGRAM_COUNTER) - sizeof(code));
    if ((code & YIELD_MASK) == YIELD_CODE)
        return RETURN_ADDRESS(registers);
#endif
    return NOT_SPINNING;
}
