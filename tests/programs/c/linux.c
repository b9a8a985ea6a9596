/* Uses Linux as servers do, and prints what it sees. The first argument names a scene.
   A scene prints the same on the real machine and in a simulation, unless its comment says not. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#define SHOW(value) show(#value, (long)(value))

static void show(const char *text, long value) {
    printf("%s = %ld %s\n", text, value, value == -1 ? strerrorname_np(errno) : "");
}

static int status_of(pid_t child, int options) {
    int status = -2;
    while (waitpid(child, &status, options) == -1 && errno == EINTR) {}
    return status;
}

static void *shared(size_t bytes) {
    return mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static volatile sig_atomic_t caught;
static char *volatile handler_stack;

static void count(int signal) {
    char local;
    handler_stack = (char *)((long)&local + signal - signal);
    caught++;
}

static void handle(int signal, void (*handler)(int), int flags) {
    sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, 0);
}

static void ring_in(int millis) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = millis * 1000}, 0);
}

static void *sleep_for_ever(void *unused) {
    for (;;) pause();
    return unused;
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long total;
static __thread long own;

static void *add(void *amount) {
    for (int turn = 0; turn < 50; turn++) {
        pthread_mutex_lock(&mutex);
        long before = total;
        sched_yield();
        total = before + (long)amount;
        own++;
        pthread_mutex_unlock(&mutex);
    }
    return (void *)own;
}

static void threads(void) {
    pthread_t all[4];
    void *turns;
    for (long at = 0; at < 4; at++) pthread_create(&all[at], 0, add, (void *)(at + 1));
    for (int at = 0; at < 4; at++) SHOW((pthread_join(all[at], &turns), turns));
    SHOW(total);
    pthread_create(&all[0], 0, sleep_for_ever, 0);
    pthread_cancel(all[0]);
    SHOW((pthread_join(all[0], &turns), turns == PTHREAD_CANCELED));
    /* The process ends although a thread is blocked. */
    pthread_create(&all[0], 0, sleep_for_ever, 0);
}

static void *replace(void *unused) {
    execlp("sh", "sh", "-c", "exit 9", NULL);
    return unused;
}

static void children(void) {
    pid_t child;
    pthread_t other;
    if (!(child = fork())) _exit(7);
    SHOW(status_of(child, 0));
    SHOW(wait(0));
    if (!(child = vfork())) _exit(execl("/no/such/program", "", NULL) == -1 ? errno : 0);
    SHOW(status_of(child, 0));
    SHOW(posix_spawnp(&child, "no-such-program", 0, 0, (char *[]){"", 0}, 0));
    SHOW(system("exit 3"));
    if (!(child = fork())) pthread_create(&other, 0, replace, 0), sleep_for_ever(0);
    SHOW(status_of(child, 0));

    if (!(child = fork())) sleep_for_ever(0);
    SHOW(setpgid(child, child));
    SHOW(waitpid(child, 0, WNOHANG));
    SHOW((kill(child, SIGSTOP), status_of(child, WUNTRACED)));
    SHOW((kill(child, SIGCONT), status_of(child, WCONTINUED)));
    SHOW((kill(child, SIGSTOP), status_of(child, WUNTRACED)));
    SHOW(kill(-child, SIGKILL));
    siginfo_t info;
    SHOW((waitid(P_PID, child, &info, WEXITED | WNOWAIT), info.si_code * 100 + info.si_status));
    SHOW(kill(child, 0));
    SHOW(status_of(child, 0));
    SHOW(kill(child, 0));

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (!(child = fork())) _exit(fork() ? 0 : (usleep(20000), 5));
    SHOW(status_of(child, 0));
    SHOW(status_of(-1, 0));
    signal(SIGCHLD, SIG_IGN);
    if (!fork()) _exit(0);
    SHOW(wait(0));
}

static sigjmp_buf escape;
static void jump(int signal) { siglongjmp(escape, signal); }
static int ends[2];
static void feed(int signal) { caught += write(ends[1], &signal, 1); }

static void signals(void) {
    char byte;
    sigset_t set, none;
    sigemptyset(&none), sigemptyset(&set), sigaddset(&set, SIGUSR1);
    SHOW(pipe(ends));
    handle(SIGALRM, count, 0);
    SHOW((ring_in(50), read(ends[0], &byte, 1)));
    handle(SIGALRM, feed, SA_RESTART);
    SHOW((ring_in(50), read(ends[0], &byte, 1)));
    struct timespec left = {100, 0};
    SHOW((ring_in(50), nanosleep(&left, &left)));
    SHOW(left.tv_sec > 90 && left.tv_sec < 100);

    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0);
    handle(SIGUSR1, count, SA_ONSTACK);
    sigprocmask(SIG_BLOCK, &set, 0);
    SHOW((caught = 0, raise(SIGUSR1), raise(SIGUSR1), caught));
    SHOW(sigsuspend(&none));
    SHOW(caught);
    SHOW(handler_stack > stack && handler_stack < stack + sizeof stack);
    struct signalfd_siginfo info;
    kill(getpid(), SIGUSR1);
    SHOW((read(signalfd(-1, &set, 0), &info, sizeof info), info.ssi_signo));

    handle(SIGSEGV, jump, 0);
    int signal = sigsetjmp(escape, 1);
    if (!signal) *(volatile int *)8 = 1;
    SHOW(signal);

    pid_t child = (close(ends[0]), fork());
    if (!child) _exit(write(ends[1], "", 1));
    SHOW(status_of(child, 0));
}

