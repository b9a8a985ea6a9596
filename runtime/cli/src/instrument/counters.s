# What counts the work of an executable's threads.

# A thread's count, where it notes the blocks that it reaches, and its run. The kernel has these lines too.
.section .tbss.sim_thread, "awT", @nobits
.weak sim_thread
.hidden sim_thread
.type sim_thread, @tls_object
.balign 8
sim_thread: .zero 24

# Blocks call these from anywhere, so they change nothing but the flags. The weights are those of
# `weights::stub`.
.macro stubs ending:vararg
    .set index, 0
    .rept 192
        .balign 32
        # add fs:[sim_thread], weight; always at this length, for it is also copied into blocks.
        .byte 0x64, 0x48, 0x81, 0x04, 0x25
        .long sim_thread@tpoff
        .if index < 16
            .long index
        .else
            .long (16 + index % 16) << (index / 16 - 1)
        .endif
        \ending
        .set index, index + 1
    .endr
.endm

.section .text.sim_stubs, "axR", @progbits
.globl sim_stubs
.type sim_stubs, @function
.balign 32
sim_stubs:
    .cfi_startproc
    stubs ret
    stubs jmp .Lnote

# The same for the workspace's own blocks. The watcher has the end of a list and then a bit for each
# four bytes of the executable. A return address that is new goes on the list.
.Lnote:
    cmp qword ptr fs:[sim_thread@tpoff + 8], 0
    jne 1f
    ret
1:
    push rax
    push rcx
    .cfi_adjust_cfa_offset 16
    mov rax, [rsp + 16]
    lea rcx, [rip + __ehdr_start]
    sub rax, rcx
    shr eax, 2
    mov rcx, fs:[sim_thread@tpoff + 8]
    bt [rcx + 8], eax
    jc 2f
    bts [rcx + 8], eax
    add qword ptr [rcx], 4
    mov rcx, [rcx]
    mov [rcx - 4], eax
2:
    pop rcx
    pop rax
    .cfi_adjust_cfa_offset -16
    ret
    .cfi_endproc
.size sim_stubs, . - sim_stubs

# The linker's `--wrap` sends every use in the executable here, those of std and of C too.
.macro wrapper name
    .section .text.__wrap_\name, "ax", @progbits
    .globl __wrap_\name
    .type __wrap_\name, @function
__wrap_\name:
    .cfi_startproc
.endm

.macro writes name, shift
    wrapper \name
    mov rax, rdx
    shr rax, \shift
    add fs:[sim_thread@tpoff], rax
    jmp [rip + __real_\name@GOTPCREL]
    .cfi_endproc
    .size __wrap_\name, . - __wrap_\name
.endm

# Only equal bytes are known to have been read to their end. The call itself is counted here, since
# it is all that shows of a precompiled sort.
.macro compares name
    wrapper \name
    add qword ptr fs:[sim_thread@tpoff], 25
    push rdx
    .cfi_adjust_cfa_offset 8
    call [rip + __real_\name@GOTPCREL]
    pop rdx
    .cfi_adjust_cfa_offset -8
    test eax, eax
    jnz 1f
    shr rdx, 2
    add fs:[sim_thread@tpoff], rdx
1:
    ret
    .cfi_endproc
    .size __wrap_\name, . - __wrap_\name
.endm

writes memcpy, 2
writes memmove, 2
writes memset, 2
compares memcmp
compares bcmp
