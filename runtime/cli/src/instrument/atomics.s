# What LLVM's thread sanitizer pass calls in place of atomic instructions. Each tells the simulator,
# if the program has one, and then does the operation. Every instrumented library carries a copy.

.weak sim_before_atomic

.macro function name
    .section .text.\name, "ax", @progbits
    .weak \name
    .hidden \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end name
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

.macro save registers:vararg
    .irp register, \registers
        push \register
        .cfi_adjust_cfa_offset 8
    .endr
.endm

.macro restore registers:vararg
    .irp register, \registers
        pop \register
        .cfi_adjust_cfa_offset -8
    .endr
.endm

# `sim_before_atomic(address, operand, ordering, kind, bits)`, with `kind` as the kernel numbers it.
.macro begin name, kind, bits, ordering
    function \name
    mov rax, [rip + sim_before_atomic@GOTPCREL]
    test rax, rax
    jz 1f
    save rdi, rsi, rdx, rcx, r8
    mov edx, \ordering
    mov ecx, \kind
    mov r8d, \bits
    call rax
    restore r8, rcx, rdx, rsi, rdi
1:
.endm

.macro bitwise name, bits, new, operation, inverts=0
    begin \name, 6, \bits, edx
    xor eax, eax
2:
    mov rcx, rax
    \operation rcx, rsi
    .if \inverts
        not rcx
    .endif
    lock cmpxchg [rdi], \new
    jne 2b
    end \name
.endm

# The last three are rax, rcx and rdx at this width.
.macro operations bits, a, c, d
    begin __tsan_atomic\bits\()_load, 0, \bits, esi
    mov \a, [rdi]
    end __tsan_atomic\bits\()_load

    # Only `SeqCst` needs the locked form.
    begin __tsan_atomic\bits\()_store, 1, \bits, edx
    mov rax, rsi
    cmp edx, 5
    je 2f
    mov [rdi], \a
    ret
2:
    xchg [rdi], \a
    end __tsan_atomic\bits\()_store

    begin __tsan_atomic\bits\()_exchange, 2, \bits, edx
    mov rax, rsi
    xchg [rdi], \a
    end __tsan_atomic\bits\()_exchange

    begin __tsan_atomic\bits\()_compare_exchange_val, 3, \bits, ecx
    mov rax, rsi
    lock cmpxchg [rdi], \d
    end __tsan_atomic\bits\()_compare_exchange_val

    begin __tsan_atomic\bits\()_fetch_add, 4, \bits, edx
    mov rax, rsi
    lock xadd [rdi], \a
    end __tsan_atomic\bits\()_fetch_add

    begin __tsan_atomic\bits\()_fetch_sub, 5, \bits, edx
    mov rax, rsi
    neg rax
    lock xadd [rdi], \a
    end __tsan_atomic\bits\()_fetch_sub

    bitwise __tsan_atomic\bits\()_fetch_and, \bits, \c, and
    bitwise __tsan_atomic\bits\()_fetch_or, \bits, \c, or
    bitwise __tsan_atomic\bits\()_fetch_xor, \bits, \c, xor
    bitwise __tsan_atomic\bits\()_fetch_nand, \bits, \c, and, 1
.endm

operations 8, al, cl, dl
operations 16, ax, cx, dx
operations 32, eax, ecx, edx
operations 64, rax, rcx, rdx

# The only operation of this width that stable Rust has.
begin __tsan_atomic128_compare_exchange_val, 3, 64, r9d
    save rbx
    .cfi_rel_offset rbx, 0
    mov rax, rsi
    mov rbx, rcx
    mov rcx, r8
    lock cmpxchg16b [rdi]
    restore rbx
end __tsan_atomic128_compare_exchange_val

function __tsan_atomic_thread_fence
    cmp edi, 5
    jne 1f
    lock or dword ptr [rsp - 8], 0
1:
end __tsan_atomic_thread_fence

function __tsan_atomic_signal_fence
end __tsan_atomic_signal_fence