static void memory(void) {
    struct { sem_t ready; pthread_mutex_t lock; } *both = shared(4096);
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&both->lock, &kind);
    sem_init(&both->ready, 1, 0);
    int id = shmget(IPC_PRIVATE, 100, 0600);
    int *segment = shmat(id, 0, 0);
    struct shmid_ds status;
    SHOW(shmctl(id, IPC_RMID, 0));

    pid_t child = fork();
    if (!child) {
        usleep(1000);
        pthread_mutex_lock(&both->lock);
        *segment = 42, total = 1;
        sem_post(&both->ready);
        sleep_for_ever(0);
    }
    SHOW(sem_wait(&both->ready));
    SHOW(*segment + total);
    SHOW((shmctl(id, IPC_STAT, &status), status.shm_nattch * 1000 + status.shm_segsz));
    SHOW((kill(child, SIGKILL), pthread_mutex_lock(&both->lock)));
    SHOW(status_of(child, 0));
    SHOW(shmdt(segment));
    SHOW(shmctl(id, IPC_STAT, &status));

    int file = fileno(tmpfile());
    char text[4] = "";
    SHOW(ftruncate(file, 8192));
    char *pages = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    pages = mremap(pages, 4096, 8192, MREMAP_MAYMOVE);
    SHOW((strcpy(pages + 4096, "abc"), msync(pages, 8192, MS_SYNC)));
    SHOW((pread(file, text, 3, 4096), strcmp(text, "abc")));
    SHOW((pwrite(file, "x", 1, 0), pages[0]));
}

static void descriptors(void) {
    int pair[2], passed;
    char byte = 0, room[CMSG_SPACE(sizeof passed)];
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1};
    message.msg_control = room, message.msg_controllen = sizeof room;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    SHOW(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    if (!fork()) {
        *header = (struct cmsghdr){CMSG_LEN(sizeof passed), SOL_SOCKET, SCM_RIGHTS};
        if (pipe(ends) || write(ends[1], "p", 1) != 1) _exit(1);
        memcpy(CMSG_DATA(header), &ends[0], sizeof passed);
        _exit(sendmsg(pair[1], &message, 0));
    }
    SHOW(status_of(-1, 0));
    SHOW(recvmsg(pair[0], &message, 0));
    memcpy(&passed, CMSG_DATA(header), sizeof passed);
    SHOW((read(passed, &byte, 1), byte));
    SHOW(read(passed, &byte, 1));
    SHOW(read(999, &byte, 1));
    SHOW(write(pair[0], (void *)8, 1));

    handle(SIGIO, count, 0);
    SHOW(fcntl(pair[0], F_SETOWN, getpid()) + ioctl(pair[0], FIOASYNC, &(int){1}));
    SHOW(fcntl(pair[0], F_GETOWN) == getpid());
    SHOW((write(pair[1], "", 1), caught));
}

static void *race(void *name) {
    for (int turn = 0; turn < 20; turn++) printf("%s", (char *)name);
    return 0;
}

/* All that differs between two real runs. */
static void luck(void) {
    long random, now[2];
    pthread_t racers[2];
    SHOW((getrandom(&random, sizeof random, 0), random));
    SHOW(*(long *)getauxval(AT_RANDOM));
    SHOW(__rdtsc());
    SHOW((clock_gettime(CLOCK_REALTIME, (void *)now), now[0] * 1000000000 + now[1]));
    SHOW(getpid());
    SHOW(&random);
    SHOW(malloc(1));
    SHOW(shared(1));
    for (int at = 0; at < 2; at++) pthread_create(&racers[at], 0, race, at ? "a" : "b");
    for (int at = 0; at < 2; at++) pthread_join(racers[at], 0);
}

/* These take long, or never end. */
static void watch_the_clock(void) {
    for (time_t start = time(0); time(0) < start + 2;) {}
}
static void poll_in_vain(void) {
    handle(SIGALRM, count, 0);
    for (ring_in(5); !caught;) poll(0, 0, 0);
}
static void compute(void) {
    for (volatile long turn = 0; turn < 100000000; turn++) {}
}
static void spin(void) {
    for (;;) {}
}
static void spin_with_signals(void) {
    handle(SIGALRM, count, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_sec = 1, .it_interval.tv_sec = 1}, 0);
    spin();
}
static void compute_and_spin(void) {
    handle(SIGALRM, count, 0);
    for (ring_in(1), compute(); !caught;) {}
}
static void count_for_ever(void) {
    for (volatile long turn = 0;; turn++) {}
}
static void crash(void) { *(volatile int *)8 = 1; }
__attribute__((noinline)) static void deep(void) {
    volatile char frame[10 << 20];
    total += frame[0] = 1;
}
static void queue(void) { msgget(IPC_PRIVATE, 0600); }

static void *signal_the_process(void *unused) { return usleep(50000), kill(getpid(), SIGUSR1), unused; }
static int descend(int depth) {
    volatile char frame[1000];
    frame[0] = 0;
    return depth ? raise(SIGUSR1) + descend(depth - 1) + frame[0] : 0;
}
/* The main thread takes a signal that another sends, and then some at the very end of its stack. */
static void handlers(void) {
    pthread_t sender;
    handle(SIGUSR1, count, 0);
    pthread_create(&sender, 0, signal_the_process, 0);
    SHOW(pause());
    SHOW(descend(200));
    SHOW(caught);
}

static volatile int stage;
static void *follow_stages(void *unused) {
    while (stage != 1) _mm_pause();
    usleep(1000), stage = 2;
    usleep(1000), pthread_mutex_lock(&mutex), stage = 3, pthread_mutex_unlock(&mutex);
    return unused;
}

/* Waits with no call for a thread, under a lock that it needs, for a signal and for a process. */
static void spins(void) {
    pthread_t other;
    pthread_create(&other, 0, follow_stages, 0);
    for (usleep(1000), stage = 1; stage < 2;) {}
    pthread_mutex_lock(&mutex);
    while (stage != 3) pthread_mutex_unlock(&mutex), pthread_mutex_lock(&mutex);
    handle(SIGALRM, count, 0);
    for (ring_in(5); !caught;) {}
    volatile int *word = shared(4096);
    if (!fork()) usleep(1000), *word = 7, _exit(0);
    while (!*word) {}
    SHOW(stage + caught + *word);
}

static long millis_on(clockid_t clock) {
    struct timespec now;
    return clock_gettime(clock, &now), now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
static void *work_for(void *millis) {
    while (millis_on(CLOCK_THREAD_CPUTIME_ID) < (long)millis) {}
    return 0;
}

/* Neither sleep nor another thread's work moves a thread's CPU time. */
static void cpu_timers(void) {
    timer_t timer;
    pthread_t other;
    handle(SIGALRM, count, 0), handle(SIGPROF, count, 0);
    SHOW(timer_create(CLOCK_THREAD_CPUTIME_ID, 0, &timer));
    SHOW(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 30000000}, 0));
    SHOW((usleep(50000), caught));
    pthread_create(&other, 0, work_for, (void *)40), pthread_join(other, 0);
    SHOW(caught);
    SHOW(millis_on(CLOCK_PROCESS_CPUTIME_ID) - millis_on(CLOCK_THREAD_CPUTIME_ID) >= 39);
    while (caught < 1) getppid();
    SHOW(millis_on(CLOCK_THREAD_CPUTIME_ID) >= 30);
    SHOW(setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 10000}, 0));
    while (caught < 2) getppid();
    SHOW(timer_create(99, 0, &timer));
}

/* Makes as many calls as the second argument says, each of which writes to its memory. */
static long amount;
static void calls(void) {
    char bytes[64];
    while (amount--) total += getrandom(bytes, sizeof bytes, 0);
}

static void bare_calls(void) {
    while (amount--) total += getppid();
}

/* Runs `command` where that call is forbidden, as in some containers. */
static int forbid(char **command) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, amount, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) || execv(*command, command);
}

static void hoard(void) {
    for (int megabytes = 40; megabytes < 100; megabytes += 40) SHOW(malloc(megabytes << 20) != 0);
}

/* Needs a parent that has made the two semaphores. */
static void rally(void) {
    sem_t *ping = sem_open("/ping", 0), *pong = sem_open("/pong", 0);
    for (int round = 0; round < 3; round++) sem_wait(ping), usleep(1000), sem_post(pong);
}

static void crash_and_exit(void) { handle(SIGSEGV, _exit, 0), crash(); }
static void crash_unblocked(void) { handle(SIGSEGV, _exit, SA_NODEFER), crash(); }
static void abort_and_exit(void) { handle(SIGABRT, _exit, 0), abort(); }

/* Jumps out of a handler with and without restoring the mask, and exits with the signal blocked. */
static void recover(void) {
    char above[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = above, .ss_size = sizeof above}, 0);
    handle(SIGSEGV, jump, SA_NODEFER | SA_ONSTACK);
    if (!sigsetjmp(escape, 0)) crash();
    if (amount) exit(0);
    handle(SIGSEGV, jump, SA_NODEFER);
    if (!sigsetjmp(escape, 0)) crash();
    handle(SIGSEGV, jump, 0);
    if (!sigsetjmp(escape, 1)) crash();
    if (!sigsetjmp(escape, 0)) crash();
}

static void *lend_memory(void *unused) { return vfork() ? unused : sleep_for_ever(0); }

/* At its first boot it takes a robust lock, and stays in `vfork` and `exec`. At the next it shows
   what is left of that. It is for a simulation only. */
static void hold(void) {
    int id = shmget(7, 4096, IPC_CREAT | 0600);
    struct shmid_ds status;
    pthread_mutex_t *lock = shmat(id, 0, 0);
    if (!access("/held", F_OK)) {
        SHOW((shmctl(id, IPC_STAT, &status), status.shm_nattch));
        SHOW(pthread_mutex_trylock(lock) == EOWNERDEAD);
        return;
    }
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(lock, &kind);
    pthread_mutex_lock(lock);
    creat("/held", 0600);
    pthread_t lender;
    pthread_create(&lender, 0, lend_memory, 0);
    usleep(1000), execlp("sleep", "sleep", "100", NULL);
}

/* Two processes have mapped the file `data` before anybody opens it to write. */
static void follow(void) {
    volatile char *page = mmap(0, 4096, PROT_READ, MAP_SHARED, open("data", O_RDONLY), 0);
    SHOW(page[0]);
    if (!fork()) SHOW(write(open("data", O_WRONLY), "b", 1)), _exit(page[0]);
    SHOW(status_of(-1, 0));
    SHOW(page[0]);
}

static long nanos(void) {
    struct timespec now;
    return clock_gettime(CLOCK_MONOTONIC, &now), now.tv_sec * 1000000000 + now.tv_nsec;
}

static void steady(void) {
    for (long turn = 0, last = 0, now; turn < 5000; turn++, last = now)
        if ((now = nanos()) < last) exit(1);
}

/* Shows in tenths of a second how long two waits take, the first with a stop in it. */
static void stopped(void) {
    long start = nanos();
    pid_t child = fork();
    if (!child) poll(0, 0, 1000), poll(0, 0, 1000), _exit((nanos() - start) / 100000000);
    usleep(500000), kill(child, SIGSTOP), usleep(200000), kill(child, SIGCONT);
    SHOW(status_of(child, 0) >> 8);
}

/* Takes a signal when too little is left of the alternate stack, which has memory below it. */
static char alternate[2][1 << 16];
static void use_up(int signal) {
    volatile char taken[(char *)&signal - alternate[1] - 600];
    taken[0] = 0, raise(SIGUSR2), total += taken[0];
}
static void cramped(void) {
    prctl(PR_SET_DUMPABLE, 0);
    sigaltstack(&(stack_t){.ss_sp = alternate[1], .ss_size = sizeof alternate[1]}, 0);
    handle(SIGUSR1, use_up, SA_ONSTACK), handle(SIGUSR2, count, 0), raise(SIGUSR1);
}

__attribute__((target("rdrnd"))) static void dice(void) {
    unsigned long long real;
    _rdrand64_step(&real);
    printf("%016llx\n", real); /* The calls are the same, whatever it is. */
}

int main(int argc, char **argv) {
    setvbuf(stdout, 0, _IONBF, 0);
    amount = argc > 2 ? atol(argv[2]) : 0;
    if (argc > 3 && !strcmp(argv[1], "forbid")) return forbid(argv + 3);
#define SCENE(name) if (argc > 1 && !strcmp(argv[1], #name)) return puts(#name), name(), 0;
    SCENE(threads) SCENE(children) SCENE(signals) SCENE(memory) SCENE(descriptors) SCENE(luck)
    SCENE(watch_the_clock) SCENE(poll_in_vain) SCENE(compute) SCENE(spin) SCENE(crash) SCENE(abort)
    SCENE(queue) SCENE(hoard) SCENE(calls) SCENE(bare_calls) SCENE(rally) SCENE(handlers) SCENE(deep)
    SCENE(crash_and_exit) SCENE(abort_and_exit) SCENE(recover) SCENE(hold) SCENE(follow)
    SCENE(steady) SCENE(stopped) SCENE(cramped) SCENE(dice) SCENE(spins) SCENE(count_for_ever)
    SCENE(cpu_timers) SCENE(crash_unblocked) SCENE(spin_with_signals) SCENE(compute_and_spin)
    return 2;
}
